//! Which roles may issue which scoped tokens, and how the request is validated.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn issuer_can_grant_only_the_rights_of_its_own_role() {
    let (_database, service) = start_service().await;
    let agent = service.create_client("relay", "agent").await;
    let application = service.create_client("importer", "application").await;
    let scoped = service.create_scoped_client(json!({"allDatasets": true})).await;
    // `statuses` are for the agent and the application. An admin may issue every token, and a
    // scoped token may issue none.
    for (fields, statuses) in [
        (json!({"datasetIds": [1]}), [201, 403]),
        (json!({"allDatasets": true, "featureIds": []}), [201, 403]),
        (json!({"role": "viewer", "datasetIds": [1]}), [201, 403]),
        (json!({"role": "viewer", "allDatasets": true}), [201, 403]),
        (json!({"role": "viewer", "featureIds": ["well"], "datasetIds": []}), [403, 201]),
        (json!({"role": "viewer", "featureIds": ["well"], "datasetIds": [1]}), [403, 403]),
        (json!({"featureIds": ["well"]}), [403, 403]),
        (json!({"role": "viewer", "datasetIds": null, "allDatasets": false}), [201, 201]),
    ] {
        let issuers = [&agent, &application, &service.admin(), &scoped];
        for (issuer, status) in issuers.into_iter().zip(statuses.into_iter().chain([201, 403])) {
            assert_eq!(issue_scoped_token(issuer, fields.clone()).await.status, status, "{fields}");
        }
    }
}

#[tokio::test]
async fn scoped_token_request_is_validated_and_limited_to_50_000_ids() {
    let (_database, service) = start_service().await;
    let build_ids = |count| Vec::from_iter(0..count);
    for (fields, location) in [
        (json!({"role": "agent"}), "role"),
        (json!({"name": " "}), "name"),
        (json!({"ttlSeconds": 0}), "ttlSeconds"),
        (json!({"ttlSeconds": 3601}), "ttlSeconds"),
        (json!({"datasetIds": [], "allDatasets": true}), "allDatasets"),
        (json!({"datasetIds": build_ids(50_001)}), "datasetIds"),
        (json!({"featureIds": build_ids(50_001)}), "featureIds"),
        (json!({"datasetIds": build_ids(50_000), "featureIds": [1]}), "featureIds"),
    ] {
        issue_scoped_token(&service.admin(), fields).await.expect_invalid(location);
    }
    service
        .create_scoped_client(json!({"datasetIds": build_ids(50_000)}))
        .await
        .acquire(49_999, "")
        .await
        .expect_ok();
    get_status(
        &service.create_scoped_client(json!({"featureIds": build_ids(50_000)})).await,
        "49999",
    )
    .await;
}

#[tokio::test]
async fn new_scoped_token_works_at_once_on_another_instance_and_is_not_logged_or_listed() {
    let (database, first_instance) = start_service_with_env(&[("RUST_LOG", "debug")]).await;
    let second_instance = Instance::start(&database.url()).await;
    let relay = first_instance.create_client("relay", "agent").await;
    let alice = second_instance
        .with_issued_token(issue_scoped_token(&relay, json!({"datasetIds": [1]})).await);
    assert_eq!(alice.acquire(1, "").await.expect_ok()["lockedBy"], "alice");
    assert_eq!(
        alice.get("/v1/me").await.expect_ok(),
        json!({"name": "alice", "role": "curator", "roles": ["curator"]})
    );

    let secret = alice.token.unwrap();
    first_instance.with_token(&secret).refresh(1, "").await.expect_ok();
    assert!(!first_instance.read_log().contains(&secret));
    assert_eq!(
        as_array(&first_instance.admin().get("/v1/admin/tokens").await.expect_data()).len(),
        1
    );
}
