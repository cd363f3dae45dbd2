//! Which schema versions a binary may use, and which it may upgrade.

use serde_json::json;

use super::fixtures::{create_format_1_database, wait_until_upgrade_waits};
use crate::{
    faults::fixture::routes::{self, assert_unavailable},
    process::run_expecting_failure,
    support::*,
};

const SELECT_VERSION: &str = "SELECT max(version) FROM holdfast.migration";
const SELECT_ROUTINES_HASH: &str = "SELECT sum(hashtext(pg_get_functiondef(oid))) FROM pg_proc
                        WHERE pronamespace = 'holdfast'::regnamespace";
const INSERT_NEXT_VERSION: &str = "INSERT INTO holdfast.migration
    (version, description, success, checksum, execution_time)
    SELECT max(version) + 1, 'the next release', true, '', 0 FROM holdfast.migration";

#[tokio::test]
async fn token_command_does_not_upgrade_and_serve_installs_the_routines_of_a_new_database() {
    let (database, _) = create_format_1_database().await;
    let stderr = run_expecting_failure(
        build_holdfast_command().env("DATABASE_URL", database.url()).args(["token", "list"]),
    )
    .await;
    assert!(stderr.contains("`holdfast serve` to upgrade"), "{stderr}");
    assert_eq!(database.query_i64(SELECT_VERSION).await, 13);

    let _service = Instance::start(&database.url()).await;
    let (new_database, _service) = start_service().await;
    assert_eq!(
        database.query_i64(SELECT_VERSION).await,
        new_database.query_i64(SELECT_VERSION).await
    );
    assert_eq!(
        database.query_i64(SELECT_ROUTINES_HASH).await,
        new_database.query_i64(SELECT_ROUTINES_HASH).await
    );
}

#[tokio::test]
async fn upgrade_waits_for_a_long_transaction_without_blocking_readers() {
    let (database, _) = create_format_1_database().await;
    let mut earlier = open_transaction(&database, "SELECT").await;
    let read_and_commit = async {
        // A transaction that begins after the gate is not waited for until it blocks a table lock.
        wait_until_upgrade_waits(&database).await;
        let mut backup = open_transaction(&database, "TABLE holdfast.curation_lock").await;
        execute_sql(&mut earlier, "COMMIT").await;
        wait_until_blocking(&mut backup).await;
        assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.curation_lock").await, 4);
        execute_sql(&mut backup, "COMMIT").await;
    };
    let url = database.url();
    let (service, ()) = tokio::join!(Instance::start(&url), read_and_commit);
    assert_eq!(service.admin().get_lock(2).await["lockedBy"], "bob");
}

#[tokio::test]
async fn newer_schema_stops_writes_and_start_up_of_this_release() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "onBehalfOf=alice&runId=1").await.expect_ok();

    // The steal is in flight when the upgrade commits.
    let mut upgrade =
        open_transaction(&database, &format!("LOCK holdfast.migration; {INSERT_NEXT_VERSION}"))
            .await;
    let commit = async {
        wait_until_blocking(&mut upgrade).await;
        execute_sql(&mut upgrade, "COMMIT").await;
    };
    let (steal, ()) = tokio::join!(admin.acquire(1, "steal=true"), commit);
    steal.expect_error(503, "DATABASE_UNAVAILABLE");
    assert_unavailable(&admin, &routes::list_all_routes()).await;
    assert_eq!(
        database
            .query_i64("SELECT count(*) FROM holdfast.curation_lock WHERE locked_by = 'alice'")
            .await,
        1
    );

    database.execute("DROP FUNCTION holdfast.get_dataset_locks").await;
    let routines_hash = database.query_i64(SELECT_ROUTINES_HASH).await;
    admin.get(&build_lock_path(1)).await.expect_error(503, "DATABASE_UNAVAILABLE");
    let stderr = run_expecting_failure(&mut Instance::build_command(&database.url())).await;
    assert!(stderr.contains("run the newer release"), "{stderr}");
    assert_eq!(database.query_i64(SELECT_ROUTINES_HASH).await, routines_hash);
}

#[tokio::test]
async fn running_instance_tolerates_new_columns() {
    let (database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    for holder in ["alice", "bob"] {
        admin.acquire(1, &format!("onBehalfOf={holder}&steal=true")).await.expect_ok();
        job.acquire_one(shared("well")).await;
        let waiter = Job::new_as_admin(&service, "waiter").enqueue(&[exclusive("well")]).await;
        job.release_all().await;
        waiter.await.unwrap().expect_ok();
        admin.delete("/v1/admin/features/well/locks").await.expect_ok();
        let rights = json!({"reader": holder, "allFeatures": true});
        admin.post("/v1/admin/feature-readers/grant", rights).await.expect_status(204);
        assert_eq!(
            service.create_client(holder, "viewer").await.get_lock(1).await["lockedBy"],
            holder
        );

        for table in [
            "curation_lock",
            "feature_lock",
            "feature_waiter",
            "feature_queue",
            "feature_reader",
            "token",
        ] {
            database
                .execute(&format!("ALTER TABLE holdfast.{table} ADD {holder} integer DEFAULT 1"))
                .await;
        }
    }
}
