//! Read rights on features, and application tokens that are limited to a prefix.

use serde_json::{Value, json};

use crate::support::*;

const READERS: &str = "/v1/admin/feature-readers";

/// Returns the status code for `feature`, which must be the same on all four read routes. The two
/// bulk requests also name the feature `open`.
async fn get_read_status_code(client: &Client, feature: &str, query: &str) -> u16 {
    let ids = json!(["open", feature]);
    let check_body = json!({"featureIds": ids, "operation": "readFeature"});
    let replies = [
        client.get(&format!("/v1/features/{feature}/locks?{query}")).await,
        client.get(&format!("/v1/features/{feature}/operations?{query}")).await,
        client.post(&format!("{FEATURE_LOCKS}/query?{query}"), json!({"featureIds": ids})).await,
        client.post(&format!("{FEATURE_LOCKS}/check?{query}"), check_body).await,
    ];
    assert!(replies.iter().all(|reply| reply.status == replies[0].status), "{replies:#?}");
    replies[0].status
}

/// Grants or revokes `rights` of alice. `action` is `grant` or `revoke`.
async fn change_rights(admin: &Client, action: &str, mut rights: Value) -> Reply {
    rights["reader"] = "alice".into();
    admin.post(&format!("{READERS}/{action}"), rights).await
}

#[tokio::test]
async fn read_needs_a_right_on_every_feature_and_changes_apply_at_once_on_all_instances() {
    let (_database, [first_instance, second_instance]) = start_two_instances().await;
    let (admin, alice) =
        (first_instance.admin(), second_instance.create_client("alice", "viewer").await);
    let get_rights = async || admin.get(&format!("{READERS}/alice")).await.expect_ok();
    let build_rights = |all_features, ids| json!({"reader": "alice", "allFeatures": all_features, "featureIds": ids});
    assert_eq!(get_rights().await, build_rights(false, json!([])));
    alice.get("/v1/features/open/locks").await.expect_error(403, "FORBIDDEN");

    for ids in [json!(["open", 7, "open"]), json!(["open"]), json!([])] {
        change_rights(&admin, "grant", json!({"featureIds": ids})).await.expect_status(204);
    }
    assert_eq!(get_rights().await, build_rights(false, json!(["7", "open"])));
    assert_eq!(
        [get_read_status_code(&alice, "7", "").await, get_read_status_code(&alice, "8", "").await],
        [200, 403]
    );
    for ids in [json!([7, 8]), json!([])] {
        change_rights(&admin, "revoke", json!({"featureIds": ids})).await.expect_status(204);
    }
    assert_eq!(
        [
            get_read_status_code(&alice, "7", "").await,
            get_read_status_code(&alice, "open", "").await
        ],
        [403, 200]
    );

    change_rights(&admin, "grant", json!({"allFeatures": true})).await.expect_status(204);
    change_rights(&admin, "revoke", json!({"featureIds": ["open"]}))
        .await
        .expect_invalid("featureIds");
    assert_eq!(get_rights().await["allFeatures"], true);
    assert_eq!(get_read_status_code(&alice, "8", "").await, 200);
    change_rights(&admin, "revoke", json!({"allFeatures": true})).await.expect_status(204);

    let both_selectors = json!({"allFeatures": true, "featureIds": [7]});
    for ambiguous_body in [json!({}), json!({"allFeatures": false}), both_selectors] {
        change_rights(&admin, "grant", ambiguous_body).await.expect_invalid("featureIds");
    }
    assert_eq!(get_rights().await, build_rights(false, json!([])));
    assert_eq!(get_read_status_code(&alice, "open", "").await, 403);
    assert_eq!(admin.get(&format!("{READERS}/grant")).await.expect_ok()["reader"], "grant");
}

