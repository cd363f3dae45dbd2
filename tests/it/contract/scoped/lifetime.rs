//! When a scoped token expires or is revoked.

use chrono::TimeDelta;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn scoped_token_lasts_15_minutes_by_default_or_ttl_seconds() {
    let (database, service) = start_service().await;
    for (ttl, minutes) in [(None, 15), (Some(3600), 60)] {
        let before_ms = get_database_millis(&database).await;
        let issued = issue_scoped_token(&service.admin(), json!({"ttlSeconds": ttl}))
            .await
            .expect_status(201);
        let issued_at = parse_unix_millis(&issued["expiresAt"]) - minutes * MINUTE_MS;
        assert!(
            (before_ms..=get_database_millis(&database).await).contains(&issued_at),
            "{issued}"
        );
    }
}

#[tokio::test]
async fn expired_scoped_token_is_rejected_and_its_watch_stream_ends() {
    let (_database, service) = start_service().await;
    let alice = service.create_scoped_client(json!({"datasetIds": [1], "ttlSeconds": 3})).await;
    let watch = Watch::open(&alice, json!({})).await;
    wait_for_token_rejection(&alice).await;
    service.admin().acquire(1, "").await.expect_ok();
    watch.expect_end_of_stream().await;
    assert_mentions(&alice.acquire(1, "").await.expect_error(401, "UNAUTHENTICATED"), &["expired"]);
}

#[tokio::test]
async fn streamed_list_or_snapshot_is_aborted_when_its_scoped_token_expires() {
    let (database, service) = start_service().await;
    service.admin().post_bulk("", 0..20_000).await.expect_ok();
    slow_down_lists(&database).await;
    let alice = service.create_scoped_client(json!({"allDatasets": true, "ttlSeconds": 3})).await;
    let requests = [
        alice.request(Method::GET, &format!("{CURATION_LOCKS}/active")),
        alice.request(Method::POST, &format!("{CURATION_LOCKS}/watch")).json(&json!({})),
    ];
    join_all(requests.map(async |request| {
        let reply = request.send().await.unwrap();
        assert_eq!(reply.status(), 200);
        assert!(reply.bytes().await.is_err(), "the response body should be aborted");
    }))
    .await;
}

#[tokio::test]
async fn scoped_token_is_revoked_with_its_issuer_but_not_with_another_of_the_same_name() {
    let (_database, [first_instance, second_instance]) = start_two_instances().await;
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let relay = first_instance.create_client("relay", "agent").await;
        tokens.push(
            second_instance
                .with_issued_token(issue_scoped_token(&relay, json!({"allDatasets": true})).await),
        );
    }
    let watch = Watch::open(&tokens[0], json!({})).await;
    first_instance.admin().delete("/v1/admin/tokens/1").await.expect_status(204);
    wait_for_token_rejection(&tokens[0]).await;
    watch.expect_end_of_stream().await;
    tokens[1].acquire(1, "").await.expect_ok();
}

#[tokio::test]
async fn scoped_token_expires_no_later_than_its_issuer() {
    let (_database, service) = start_service().await;
    let in_five_minutes = get_current_time() + TimeDelta::minutes(5);
    let request = json!({"name": "relay", "role": "agent", "expiresAt": in_five_minutes});
    let relay = service.admin().post("/v1/admin/tokens", request).await;
    let issuer_expiry = relay.body["expiresAt"].clone();
    assert_eq!(
        issue_scoped_token(&service.with_issued_token(relay), json!({})).await.expect_status(201)["expiresAt"],
        issuer_expiry
    );
}

#[tokio::test]
async fn scoped_token_of_the_configured_admin_works_only_where_that_admin_token_is_set() {
    let (database, service) = start_service().await;
    let secret = service.create_scoped_client(json!({})).await.token.unwrap();
    let (with_same_admin_token, mut command) =
        (Instance::start(&database.url()).await, Instance::build_command(&database.url()));
    with_same_admin_token.with_token(&secret).get("/v1/me").await.expect_ok();
    let with_other_admin_token =
        Instance::spawn(command.env("HOLDFAST_ADMIN_TOKEN", "x".repeat(32))).await;
    with_other_admin_token
        .with_token(&secret)
        .get("/v1/me")
        .await
        .expect_error(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn issuing_scoped_tokens_deletes_the_rows_of_expired_ones() {
    let (database, service) = start_service().await;
    for _ in 0..100 {
        issue_scoped_token(&service.admin(), json!({})).await.expect_status(201);
    }
    expire_leases(&database, "scoped_token", "true").await;
    let live_clients = [
        service.create_scoped_client(json!({})).await,
        service.create_scoped_client(json!({})).await,
    ];
    assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.scoped_token").await, 2);
    live_clients[0].get("/v1/me").await.expect_ok();
}
