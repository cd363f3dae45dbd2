//! Database connections that are limited in number, slow to open, blocked, or made through PgBouncer.

use std::time::Duration;

use futures_util::future::join_all;
use sqlx::{Connection, PgConnection};
use tokio::time::sleep;

use super::fixture::{DatabaseServer, Proxy, wait_for_recovery};
use crate::support::*;

const FROM_SERVICE_BACKENDS: &str = "FROM pg_stat_activity WHERE application_name = 'holdfast'";

/// Runs every kind of statement concurrently, small and bulk, and asserts that all requests succeed.
async fn run_mixed_workload(instance: &Instance) {
    let client = instance.admin();
    let workers = (0..40).map(async |worker: i64| {
        let (job, feature) = (Job::new(&client, &worker.to_string()), format!("f{worker}"));
        let dataset_count = if worker % 2 == 0 { 1 } else { 61 };
        let dataset_ids = worker * 100..worker * 100 + dataset_count;
        for _ in 0..3 {
            client.post_bulk(&format!("?runId={worker}"), dataset_ids.clone()).await.expect_ok();
            client.post_bulk("/query", dataset_ids.clone()).await.expect_ok();
            client.post_empty(&format!("/v1/runs/{worker}/refresh")).await.expect_ok();
            client.get(&format!("{CURATION_LOCKS}/active?limit=5")).await.expect_ok();
            client.post_bulk("/release", dataset_ids.clone()).await.expect_ok();
            job.acquire_one(exclusive(&feature)).await;
            job.refresh(&[exclusive(&feature)]).await.expect_ok();
            get_status(&client, &feature).await;
            job.release_all().await;
        }
    });
    join_all(workers).await;
}

#[tokio::test]
async fn requests_succeed_under_role_connection_limit() {
    let server = DatabaseServer::start("-c fsync=off");
    let create_role = "CREATE ROLE limited LOGIN CONNECTION LIMIT 5;
                       CREATE SCHEMA holdfast AUTHORIZATION limited";
    server.execute(create_role).await;
    run_mixed_workload(&Instance::start(&server.cluster.url("limited", "postgres")).await).await;
    assert!(
        server.read_log().contains("too many connections"),
        "the workload never reached the role's connection limit"
    );
}