#[tokio::test]
async fn only_an_application_or_admin_may_read_on_behalf_of_another_reader() {
    let (_database, service) = start_service().await;
    change_rights(&service.admin(), "grant", json!({"featureIds": ["open", "granted"]}))
        .await
        .expect_status(204);
    for role in ["application", "admin"] {
        let client = service.create_client("server", role).await;
        assert_eq!(get_read_status_code(&client, "closed", "").await, 200);
        assert_eq!(get_read_status_code(&client, "granted", "onBehalfOf=alice").await, 200);
        assert_eq!(get_read_status_code(&client, "closed", "onBehalfOf=alice").await, 403);
        assert_eq!(get_read_status_code(&client, "closed", "onBehalfOf=").await, 400);
    }
    for role in ["viewer", "curator", "agent"] {
        let client = service.create_client("bob", role).await;
        for query in ["", "onBehalfOf=alice"] {
            assert_eq!(get_read_status_code(&client, "granted", query).await, 403, "{role}");
        }
    }
}

#[tokio::test]
async fn token_with_a_feature_prefix_cannot_access_other_features() {
    let (_database, service) = start_service().await;
    let create_token = async |role| {
        let token = json!({"name": "survey", "role": role, "featurePrefix": "survey/"});
        service.admin().post("/v1/admin/tokens", token).await
    };
    create_token("admin").await.expect_invalid("featurePrefix");
    let created = create_token("application").await.expect_status(201);
    let mut survey = service.admin();
    survey.token = created["token"].as_str().map(Into::into);
    assert_eq!(
        service.admin().get("/v1/admin/tokens").await.expect_data()[0]["featurePrefix"],
        "survey/"
    );

    let (job, features) = (Job::new(&survey, "job"), ["survey/1", "billing/1"]);
    for route in ["", "/refresh", "/release"] {
        let reply = survey
            .post(&format!("{FEATURE_LOCKS}{route}"), build_locks_body("job", features, "shared"))
            .await;
        assert_mentions(&reply.expect_error(403, "FORBIDDEN"), &["survey/", "billing/1"]);
    }
    survey.get("/v1/features/billing%2F1/locks").await.expect_error(403, "FORBIDDEN");
    let scoped_token_body = json!({"name": "alice", "role": "viewer", "featureIds": features});
    survey.post("/v1/tokens", scoped_token_body).await.expect_error(403, "FORBIDDEN");
    assert_eq!(get_status(&survey, "survey/1").await, build_unlocked_status("survey/1"));
    job.acquire_one(exclusive("survey/1")).await;
    let job_without_prefix = Job::new(&service.create_client("survey", "application").await, "job");
    job_without_prefix.acquire_one(exclusive("billing/1")).await;
    assert_eq!(job.release_all().await, 4);
    job_without_prefix.refresh(&[exclusive("billing/1")]).await.expect_ok();
}

#[tokio::test]
async fn readers_are_listed_in_pages_with_counts() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let grant_rights =
        async |rights| admin.post(&format!("{READERS}/grant"), rights).await.expect_status(204);
    // Alice has more rows than one query of the list reads.
    for first_id in [0, 10_000, 20_000] {
        let ids = Value::from_iter(first_id..first_id + 10_000);
        grant_rights(json!({"reader": "alice", "featureIds": ids})).await;
    }
    grant_rights(json!({"reader": "bob & co", "featureIds": ["well"]})).await;
    grant_rights(json!({"reader": "bob & co", "allFeatures": true})).await;
    grant_rights(json!({"reader": "carol", "featureIds": ["well"]})).await;

    let expected = json!([
        {"reader": "alice", "allFeatures": false, "features": 30_000},
        {"reader": "bob & co", "allFeatures": true, "features": 0},
        {"reader": "carol", "allFeatures": false, "features": 1},
    ]);
    assert_eq!(admin.get(READERS).await.expect_data(), expected);
    let pages = fetch_all_pages(&admin, &format!("{READERS}?limit=1")).await;
    assert_eq!(Value::from_iter(pages.iter().flat_map(as_array).cloned()), expected);
}
