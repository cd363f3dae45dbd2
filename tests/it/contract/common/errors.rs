//! The error body, and the messages for unknown routes, parameters and values.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn routing_and_path_errors_have_the_standard_error_body() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    for path in ["/v1/nothing", "/nothing", "/v1/datasets/1/curation", "/rest/v2/datasets"] {
        admin.get(path).await.expect_error(404, "NOT_FOUND");
    }
    service.build_anonymous_client().get("/v1/nothing").await.expect_error(401, "UNAUTHENTICATED");

    let reply = Reply::receive(admin.request(Method::PUT, &build_lock_path(1))).await;
    assert!(reply.headers["allow"].to_str().unwrap().contains("POST"));
    assert_eq!(reply.headers["content-type"], "application/json");
    reply.expect_error(405, "METHOD_NOT_ALLOWED");
    admin.post_empty("/healthz").await.expect_error(405, "METHOD_NOT_ALLOWED");

    admin.get("/v1/features/%FF/locks").await.expect_invalid("path");
    admin.acquire(1, "onBehalfOf=Jos%E9").await.expect_invalid("onBehalfOf");
    admin.delete("/v1/admin/tokens/first").await.expect_invalid("id");
}

#[tokio::test]
async fn misplaced_or_unknown_field_is_named_in_the_error_and_changes_nothing() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let lock = admin.acquire(1, "onBehalfOf=alice").await.expect_ok();

    let error = admin.acquire(1, "stael=true").await.expect_error(400, "UNKNOWN_QUERY_PARAMETER");
    assert_mentions(&error, &["stael", "steal"]);
    let error =
        admin.post(&build_lock_path(1), json!({"steal": true})).await.expect_invalid("steal");
    assert_mentions(&error, &["query"]);
    let error = admin
        .post(CURATION_LOCKS, json!({"datasetIds": [1], "steal": true}))
        .await
        .expect_invalid("steal");
    assert_mentions(&error, &["query"]);
    admin.post(CURATION_LOCKS, json!({"datasetIDs": [1]})).await.expect_invalid("datasetIDs");
    admin.post(CURATION_LOCKS, json!({})).await.expect_invalid("datasetIds");
    assert_eq!(admin.get_lock(1).await, lock);

    let body = json!({"process": "job", "locks": [shared("well")]});
    let reply = admin.post(&format!("{FEATURE_LOCKS}?ttlSeconds=5"), body).await;
    assert_mentions(&reply.expect_error(400, "UNKNOWN_QUERY_PARAMETER"), &["ttlSeconds", "body"]);
    let misspelled_entry = json!({"featureId": "well", "mode": "shared", "typ": "featureData"});
    Job::new_as_admin(&service, "job")
        .acquire(&[shared("well"), misspelled_entry])
        .await
        .expect_invalid("locks[1].typ");
    assert_eq!(get_status(&admin, "well").await, build_unlocked_status("well"));
}

#[tokio::test]
async fn unknown_enum_value_is_rejected_with_the_valid_values() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));

    let reply = job.acquire(&[shared("well"), typed_lock("well", "FEATURE_DATA", "shared")]).await;
    assert_mentions(&reply.expect_invalid("locks[1].type"), &LOCK_TYPES);
    let reply = job.acquire(&[shared("well"), typed_lock("well", "featureData", "read")]).await;
    assert_mentions(&reply.expect_invalid("locks[1].mode"), &MODES);
    job.acquire(&[json!({"featureId": "well"})]).await.expect_invalid("locks[0].mode");
    assert_eq!(get_status(&admin, "well").await, build_unlocked_status("well"));

    let check_body = json!({"featureIds": ["well"], "operation": "delete"});
    let reply = admin.post(&format!("{FEATURE_LOCKS}/check"), check_body).await;
    assert_mentions(&reply.expect_invalid("operation"), &["readFeature", "deleteObservation"]);
    let reply = admin.get(&format!("{CURATION_LOCKS}/active?kind=robot")).await;
    assert_mentions(&reply.expect_invalid("kind"), &["job", "person"]);
    let reply = admin.post("/v1/admin/tokens", json!({"name": "alice", "role": "root"})).await;
    assert_mentions(&reply.expect_invalid("role"), &["viewer", "curator", "agent", "application"]);
}
