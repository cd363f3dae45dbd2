//! The accepted forms of query parameters, bodies, dataset ids and leases.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

async fn post_bytes(client: &Client, path: &str, content_type: &str, body: &[u8]) -> Reply {
    let request = client.request(Method::POST, path).header("content-type", content_type);
    Reply::receive(request.body(body.to_vec())).await
}

#[tokio::test]
async fn query_parameters_may_be_empty_or_in_any_case_but_not_repeated() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let lock = admin.acquire(1, "steal=&ttlMinutes=&ttlSeconds=&runId=&agentName=").await;
    let lock = lock.expect_ok();
    assert_eq!((&lock["lockedBy"], &lock["runId"]), (&json!("admin"), &json!(null)));
    let unfiltered_path = format!("{CURATION_LOCKS}/active?limit=&after=");
    assert_eq!(admin.get(&unfiltered_path).await.expect_data(), json!([lock]));

    for false_value in ["false", "False", "FALSE", "0"] {
        admin.acquire(1, &format!("onBehalfOf=bob&steal={false_value}")).await.expect_status(409);
    }
    for true_value in ["true", "True", "tRUE", "1"] {
        admin.acquire(1, &format!("onBehalfOf={true_value}&steal={true_value}")).await.expect_ok();
    }
    admin.acquire(1, "steal=yes").await.expect_invalid("steal");
    admin.acquire(1, "steal=true&steal=true").await.expect_invalid("steal");
    admin.acquire(2, "onBehalfOf=alice&onBehalfOf=bob").await.expect_invalid("onBehalfOf");

    admin.post_bulk("", [2, 3, 4]).await.expect_ok();
    let merged = admin
        .get(&format!("{CURATION_LOCKS}?datasets=1,2&datasets=&datasets=3%2C2"))
        .await
        .expect_data();
    assert_eq!(merged, admin.post_bulk("/query", [1, 2, 3]).await.expect_data());
    assert_eq!(merged.as_object().unwrap().len(), 3);
}

#[tokio::test]
async fn empty_list_selects_no_datasets_or_locks() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let held = admin.acquire(1, "").await.expect_ok();
    job.acquire_one(shared("well")).await;

    for route in ["", "/query", "/refresh", "/release"] {
        assert_eq!(admin.post_bulk(route, []).await.expect_data(), json!({}), "{route}");
    }
    assert_eq!(admin.get(&format!("{CURATION_LOCKS}?datasets=")).await.expect_data(), json!({}));
    assert_mentions(&admin.get(CURATION_LOCKS).await.expect_invalid("datasets"), &["/active"]);
    assert_eq!(Watch::open(&admin, json!({"datasetIds": []})).await.snapshot, json!({}));
    assert_eq!(admin.get_lock(1).await, held);

    assert_eq!(job.acquire(&[]).await.expect_data(), json!([]));
    assert_eq!(job.refresh(&[]).await.expect_data(), json!([]));
    assert_eq!(job.release(&[]).await, 0);
    let reply = admin.post(&format!("{FEATURE_LOCKS}/query"), json!({"featureIds": []})).await;
    assert_eq!(reply.expect_data(), json!({}));
    assert_eq!(job.release_all().await, 4);
}

