//! How names of people and opaque ids are validated, normalized and compared.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn person_names_are_trimmed_and_normalized_then_compared_exactly() {
    let (_database, service) = start_service().await;
    let (admin, zoe) =
        (service.admin(), service.create_client(" Zoe\u{308} Li\t", "curator").await);
    assert_eq!(zoe.acquire(1, "").await.expect_ok()["lockedBy"], "Zoë Li");
    for spelling in ["Zo%C3%AB%20Li", "Zoe%CC%88+Li", "%C2%A0Zo%C3%AB+Li%0D%0A"] {
        admin.refresh(1, &format!("onBehalfOf={spelling}")).await.expect_ok();
        zoe.refresh(1, &format!("onBehalfOf={spelling}")).await.expect_ok();
    }
    for different_name in ["zo%C3%AB+li", "Zoe+Li"] {
        admin
            .acquire(1, &format!("onBehalfOf={different_name}"))
            .await
            .expect_error(409, "HELD_BY_ANOTHER");
    }
    admin.acquire(2, "onBehalfOf=+").await.expect_invalid("onBehalfOf");
}

#[tokio::test]
async fn opaque_ids_are_compared_byte_for_byte_and_returned_unchanged() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let ids = [
        "é",
        "e\u{301}",
        "É",
        " é",
        "é ",
        "a/b",
        "a%2Fb",
        "a+b",
        "a b",
        "?#&=",
        "...",
        "NULL",
        "7",
        "07",
        "{a,b}",
        "(\"\\)",
        "'; DROP TABLE holdfast.feature_lock; --",
    ];
    for (dataset_id, id) in (0..).zip(ids) {
        let held = Job::new_as_admin(&service, "job").acquire(&[exclusive(id)]).await.expect_data();
        assert_eq!(held[0]["featureId"], id);
        assert_eq!(Job::new_as_admin(&service, "job").release(&[exclusive(id)]).await, 4);
        Job::new_as_admin(&service, id)
            .acquire(&[exclusive(id), shared("common")])
            .await
            .expect_ok();
        assert_eq!(get_status(&admin, id).await, build_status(id, [[0, 1]; 4]));

        assert_eq!(
            admin.acquire(dataset_id, &format!("runId={}", percent_encode(id))).await.expect_ok()["runId"],
            id
        );
        let run_refresh =
            admin.post_empty(&format!("/v1/runs/{}/refresh", percent_encode(id))).await;
        assert_eq!(run_refresh.expect_data(), json!([dataset_id]));
    }
    assert_eq!(get_status(&admin, "common").await, build_status("common", [[ids.len(), 0]; 4]));
    let numeric_id_entry = json!({"featureId": 7, "mode": "shared"});
    assert_eq!(
        Job::new_as_admin(&service, "job").expect_conflicts(&[numeric_id_entry]).await,
        ["7: locks"]
    );

    let pages = fetch_all_pages(&admin, "/v1/admin/feature-locks?limit=1").await;
    assert_eq!(pages.len(), ids.len() + 1, "every id should work as a page cursor");
}

#[tokio::test]
async fn name_must_be_1_to_255_printable_characters_and_not_a_dot_segment() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    for invalid_name in
        ["a\0b", "a\nb", "a\u{1b}b", "a\u{7f}b", "a\u{85}b", ".", "..", &"x".repeat(256), ""]
    {
        job.acquire(&[shared(invalid_name)]).await.expect_invalid("locks[0].featureId");
        Job::new_as_admin(&service, invalid_name)
            .acquire(&[shared("well")])
            .await
            .expect_invalid("process");
        admin
            .post("/v1/admin/tokens", json!({"name": invalid_name, "role": "viewer"}))
            .await
            .expect_invalid("name");
        for field in
            ["onBehalfOf", "runId", "agentName"].iter().filter(|_| !invalid_name.is_empty())
        {
            admin
                .acquire(1, &format!("{field}={}", percent_encode(invalid_name)))
                .await
                .expect_invalid(field);
        }
    }
    job.acquire(&[json!({"featureId": 1.5, "mode": "shared"})])
        .await
        .expect_invalid("locks[0].featureId");
    admin.get("/v1/features/a%00b/locks").await.expect_invalid("id");
    assert_eq!(admin.get_lock(1).await, build_unlocked_dataset(1));
}

#[tokio::test]
async fn names_of_maximum_length_work_in_every_field_together() {
    let (database, service) = start_service().await;
    // The names are random, because PostgreSQL would compress repetitive ones to fit an index
    // entry.
    let mut random = fastrand::Rng::with_seed(1);
    let [owner, previous_holder, run_id, agent, feature, process] = std::array::from_fn(|_| {
        (0..255).map(|_| random.char('\u{20000}'..='\u{2A6D6}')).collect::<String>()
    });
    let client = service.create_client(&owner, "admin").await;

    client
        .acquire(1, &format!("onBehalfOf={}", percent_encode(&previous_holder)))
        .await
        .expect_ok();
    let run_query =
        format!("runId={}&agentName={}", percent_encode(&run_id), percent_encode(&agent));
    let lock = client.acquire(1, &format!("steal=true&{run_query}")).await.expect_ok();
    let names = ["lockedBy", "stolenFrom", "runId", "agentName"].map(|field| lock[field].clone());
    assert_eq!(json!(names), json!([owner, previous_holder, run_id, agent]));
    let active_path =
        format!("{CURATION_LOCKS}/active?lockedBy={}&{run_query}", percent_encode(&owner));
    assert_eq!(client.get(&active_path).await.expect_data(), json!([lock]));
    let released =
        client.post_empty(&format!("/v1/runs/{}/release", percent_encode(&run_id))).await;
    assert_eq!(released.expect_data(), json!([1]));

    let token = Job::new(&client, &process).acquire_one(exclusive(&feature)).await;
    let waiter = Job::new(&client, &agent).enqueue(&[shared(&feature)]).await;
    let mut application = database.connect().await;
    assert_eq!(call_guard(&mut application, &feature, "deleteFeature", Some(token)).await, Ok(()));
    let read_rights = json!({"reader": previous_holder, "featureIds": [feature]});
    client.post("/v1/admin/feature-readers/grant", read_rights).await.expect_status(204);
    let requester_query = format!(
        "process={}&onBehalfOf={}",
        percent_encode(&process),
        percent_encode(&previous_holder)
    );
    let operations = client
        .get(&format!("/v1/features/{}/operations?{requester_query}", percent_encode(&feature)))
        .await;
    assert_eq!(operations.expect_ok()["operations"]["deleteFeature"]["allowed"], true);
    let force_release_body = json!({"tokenName": owner, "process": process});
    assert_eq!(
        client.post("/v1/admin/feature-locks/release", force_release_body).await.expect_ok()["released"],
        4
    );
    assert_eq!(waiter.await.unwrap().expect_data()[0]["featureId"], feature);
}
