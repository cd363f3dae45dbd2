//! An acknowledged write is on disk, even if the server's default is `synchronous_commit = off`.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use sqlx::{Connection, PgConnection};

use super::fixture::{DatabaseServer, wait_for_recovery};
use crate::support::*;

/// With these options, only a synchronous commit or the WAL writer flushes the WAL.
const ASYNC_COMMIT_OPTIONS: &str = "-c synchronous_commit=off -c wal_writer_delay=10s \
                                    -c bgwriter_lru_maxpages=0 -c autovacuum=off";

/// Each write gets its own crash, because flushing one commit also flushes all earlier ones.
#[tokio::test]
async fn acknowledged_writes_survive_crash_that_loses_asynchronous_commits() {
    let database = DatabaseServer::start(ASYNC_COMMIT_OPTIONS);
    let instance = Instance::start(&database.url()).await;
    let client = instance.admin();
    database.execute("CREATE TABLE async_write ()").await;

    let lock_path = build_lock_path(1);
    let acquire = client.post_empty(&lock_path);
    let lock = crash_after_write(&database, &instance, acquire).await.expect_ok();
    assert_eq!(client.get(&lock_path).await.expect_ok(), lock);

    let body = build_lock_body("job", "well", "exclusive");
    let acquire = client.post(FEATURE_LOCKS, body.clone());
    let granted = crash_after_write(&database, &instance, acquire).await.expect_ok();
    let refreshed = client.post(&format!("{FEATURE_LOCKS}/refresh"), body).await.expect_ok();
    assert_eq!(refreshed["data"][0]["fencingToken"], granted["data"][0]["fencingToken"]);

    let create_token = client.post("/v1/admin/tokens", json!({"name": "alice", "role": "viewer"}));
    let token = crash_after_write(&database, &instance, create_token).await.expect_status(201);
    assert_eq!(client.get("/v1/admin/tokens").await.expect_ok()["data"][0]["id"], token["id"]);
}

/// Sends `write` while the WAL writer is suspended, crashes the database, and returns the write's
/// reply once the instance has recovered.
async fn crash_after_write(
    database: &DatabaseServer,
    instance: &Instance,
    write: impl Future<Output = Reply>,
) -> Reply {
    database.execute("CHECKPOINT").await;
    let sql = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'";
    let wal_writer = Pid::from_raw(database.query_i32(sql).await);
    let mut connection = database.connect().await;

    kill(wal_writer, Signal::SIGSTOP).unwrap();
    let reply = write.await;
    database.execute("INSERT INTO async_write DEFAULT VALUES").await;
    // PostgreSQL runs crash recovery when any of its processes is killed.
    kill(wal_writer, Signal::SIGKILL).unwrap();

    wait_until("the database has crashed", async || connection.ping().await.is_err()).await;
    let can_connect = async || PgConnection::connect(&database.url()).await.is_ok();
    wait_until("the database accepts connections", can_connect).await;
    let row_count = database.query_i32("SELECT count(*)::integer FROM async_write").await;
    assert_eq!(row_count, 0, "the crash must lose an asynchronous commit to test durability");
    wait_for_recovery(instance).await;
    reply
}
