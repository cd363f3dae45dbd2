//! An instance shuts down gracefully, and neither slow clients nor the database can delay that.

use std::time::Instant;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    faults::fixture::{
        FaultFixture,
        time_limits::{MAX_SHUTDOWN_TIME, assert_time_limit},
    },
    support::*,
};

#[tokio::test]
async fn sigterm_completes_in_flight_requests_and_ends_watches_and_waiters() {
    let (database, mut instance) = start_service().await;
    let watch = Watch::open_for_dataset(&instance, 2).await;
    let waiter = start_waiter(&instance, "well").await;
    let body = json!({"datasetIds": [1]}).to_string();
    let mut active_socket = Socket::post_without_body(&instance, CURATION_LOCKS, body.len()).await;
    let _stalled_socket = Socket::post_without_body(&instance, CURATION_LOCKS, body.len()).await;
    let _idle_socket = Socket::open(&instance, "").await;

    instance.send_signal(Signal::SIGTERM);
    let started_at = Instant::now();
    watch.expect_end_of_stream().await;
    waiter.await.unwrap().unwrap().expect_error(503, "OVERLOADED");
    active_socket.send(&body).await.unwrap();
    assert_eq!(active_socket.read_status().await, 200);
    assert!(instance.wait_for_exit().await.success());
    assert_time_limit("shutdown", started_at.elapsed(), MAX_SHUTDOWN_TIME);
    assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.curation_lock").await, 1);
}

#[tokio::test]
async fn sigterm_does_not_wait_for_unreachable_database() {
    let mut fixture = FaultFixture::start("").await;
    let instance = &mut fixture.instances[0];
    let mut active_socket = Socket::post_without_body(instance, &build_lock_path(1), 2).await;
    fixture.proxy.drop_all_packets();
    active_socket.send("{}").await.unwrap();

    let started_at = Instant::now();
    assert!(instance.stop(Signal::SIGTERM).await.success());
    assert_time_limit("shutdown", started_at.elapsed(), MAX_SHUTDOWN_TIME);
    assert_eq!(active_socket.read_status().await, 503);
}