#[tokio::test]
async fn instance_opens_at_most_max_connections() {
    let server = DatabaseServer::start("-c fsync=off");
    let instance =
        Instance::spawn(Instance::build_command(&server.url()).args(["--max-connections", "3"]))
            .await;
    run_mixed_workload(&instance).await;
    assert_eq!(server.list_service_backend_pids().await.len(), 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn slow_connects_are_tolerated_at_startup_and_on_reconnect() {
    let server = DatabaseServer::start("-c fsync=off");
    let proxy = Proxy::start(server.port()).await;
    let reconnecting_instance = Instance::start(&proxy.url()).await;
    proxy.set_connect_delay(1500);
    proxy.close_connections();
    proxy.restore_network(server.port());

    run_mixed_workload(&Instance::start(&(proxy.url() + "?connect_timeout=30")).await).await;
    wait_for_recovery(&reconnecting_instance).await;
}

/// Locks the table that reads need, and waits until more than two statements are blocked on it.
/// Without pipelining there would be only two: one from the small queue and one from the slow queue.
async fn assert_reads_are_pipelined(round_trip_millis: u64, reader_count: u64) {
    let server = DatabaseServer::start("-c fsync=off");
    let proxy = Proxy::start(server.port()).await;
    proxy.set_round_trip(round_trip_millis);
    let instance = Instance::start(&proxy.url()).await;
    let mut blocker = server.connect().await;
    execute_sql(&mut blocker, "BEGIN; LOCK holdfast.curation_lock").await;
    let client = instance.admin();
    let readers = join_all((0..reader_count).map(async |reader| {
        sleep(Duration::from_millis(reader * round_trip_millis)).await;
        while client.get(&build_lock_path(1)).await.status == 503 {}
    }));
    let is_pipelined =
        format!("(SELECT count(*) > 2 {FROM_SERVICE_BACKENDS} AND wait_event = 'relation')");
    tokio::join!(readers, async {
        server.wait_until(&is_pipelined).await;
        execute_sql(&mut blocker, "COMMIT").await;
    });
}

#[tokio::test]
async fn reads_are_pipelined_when_database_latency_is_high() {
    assert_reads_are_pipelined(20, 20).await;
}

#[tokio::test]
async fn reads_are_pipelined_when_queue_is_long() {
    assert_reads_are_pipelined(0, 500).await;
}

#[tokio::test]
async fn timed_out_statement_is_cancelled_and_never_commits() {
    let server = DatabaseServer::start("-c fsync=off");
    let instance = Instance::start(&server.url()).await;
    server.execute(&build_pause_trigger_sql("AFTER INSERT ON holdfast.curation_lock", 600.0)).await;
    instance.admin().acquire(1, "").await.expect_error(503, "DATABASE_UNAVAILABLE");
    let is_cancelled =
        format!("NOT EXISTS (SELECT {FROM_SERVICE_BACKENDS} AND wait_event = 'PgSleep')");
    server.wait_until(&is_cancelled).await;
    assert_eq!(instance.admin().get_lock(1).await, build_unlocked_dataset(1));
}

#[tokio::test]
async fn each_cause_of_an_outage_is_logged_once() {
    let server = DatabaseServer::start("");
    server.execute("CREATE ROLE app LOGIN; CREATE SCHEMA holdfast AUTHORIZATION app").await;
    let instance = Instance::start(&server.cluster.url("app", "postgres")).await;
    server.execute("ALTER ROLE app NOLOGIN").await;
    server.crash();
    let is_refusal_logged = async || instance.read_log().contains("refused");
    wait_until("the refused connection is logged", is_refusal_logged).await;
    server.restart();
    let count_login_errors = || instance.read_log().matches("not permitted to log in").count();
    wait_until("the login error is logged", async || count_login_errors() > 0).await;
    instance.build_anonymous_client().get("/readyz").await.expect_status(503);
    // The instance retries the connection several times during this pause.
    sleep(Duration::from_secs(1)).await;
    assert_eq!(count_login_errors(), 1, "{}", instance.read_log());
}

#[tokio::test]
#[ignore = "needs PgBouncer"]
async fn no_session_state_is_left_on_pgbouncer_connections() {
    let server = DatabaseServer::start("-c fsync=off -c log_statement=all -c statement_timeout=7s");
    let pooler_url = start_pooler_and_get_url(&server.cluster);
    let instance = Instance::start(&pooler_url).await;
    let mut watch = Watch::open_for_dataset(&instance, 100).await;
    instance.admin().acquire(100, "").await.expect_ok();
    watch.read_until("admin").await;
    run_mixed_workload(&instance).await;

    let has_probed = async || server.read_log().contains("pg_backend_pid");
    wait_until("the instance has probed for a pooler", has_probed).await;
    assert!(!server.read_log().contains("LISTEN \""));
    let pooler_log = read_pooler_log(&server.cluster);
    let rejection_count = pooler_log.matches("pooler error: unsupported startup parameter").count();
    assert_eq!(rejection_count, 1, "{pooler_log}");

    let options: sqlx::postgres::PgConnectOptions = pooler_url.parse().unwrap();
    let mut other_client =
        PgConnection::connect_with(&options.extra_float_digits(None)).await.unwrap();
    // PgBouncer itself sets the four excluded parameters, to each client's values.
    let sql = "SELECT name FROM pg_settings WHERE source = 'session'
               AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')";
    // PgBouncer assigns server connections round-robin, so these queries visit all of them.
    for _ in 0..30 {
        let leaked: Vec<String> =
            sqlx::query_scalar(sql).fetch_all(&mut other_client).await.unwrap();
        assert!(leaked.is_empty(), "session parameters were left set: {leaked:?}");
    }
}
