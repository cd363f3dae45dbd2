//! The synchronous standby is unreachable, so commits block until it returns or they are cancelled.

use std::time::Duration;

use serde_json::json;
use sqlx::Executor;
use tokio::{join, time::sleep};

use super::fixture::{
    DatabaseServer,
    routes::{self, assert_unavailable},
    time_limits::{MAX_RECOVERY_TIME, assert_time_limit_in_long_run},
    wait_for_recovery,
};
use crate::support::*;

const FROM_BLOCKED_COMMITS: &str =
    "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND application_name = 'holdfast'";

async fn count_blocked_commits(primary: &DatabaseServer) -> i32 {
    primary.query_i32(&format!("SELECT count(*)::integer {FROM_BLOCKED_COMMITS}")).await
}

/// Each blocked commit occupies a backend until the standby returns, so the service must stop
/// sending writes.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn lost_standby_fails_readiness_and_blocks_only_two_backends() {
    let primary = DatabaseServer::start("");
    // A login role that switches to another role cannot see the wait events of its own sessions.
    let create_roles = "CREATE ROLE owner; CREATE ROLE login LOGIN IN ROLE owner;
                        ALTER ROLE login SET role = owner;
                        CREATE SCHEMA holdfast AUTHORIZATION owner";
    primary.execute(create_roles).await;
    let url = primary.cluster.url("login", "postgres");
    let (active_instance, idle_instance) = join!(Instance::start(&url), Instance::start(&url));
    let (_standby, replication_proxy) = primary.add_synchronous_standby().await;
    let client = active_instance.admin();
    let _watch = Watch::open_for_dataset(&active_instance, 1).await;
    replication_proxy.close_connections();
    // Another application's commit blocks while it holds the lock that every NOTIFY needs.
    let mut application = primary.connect().await;
    tokio::spawn(async move { application.execute("CREATE TABLE other (); NOTIFY other").await });

    for dataset_id in 1..=8 {
        client.acquire(dataset_id, "").await.expect_error(503, "DATABASE_UNAVAILABLE");
        assert_eq!(client.get_lock(dataset_id).await, build_unlocked_dataset(dataset_id));
        let token = json!({"name": "x", "role": "viewer"});
        client.post("/v1/admin/tokens", token).await.expect_status(503);
        let rights = json!({"reader": "x", "allFeatures": true});
        client.post("/v1/admin/feature-readers/grant", rights).await.expect_status(503);
        for instance in [&active_instance, &idle_instance] {
            instance
                .build_anonymous_client()
                .get("/readyz")
                .await
                .expect_error(503, "DATABASE_UNAVAILABLE");
        }
    }
    // Only the first write and one readiness check are blocked.
    assert_eq!(count_blocked_commits(&primary).await, 2);
    let count_lock_waits = "SELECT count(*)::integer FROM pg_locks WHERE NOT granted";
    assert!(primary.query_i32(count_lock_waits).await <= 2);

    replication_proxy.restore_network(primary.port());
    primary.wait_for_synchronous_standby().await;
    let recovery_time = wait_for_recovery(&active_instance).await;
    assert_time_limit_in_long_run("recovery", recovery_time, MAX_RECOVERY_TIME);
}

/// A `statement_timeout` that cancelled the wait for the standby would make the commit visible on
/// the primary alone. `get_url` returns the URL that the instance connects to.
async fn assert_statement_timeout_does_not_expose_writes(get_url: fn(&DatabaseServer) -> String) {
    let primary = DatabaseServer::start("");
    primary.execute("ALTER DATABASE postgres SET statement_timeout = '1s'").await;
    let instance = Instance::start(&get_url(&primary)).await;
    let (_standby, replication_proxy) = primary.add_synchronous_standby().await;
    let client = instance.admin();
    let curation_lock = client.acquire(1, "runId=1").await.expect_ok();
    client.post(FEATURE_LOCKS, build_lock_body("holder", 1, "shared")).await.expect_ok();
    let feature_status = get_status(&client, "1").await;
    // This right and this token give the two routes that revoke them a row to write.
    let right = json!({"reader": "alice", "featureIds": [1]});
    client.post("/v1/admin/feature-readers/grant", right).await.expect_status(204);
    instance.create_client("revoked", "admin").await;
    replication_proxy.close_connections();

    assert_unavailable(&client, &routes::list_write_routes()).await;
    // This pause outlasts the statement timeout.
    sleep(Duration::from_secs(2)).await;
    assert_eq!(client.get_lock(1).await, curation_lock);
    assert_eq!(get_status(&client, "1").await, feature_status);
    let tokens = client.get("/v1/admin/tokens").await.expect_data();
    assert_eq!(collect_field(&tokens, "name"), json!(["revoked"]));
    assert!(count_blocked_commits(&primary).await > 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn statement_timeout_does_not_ack_or_expose_write() {
    assert_statement_timeout_does_not_expose_writes(DatabaseServer::url).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PgBouncer"]
async fn statement_timeout_does_not_ack_or_expose_write_via_pgbouncer() {
    let start_pgbouncer = |server: &DatabaseServer| start_pooler_and_get_url(&server.cluster);
    assert_statement_timeout_does_not_expose_writes(start_pgbouncer).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn write_is_not_acknowledged_if_its_wait_for_standby_is_cancelled() {
    let primary = DatabaseServer::start("-c client_min_messages=error");
    let instance = Instance::start(&primary.url()).await;
    let (_standby, replication_proxy) = primary.add_synchronous_standby().await;
    replication_proxy.close_connections();

    let cancel_commit = format!("SELECT count(pg_cancel_backend(pid)) > 0 {FROM_BLOCKED_COMMITS}");
    let (job, locks) = (Job::new_as_admin(&instance, "job"), [exclusive("well")]);
    let (reply, ()) = join!(job.acquire(&locks), primary.wait_until(&cancel_commit));
    reply.expect_error(503, "DATABASE_UNAVAILABLE");
    let is_logged = async || instance.read_log().contains("a commit is in doubt");
    wait_until("the cancelled wait is logged", is_logged).await;
}
