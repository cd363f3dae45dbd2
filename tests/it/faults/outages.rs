//! The database becomes unavailable, and then available again.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{join, time::sleep};

use super::fixture::{
    FaultFixture,
    routes::{self, assert_unavailable},
    time_limits::{
        MAX_RECOVERY_TIME, MAX_RESPONSE_TIME, assert_time_limit, assert_time_limit_in_long_run,
    },
};
use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn service_recovers_from_database_crash() {
    assert_recovers_from_outage(
        |fixture| fixture.database.crash(),
        |fixture| fixture.database.restart(),
    )
    .await;
}

#[tokio::test]
async fn service_recovers_from_closed_connections() {
    let close_connections = |fixture: &FaultFixture| fixture.proxy.close_connections();
    assert_recovers_from_outage(close_connections, FaultFixture::restore_network).await;
}

#[tokio::test]
async fn service_recovers_from_total_packet_loss() {
    let drop_all_packets = |fixture: &FaultFixture| fixture.proxy.drop_all_packets();
    assert_recovers_from_outage(drop_all_packets, FaultFixture::restore_network).await;
}

/// Asserts that requests, watches and waiters fail during the outage, and that afterwards the
/// service works and has lost no lock.
async fn assert_recovers_from_outage(
    start_outage: fn(&FaultFixture),
    end_outage: fn(&FaultFixture),
) {
    let fixture = FaultFixture::start("").await;
    let (instance, client) = (&fixture.instances[0], fixture.instances[0].admin());
    let lock = client.acquire(1, "runId=1").await.expect_ok();
    let (watch, waiter) = join!(Watch::open_for_dataset(instance, 1), start_waiter(instance, "1"));

    start_outage(&fixture);
    let (started_at, all_routes) = (Instant::now(), routes::list_all_routes());
    let ((), (), waiter_result) = join!(
        assert_unavailable(&client, &all_routes),
        watch.expect_end_of_stream(),
        await_with_timeout(waiter),
    );
    waiter_result.unwrap().unwrap().expect_error(503, "DATABASE_UNAVAILABLE");
    // A waiter keeps retrying for 4.8 s, which leaves too small a margin for a busy machine.
    let elapsed = started_at.elapsed();
    assert_time_limit_in_long_run("ending watches and waiters", elapsed, MAX_RESPONSE_TIME);

    // Once its token cache is stale, the instance cannot know whether a token has been revoked.
    wait_until("the token cache is stale", async || client.get("/v1/me").await.status == 503).await;
    assert_unavailable(&client, &all_routes).await;
    client.get("/healthz").await.expect_ok();
    let metrics = client.get("/metrics").await;
    assert!(metrics.text.contains(r#"{kind="unavailable"}"#), "{}", metrics.text);

    end_outage(&fixture);
    assert_recovers(&fixture).await;
    assert_eq!(client.get_lock(1).await, lock);
    assert_eq!(client.get("/v1/features/1/locks").await.expect_ok()["locked"], true);
    assert_routes_and_watches_work(&fixture).await;
}

/// Only a few list queries run concurrently. The others reach their queue timeout before the
/// running ones fail, and must still report the outage instead of `OVERLOADED`.
#[tokio::test]
async fn requests_queued_at_start_of_outage_report_database_unavailable() {
    let fixture = FaultFixture::start("").await;
    let client = fixture.instances[0].admin();
    fixture.proxy.drop_all_packets();
    let list_requests = (0..12).map(|_| client.get("/v1/datasets/curation/locks/active"));
    for reply in join_all(list_requests).await {
        reply.expect_error(503, "DATABASE_UNAVAILABLE");
    }
}

/// No request runs during the fault, so all the broken connections are still in the pool after it.
#[tokio::test]
async fn idle_connections_broken_by_packet_loss_are_all_replaced() {
    let fixture = FaultFixture::start("").await;
    fixture.proxy.drop_all_packets();
    fixture.restore_network();
    assert_recovers(&fixture).await;
    assert_routes_and_watches_work(&fixture).await;
}

#[tokio::test]
async fn read_only_database_fails_writes_until_it_is_writable() {
    let fixture = FaultFixture::start("").await;
    let (instance, client) = (&fixture.instances[0], fixture.instances[0].admin());
    let lock = client.acquire(1, "runId=1").await.expect_ok();
    let waiter = start_waiter(instance, "1").await;

    fixture.database.set_parameter("default_transaction_read_only", "on").await;
    assert_unavailable(&client, &routes::list_write_routes()).await;
    let waiter_reply = await_with_timeout(waiter).await.unwrap().unwrap();
    waiter_reply.expect_error(503, "DATABASE_UNAVAILABLE");
    // The server is still the primary, so its data is current and reads are allowed.
    assert_eq!(client.get_lock(1).await, lock);

    fixture.database.set_parameter("default_transaction_read_only", "off").await;
    assert_recovers(&fixture).await;
    assert_routes_and_watches_work(&fixture).await;
}

/// If backends stayed blocked, each retry would add one until the server ran out of connections.
#[tokio::test]
async fn requests_that_time_out_on_locked_table_leave_no_backend_blocked() {
    let fixture = FaultFixture::start("").await;
    let client = fixture.instances[0].admin();
    let mut blocker = fixture.database.connect().await;
    execute_sql(&mut blocker, "BEGIN; LOCK holdfast.curation_lock, holdfast.feature_lock").await;

    let (lock_path, started_at) = (build_lock_path(1), Instant::now());
    let replies: [_; 3] = join!(
        client.get(&lock_path),
        client.post_empty(&lock_path),
        client.get("/v1/features/1/locks")
    )
    .into();
    assert_eq!(replies.map(|reply| reply.status), [503; 3]);
    assert_time_limit("slowest 503", started_at.elapsed(), MAX_RESPONSE_TIME);
    fixture.database.wait_until("NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted)").await;

    execute_sql(&mut blocker, "COMMIT").await;
    assert_recovers(&fixture).await;
}

#[tokio::test]
async fn waiters_keep_queue_order_through_short_database_stall() {
    let fixture = FaultFixture::start("").await;
    let holder = Job::new_as_admin(&fixture.instances[0], "holder");
    holder.acquire_one(exclusive("well")).await;
    let mut waiters = Vec::new();
    for position in 0..10 {
        let job = Job::new_as_admin(&fixture.instances[position % 2], &position.to_string());
        waiters.push((job.enqueue(&[exclusive("well")]).await, job));
    }

    let pid_file = fixture.database.cluster.data_directory().join("postmaster.pid");
    let postmaster_pid =
        std::fs::read_to_string(pid_file).unwrap().lines().next().unwrap().parse().unwrap();
    let mut pids = fixture.database.list_service_backend_pids().await;
    pids.push(postmaster_pid);
    let signal_database = |signal| {
        for &pid in &pids {
            // A backend may have exited since it was listed.
            let _ = kill(Pid::from_raw(pid), signal);
        }
    };
    signal_database(Signal::SIGSTOP);
    sleep(Duration::from_secs(3)).await;
    signal_database(Signal::SIGCONT);

    fixture.wait_for_recovery().await;
    assert_eq!(get_status(&holder.client, "well").await["waiting"], 10);
    holder.release_all().await;
    for (waiter, job) in waiters {
        await_with_timeout(waiter).await.unwrap().expect_ok();
        job.release_all().await;
    }
}

async fn assert_recovers(fixture: &FaultFixture) {
    assert_time_limit_in_long_run("recovery", fixture.wait_for_recovery().await, MAX_RECOVERY_TIME);
}

/// Asserts that every route works, and that a watch on one instance reports a change made through
/// the other.
async fn assert_routes_and_watches_work(fixture: &FaultFixture) {
    let [first, second] = &fixture.instances;
    let client = first.admin();
    for route in routes::list_all_routes() {
        let description = format!("{} responds with a status below 500", route.0);
        wait_until(&description, async || route.fetch_status_code(&client).await < 500).await;
    }
    let mut watch = Watch::open_for_dataset(first, 2).await;
    second.admin().acquire(2, "onBehalfOf=alice").await.expect_ok();
    watch.read_until("alice").await;
}
