//! What `/metrics` counts, who may read it, and what its labels must not reveal.

use std::process::Stdio;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::Executor;
use tokio::{io::AsyncWriteExt, net::TcpStream, process::Command};

use crate::support::*;

fn build_private_lock_body(process: &str, wait_seconds: u32) -> Value {
    let locks = json!([{"featureId": "private-feature", "mode": "exclusive"}]);
    json!({"process": process, "locks": locks, "waitSeconds": wait_seconds})
}

/// Sends valid and invalid requests for both lock families. Every name in them contains `private`,
/// and the dataset id is `987654`.
async fn send_requests_with_private_names(service: &Instance) {
    let caller = service.create_client("private-token", "admin").await;
    let lock_path = build_lock_path(987654);
    caller
        .post_empty(&format!("{lock_path}?runId=private-run&agentName=private-agent"))
        .await
        .expect_ok();
    caller.post_empty(&format!("{lock_path}?onBehalfOf=private-person")).await.expect_status(409);
    caller.post_empty("/v1/runs/private-run/release").await.expect_ok();
    caller.post(FEATURE_LOCKS, build_private_lock_body("private-process", 0)).await.expect_ok();
    caller.get("/v1/features/private-feature/locks").await.expect_ok();
    caller.get("/v1/admin/feature-readers/private-person").await.expect_ok();
    caller.get(&build_lock_path("private-id")).await.expect_status(400);
    caller.get("/v1/private-path").await.expect_status(404);
    caller.get("/private-page").await.expect_status(404);
    caller.get("/docs/private-file").await.expect_status(404);
    Reply::receive(caller.request(Method::from_bytes(b"private").unwrap(), &lock_path))
        .await
        .expect_status(405);
}

#[tokio::test]
async fn metrics_require_a_token_of_any_role() {
    let (_database, service) = start_service().await;
    service.build_anonymous_client().get("/metrics").await.expect_error(401, "UNAUTHENTICATED");
    service.with_token("made-up").get("/metrics").await.expect_error(401, "UNAUTHENTICATED");
    let scraper = service.create_client("prometheus", "viewer").await;
    assert!(scraper.get("/metrics").await.text.contains("holdfast_steals_total 0"));

    let id = &service.admin().get("/v1/admin/tokens").await.expect_ok()["data"][0]["id"];
    service.admin().delete(&format!("/v1/admin/tokens/{id}")).await.expect_status(204);
    wait_until("the revoked token is refused", async || {
        scraper.get("/metrics").await.status == 401
    })
    .await;
}

#[tokio::test]
async fn requests_are_counted_and_timed_by_route_and_outcome() {
    let (_database, service) = start_service().await;
    for id in 0..3 {
        service.admin().post_empty(&build_lock_path(id)).await.expect_ok();
    }
    service.admin().post_empty(&build_lock_path("GSE1234")).await.expect_status(400);
    service.build_anonymous_client().post_empty(&build_lock_path(1)).await.expect_status(401);
    let route = build_lock_path("{id}");
    for (outcome, request_count) in
        [("OK", 3.0), ("INVALID_ARGUMENT", 1.0), ("UNAUTHENTICATED", 1.0)]
    {
        let labels = [("method", "POST"), ("route", &route), ("outcome", outcome)];
        assert_eq!(
            sum_metric(&service, "request_duration_seconds_count", &labels).await,
            request_count
        );
        assert!(sum_metric(&service, "request_duration_seconds_sum", &labels).await > 0.0);
    }
}

#[tokio::test]
async fn steal_and_refusal_counters_count_only_steals_and_refusals() {
    let (_database, service) = start_service().await;
    let (admin, ids) = (service.admin(), json!({"datasetIds": [1, 2, 3]}));
    let acquire_datasets = async |query| {
        admin.post(&format!("{CURATION_LOCKS}?{query}"), ids.clone()).await.expect_ok()
    };
    let read_counters = async || {
        [
            sum_metric(&service, "steals_total", &[]).await,
            sum_metric(&service, "refusals_total", &[("family", "curation")]).await,
            sum_metric(&service, "refusals_total", &[("family", "feature")]).await,
        ]
    };
    acquire_datasets("onBehalfOf=alice&steal=true").await;
    admin.post(FEATURE_LOCKS, build_private_lock_body("first", 0)).await.expect_ok();
    assert_eq!(read_counters().await, [0.0, 0.0, 0.0]);

    acquire_datasets("onBehalfOf=bob").await;
    assert_eq!(read_counters().await, [0.0, 3.0, 0.0]);

    // The second request only refreshes bob's locks, although they still have `stolenFrom`.
    acquire_datasets("onBehalfOf=bob&steal=true").await;
    acquire_datasets("onBehalfOf=bob&steal=true").await;
    assert_eq!(read_counters().await, [3.0, 3.0, 0.0]);

    admin.post(FEATURE_LOCKS, build_private_lock_body("second", 0)).await.expect_status(409);
    admin.post(FEATURE_LOCKS, build_private_lock_body("waiter", 1)).await.expect_status(409);
    assert_eq!(read_counters().await, [3.0, 3.0, 2.0]);
}

