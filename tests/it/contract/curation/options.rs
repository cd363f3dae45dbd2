//! Optional parameters: filters, `ifHeldBy`, `renewals: false`, and response compression.

use std::io::Read;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn empty_filter_or_holder_parameter_is_rejected() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let lock = admin.acquire(1, "runId=r").await.expect_ok();
    let (lock_path, ids) = (build_lock_path(1), json!({"datasetIds": [1]}));
    let requests = [
        (Method::DELETE, "/v1/admin/datasets/1/curation/lock".to_owned(), "lockedBy"),
        (Method::GET, build_bulk_path("/active"), "lockedBy runId agentName kind"),
        (Method::GET, format!("{lock_path}/held"), "runId kind"),
        (Method::POST, lock_path.clone(), "onBehalfOf ifHeldBy"),
        (Method::POST, build_bulk_path(""), "onBehalfOf ifHeldBy"),
        (Method::POST, format!("{lock_path}/refresh"), "onBehalfOf runId kind"),
        (Method::POST, build_bulk_path("/refresh"), "onBehalfOf runId kind"),
        (Method::DELETE, lock_path.clone(), "onBehalfOf runId kind"),
        (Method::POST, build_bulk_path("/release"), "onBehalfOf runId kind"),
    ];
    for (method, path, parameters) in requests {
        for parameter in parameters.split(' ') {
            let request = admin.request(method.clone(), &format!("{path}?{parameter}="));
            let has_body = method == Method::POST && path.starts_with(CURATION_LOCKS);
            Reply::receive(if has_body { request.json(&ids) } else { request })
                .await
                .expect_invalid(parameter);
        }
    }
    assert_eq!(admin.get_lock(1).await, lock);
}

#[tokio::test]
async fn steal_with_if_held_by_takes_only_from_that_holder() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "onBehalfOf=alice").await.expect_ok();
    let bobs_lock = admin.acquire(2, "onBehalfOf=bob").await.expect_ok();
    admin.acquire(1, "ifHeldBy=alice").await.expect_invalid("ifHeldBy");

    let steal_from_alice = "steal=true&ifHeldBy=alice";
    assert_eq!(
        expect_refusal_with_lock(admin.acquire(2, steal_from_alice).await, "HELD_BY_ANOTHER"),
        bobs_lock
    );
    let outcomes = admin.post_bulk(&format!("?{steal_from_alice}"), 1..=3).await.expect_data();
    assert_eq!(["1", "2", "3"].map(|id| outcomes[id]["granted"] == true), [true, false, true]);
    assert_eq!(outcomes["1"]["lock"]["stolenFrom"], "alice");
}

#[tokio::test]
async fn watch_with_renewals_false_reports_only_changes_of_holder() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("?runId=r", 0..100).await.expect_ok();
    let mut watch_without_refreshes = Watch::open(&admin, json!({"renewals": false})).await;
    let mut watch_with_refreshes = Watch::open(&admin, json!({})).await;

    admin.post_empty("/v1/runs/r/refresh?ttlMinutes=60").await.expect_ok();
    admin.acquire(5, "runId=r&ttlMinutes=90").await.expect_ok();
    watch_with_refreshes.next_change().await.unwrap();
    let joined_lock = admin.acquire(7, "").await.expect_ok();
    assert_eq!(watch_without_refreshes.next_change().await, Some(json!({"7": joined_lock})));
}

#[tokio::test]
async fn large_responses_are_compressed_on_request_and_streams_are_not() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("", 0..1000).await.expect_ok();
    let request_gzip = async |method, path: &str| {
        admin.request(method, path).header("Accept-Encoding", "gzip").send().await.unwrap()
    };

    for path in [build_bulk_path("/active"), build_bulk_path("/active?limit=1000")] {
        let (uncompressed, reply) =
            (admin.get(&path).await, request_gzip(Method::GET, &path).await);
        assert_eq!(reply.headers()["content-encoding"], "gzip");
        let (bytes, mut text) = (reply.bytes().await.unwrap(), String::new());
        flate2::read::GzDecoder::new(&*bytes).read_to_string(&mut text).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), uncompressed.body);
        assert!(
            bytes.len() * 10 < uncompressed.text.len(),
            "{} bytes compressed, {} uncompressed",
            bytes.len(),
            uncompressed.text.len()
        );
    }
    for (method, path) in [(Method::GET, &*build_lock_path(1)), (Method::POST, WATCH_PATH)] {
        assert!(!request_gzip(method, path).await.headers().contains_key("content-encoding"));
    }
}
