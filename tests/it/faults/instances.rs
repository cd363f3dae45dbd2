//! An instance is killed or frozen with `SIGSTOP`, or its clients disconnect.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::fixture::{
    FaultFixture,
    time_limits::{MAX_WAITER_REMOVAL_TIME, assert_time_limit_in_long_run},
    wait_for_recovery,
};
use crate::support::*;

#[tokio::test]
async fn killed_instance_loses_no_lock_and_its_waiter_is_removed() {
    let mut fixture = FaultFixture::start("").await;
    let lock = fixture.instances[0].admin().acquire(1, "").await.expect_ok();
    let waiter = start_waiter(&fixture.instances[0], "well").await;
    assert_signal_removes_waiter(&fixture, Signal::SIGKILL).await;
    assert!(waiter.await.unwrap().is_err());

    fixture.replace_instance(0).await;
    for client in fixture.instances.iter().map(Instance::admin) {
        assert_eq!(client.get_lock(1).await, lock);
        let status = client.get("/v1/features/well/locks").await.expect_ok();
        assert_eq!(status["locks"]["featureData"]["shared"], 2);
    }
}

#[tokio::test]
async fn frozen_instance_loses_its_waiter_and_serves_current_state_when_resumed() {
    let fixture = FaultFixture::start("").await;
    let [frozen, running] = &fixture.instances;
    frozen.admin().acquire(1, "").await.expect_ok();
    let _waiter = start_waiter(frozen, "well").await;
    assert_signal_removes_waiter(&fixture, Signal::SIGSTOP).await;

    let stolen_lock = running.admin().acquire(1, "steal=true&onBehalfOf=bob").await.expect_ok();
    frozen.send_signal(Signal::SIGCONT);
    let reply = retry_on_503(async || frozen.admin().get(&build_lock_path(1)).await).await;
    assert_eq!(reply.expect_ok(), stolen_lock);
}

/// Sends `signal` to the first instance, which must have a waiter for the feature `well`, and
/// asserts that the waiter stops blocking later requests.
async fn assert_signal_removes_waiter(fixture: &FaultFixture, signal: Signal) {
    let client = fixture.instances[1].admin();
    let acquire =
        async || client.post(FEATURE_LOCKS, build_lock_body("late", "well", "shared")).await;
    assert_eq!(acquire().await.expect_status(409)["conflicts"][0]["cause"], "waiters");
    fixture.instances[0].send_signal(signal);
    let started_at = Instant::now();
    wait_until("the waiter is removed", async || acquire().await.status == 200).await;
    assert_time_limit_in_long_run("waiter removal", started_at.elapsed(), MAX_WAITER_REMOVAL_TIME);
}

#[tokio::test]
async fn instance_frozen_during_write_holds_no_row_locks() {
    let fixture = FaultFixture::start("").await;
    let [frozen, running] = &fixture.instances;
    // Long names make the database's responses larger than the socket buffers, so that a backend
    // blocks while it sends one to the frozen instance.
    let long_name = "x".repeat(240);
    let features = (0..2000).map(|index| format!("{long_name}{index}"));
    let writes = [
        (
            build_bulk_path(&format!("?runId={long_name}")),
            json!({"datasetIds": Vec::from_iter(1..=2000)}),
        ),
        (FEATURE_LOCKS.to_owned(), build_locks_body("job", features, "shared")),
    ];
    let mut writers = JoinSet::new();
    for (path, body) in writes.clone() {
        writers.spawn(post_until_disconnected(frozen.admin(), path, body));
    }

    let is_writing = "EXISTS (SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL)";
    for _ in 0..3 {
        fixture.database.wait_until(is_writing).await;
        frozen.send_signal(Signal::SIGSTOP);
        fixture.database.wait_until(&format!("NOT {is_writing}")).await;
        for (path, body) in &writes {
            retry_on_503(async || running.admin().post(path, body.clone()).await).await.expect_ok();
        }
        frozen.send_signal(Signal::SIGCONT);
    }
    writers.shutdown().await;
    wait_for_recovery(frozen).await;
}

async fn post_until_disconnected(client: Client, path: String, body: Value) {
    while Reply::try_receive(client.request(Method::POST, &path).json(&body)).await.is_ok() {}
}

/// Returns the first reply that is not a 503.
async fn retry_on_503(send_request: impl AsyncFn() -> Reply) -> Reply {
    let mut last_reply = None;
    let is_available = async || last_reply.insert(send_request().await).status != 503;
    wait_until("the status is not 503", is_available).await;
    last_reply.unwrap()
}

#[tokio::test]
async fn disconnected_clients_leak_no_resources_and_cause_no_partial_writes() {
    let fixture = FaultFixture::start("").await;
    let (instance, client) = (&fixture.instances[0], fixture.instances[0].admin());
    client.post(FEATURE_LOCKS, build_lock_body("holder", "well", "shared")).await.expect_ok();

    // This body is valid JSON, but one byte shorter than its Content-Length.
    let truncated_body = json!({"datasetIds": [1]}).to_string();
    let headers = build_post_headers(CURATION_LOCKS, truncated_body.len() + 1);
    let feature_pairs =
        Vec::from_iter((0..50).map(|index| [format!("left-{index}"), format!("right-{index}")]));
    let mut rng = fastrand::Rng::with_seed(1);
    for pair in &feature_pairs {
        let pair_body = build_locks_body("pair", pair, "exclusive");
        let sockets = [
            Socket::open(instance, &headers).await,
            Socket::open(instance, &format!("{headers}\r\n{truncated_body}")).await,
            Socket::post(instance, WATCH_PATH, &json!({})).await,
            Socket::post(instance, FEATURE_LOCKS, &build_waiter_body("well")).await,
            Socket::post(instance, FEATURE_LOCKS, &pair_body).await,
        ];
        sleep(Duration::from_millis(rng.u64(..8))).await;
        drop(sockets);
    }

    wait_for_gauge(instance, "watchers", 0).await;
    wait_for_gauge(instance, "waiters", 0).await;
    wait_for_waiter_count(&client, "well", 0).await;
    assert_eq!(client.get_lock(1).await["locked"], false);
    for [left, right] in &feature_pairs {
        let query = json!({"featureIds": [left, right]});
        let statuses = client.post(&format!("{FEATURE_LOCKS}/query"), query).await.expect_data();
        assert_eq!(statuses[left]["locked"], statuses[right]["locked"]);
    }
    drop(client);
    // The remaining connection is the one that scrapes the gauge.
    wait_for_gauge(instance, "connections", 1).await;
}