#[tokio::test]
async fn body_is_parsed_as_json_whatever_its_content_type() {
    let (_database, service) = start_service().await;
    let (admin, query_path) = (service.admin(), format!("{CURATION_LOCKS}/query"));
    let held = json!({"7": admin.acquire(7, "").await.expect_ok()});

    for content_type in
        ["application/x-www-form-urlencoded", "text/plain", "application/json; charset=x"]
    {
        for body in ["{\"datasetIds\":[7]}", "\u{feff}{\r\n\t\"datasetIds\": [7]\r\n}\r\n"] {
            assert_eq!(
                post_bytes(&admin, &query_path, content_type, body.as_bytes()).await.expect_data(),
                held
            );
        }
    }
    let without_content_type =
        admin.request(Method::POST, &query_path).body(r#"{"datasetIds": [7]}"#);
    assert_eq!(Reply::receive(without_content_type).await.expect_data(), held);

    for empty_body in ["", "{}", "null", " { }\n", "\u{feff}"] {
        post_bytes(&admin, &build_lock_path(7), "application/json", empty_body.as_bytes())
            .await
            .expect_ok();
    }
    let invalid_bodies: [&[u8]; 5] = [
        b"{\"datasetIds\": [7",
        b"[7]",
        b"datasetIds=7",
        b"{\"\xE9\": 1}",
        b"{\"datasetIds\":[]}{}",
    ];
    for body in invalid_bodies {
        post_bytes(&admin, &query_path, "application/json", body).await.expect_invalid("body");
    }
}

#[tokio::test]
async fn dataset_id_must_be_a_non_negative_64_bit_integer() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let max_id = i64::MAX.to_string();
    let ids = json!({"datasetIds": [0, "0", 42, "42", 42, i64::MAX, max_id]});
    let granted = admin.post(CURATION_LOCKS, ids).await.expect_data();
    assert_eq!(Vec::from_iter(granted.as_object().unwrap().keys()), ["0", "42", &max_id]);
    assert_eq!(admin.get_lock(i64::MAX).await, granted[&max_id]["lock"]);

    for id in ["GSE1234", "-1", "+1", "1.0", "1e3", "0x10", "9223372036854775808", "٤٢"] {
        admin.post_empty(&build_lock_path(percent_encode(id))).await.expect_invalid("id");
        admin
            .get(&format!("{CURATION_LOCKS}?datasets=1,{}", percent_encode(id)))
            .await
            .expect_invalid("datasets");
        admin
            .post(CURATION_LOCKS, json!({"datasetIds": [1, id]}))
            .await
            .expect_invalid("datasetIds[1]");
    }
    for id in as_array(&json!([-1, 1.5, 1_u64 << 63, 1e30, null, true, "", [1], {}])) {
        admin
            .post(CURATION_LOCKS, json!({"datasetIds": [1, id]}))
            .await
            .expect_invalid("datasetIds[1]");
    }
    assert_eq!(admin.get_lock(1).await, build_unlocked_dataset(1));
}

#[tokio::test]
async fn lease_is_given_in_minutes_or_seconds_up_to_30_days() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let leases = [
        ("ttlMinutes", json!(null), 30 * MINUTE_MS),
        ("ttlMinutes", json!(0), 30 * MINUTE_MS),
        ("ttlMinutes", json!(-5), 30 * MINUTE_MS),
        ("ttlMinutes", json!(2), 2 * MINUTE_MS),
        ("ttlMinutes", json!(43_200), 43_200 * MINUTE_MS),
        ("ttlSeconds", json!(1), 1000),
        ("ttlSeconds", json!(90.0), 90_000),
        ("ttlSeconds", json!(2_592_000), 43_200 * MINUTE_MS),
    ];
    for (index, (field, value, expected_lease_ms)) in leases.into_iter().enumerate() {
        let query = if value.is_null() { String::new() } else { format!("{field}={value}") };
        let lock = admin.acquire(100 + index as i64, &query).await.expect_ok();
        assert_eq!(
            parse_unix_millis(&lock["expiresAt"]) - parse_unix_millis(&lock["lockedAt"]),
            expected_lease_ms,
            "{query}"
        );

        let job =
            Job::new_as_admin(&service, &format!("job-{index}")).with_body_field(field, value);
        let before_ms = get_database_millis(&database).await;
        let granted_at =
            parse_unix_millis(&job.acquire(&[shared("well")]).await.expect_data()[0]["expiresAt"])
                - expected_lease_ms;
        assert!(
            (before_ms..=get_database_millis(&database).await).contains(&granted_at),
            "{query}"
        );
    }

    let job = Job::new_as_admin(&service, "job");
    for (field, value) in [
        ("ttlSeconds", json!(0)),
        ("ttlSeconds", json!(-1)),
        ("ttlSeconds", json!(2_592_001)),
        ("ttlMinutes", json!(43_201)),
        ("ttlMinutes", json!(i64::MAX)),
        ("ttlMinutes", json!(1.5)),
    ] {
        admin.acquire(2, &format!("{field}={value}")).await.expect_invalid(field);
        admin.refresh(1, &format!("{field}={value}")).await.expect_invalid(field);
        job.with_body_field(field, value).acquire(&[shared("spring")]).await.expect_invalid(field);
    }
    let with_both_units = job
        .with_body_field("ttlMinutes", 1)
        .with_body_field("ttlSeconds", 60)
        .acquire(&[shared("spring")])
        .await;
    for reply in [with_both_units, admin.acquire(2, "ttlMinutes=1&ttlSeconds=60").await] {
        assert_mentions(
            &reply.expect_error(400, "INVALID_ARGUMENT"),
            &["ttlMinutes", "ttlSeconds"],
        );
    }
    assert_eq!(admin.get_lock(2).await, build_unlocked_dataset(2));
    assert_eq!(get_status(&admin, "spring").await, build_unlocked_status("spring"));
}
