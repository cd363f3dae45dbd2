//! The limits on the number of items in a request and on the size of its body.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn request_over_an_item_limit_is_rejected_entirely() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));

    for route in ["", "/query", "/watch"] {
        assert_mentions(
            &admin.post_bulk(route, 0..50_001).await.expect_invalid("datasetIds"),
            &["50000"],
        );
    }
    assert_eq!(admin.post_bulk("/query", (0..50_000).chain(0..10)).await.expect_data(), json!({}));

    let entries = build_numbered_entries("well-", 10_001, shared);
    assert_mentions(&job.acquire(&entries).await.expect_invalid("locks"), &["10000"]);
    job.refresh(&entries).await.expect_invalid("locks");
    let ids = json!({"featureIds": collect_field(&entries.into(), "featureId")});
    admin.post(&format!("{FEATURE_LOCKS}/query"), ids).await.expect_invalid("featureIds");
    assert_eq!(get_status(&admin, "well-0").await, build_unlocked_status("well-0"));
}

#[tokio::test]
async fn request_for_10_000_feature_locks_is_granted_and_released() {
    let (_database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let entries =
        build_numbered_entries("well-", 10_000, |id| typed_lock(id, "featureData", "exclusive"));
    let held = job.acquire(&entries).await.expect_data();
    assert_eq!(collect_field(&held, "featureId"), collect_field(&entries.into(), "featureId"));
    assert_eq!(job.release_all().await, 10_000);
}

#[tokio::test]
async fn body_is_limited_to_4_mib() {
    let (_database, service) = start_service().await;
    let build_request = || service.admin().request(Method::POST, CURATION_LOCKS);
    let build_padded_body = |size: usize| {
        let mut body = br#"{"datasetIds": [1]}"#.to_vec();
        body.resize(size, b' ');
        body
    };
    let build_chunked_body = |size| {
        reqwest::Body::wrap_stream(futures_util::stream::iter([std::io::Result::Ok(
            build_padded_body(size),
        )]))
    };
    Reply::receive(build_request().body(build_padded_body((4 << 20) + 1)))
        .await
        .expect_error(413, "TOO_LARGE");
    Reply::receive(build_request().body(build_chunked_body((4 << 20) + 1)))
        .await
        .expect_error(413, "TOO_LARGE");
    assert_eq!(service.admin().get_lock(1).await, build_unlocked_dataset(1));
    Reply::receive(build_request().body(build_padded_body(4 << 20))).await.expect_ok();
    Reply::receive(build_request().body(build_chunked_body(4 << 20))).await.expect_ok();
}