#[tokio::test]
async fn requests_blocked_by_a_row_lock_show_in_queue_batch_and_error_metrics() {
    let (database, service) = start_service().await;
    let (admin, path) = (service.admin(), build_lock_path(1));
    admin.post_empty(&path).await.expect_ok();
    assert!(sum_metric(&service, "batch_size_count", &[]).await >= 1.0);
    let initial_batch_size_sum = sum_metric(&service, "batch_size_sum", &[]).await;

    let mut blocker = database.connect().await;
    blocker.execute("BEGIN; SELECT FROM holdfast.curation_lock FOR UPDATE").await.unwrap();
    let requests = tokio::spawn(post_concurrently_until_accepted(admin, path));
    wait_until("requests are queued and a statement has timed out", async || {
        sum_metric(&service, "queue_depth", &[]).await > 0.0
            && sum_metric(&service, "database_errors_total", &[("kind", "busy")]).await > 0.0
    })
    .await;
    blocker.execute("COMMIT").await.unwrap();
    requests.await.unwrap();
    wait_for_gauge(&service, "queue_depth", 0).await;
    assert!(sum_metric(&service, "batch_size_sum", &[]).await >= initial_batch_size_sum + 8.0);
}

/// Runs eight concurrent callers, each of which repeats its request while the status is 503.
async fn post_concurrently_until_accepted(client: Client, path: String) {
    let post_until_accepted = async |_| while client.post_empty(&path).await.status == 503 {};
    join_all((0..8).map(post_until_accepted)).await;
}

#[tokio::test]
async fn connection_watcher_and_waiter_gauges_rise_and_fall() {
    let (_database, service) = start_service().await;
    let address = service.url.trim_start_matches("http://");
    let sockets = join_all((0..5).map(|_| TcpStream::connect(address))).await;
    // The scrape uses the sixth connection.
    wait_for_gauge(&service, "connections", 6).await;
    drop(sockets);
    wait_for_gauge(&service, "connections", 1).await;

    let admin = service.admin();
    let streams = (open_stream(&admin, json!({})).await, open_stream(&admin, json!({})).await);
    wait_for_gauge(&service, "watchers", 2).await;
    drop(streams);
    wait_for_gauge(&service, "watchers", 0).await;

    admin.post(FEATURE_LOCKS, build_private_lock_body("holder", 0)).await.expect_ok();
    let release = async {
        wait_for_gauge(&service, "waiters", 1).await;
        admin.post("/v1/feature-locks/release", json!({"process": "holder"})).await.expect_ok();
    };
    tokio::join!(admin.post(FEATURE_LOCKS, build_private_lock_body("waiter", 120)), release)
        .0
        .expect_ok();
    wait_for_gauge(&service, "waiters", 0).await;
}

#[tokio::test]
async fn database_outage_is_counted_and_metrics_stay_available() {
    let (database, service) = start_service().await;
    let scraper = service.create_client("prometheus", "viewer").await;
    let name = &database.name;
    let terminate_backends_sql =
        format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'");
    database.execute(&format!("ALTER ROLE {name} NOLOGIN")).await;
    wait_until("the token cache is too old to authenticate requests", async || {
        database.execute(&terminate_backends_sql).await;
        scraper.get("/v1/me").await.status == 503
    })
    .await;
    assert_eq!(scraper.get("/metrics").await.status, 200);
    assert!(sum_metric(&service, "database_errors_total", &[("kind", "unavailable")]).await > 0.0);
    assert!(
        sum_metric(&service, "failures_total", &[("reason", "DATABASE_UNAVAILABLE")]).await > 0.0
    );
    let text = scrape_metrics(&service).await;
    assert!(!text.contains("\nholdfast_live_locks"), "{text}");
}

#[tokio::test]
async fn metric_labels_contain_no_names_or_ids() {
    let (_database, service) = start_service().await;
    send_requests_with_private_names(&service).await;
    let text = scrape_metrics(&service).await;
    assert!(text.contains("/v1/runs/{runId}/release") && text.contains("method=\"other\""));
    for (series, _) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
        assert!(!series.contains("private") && !series.contains("987654"), "{series}");
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn metrics_pass_promtool_check() {
    let (_database, service) = start_service().await;
    send_requests_with_private_names(&service).await;
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = promtool.spawn().unwrap();
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(scrape_metrics(&service).await.as_bytes())
        .await
        .unwrap();
    let output = promtool.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
