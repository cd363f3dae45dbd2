//! The check that a guarded transaction repeats when it commits.

use std::time::Duration;

use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::time::sleep;

use super::guard::get_error_detail;
use crate::support::*;

pub(super) const CREATE_TABLE: &str = "CREATE TABLE readings (feature_id integer);
    SELECT holdfast.protect('readings', 'feature_id', on_insert => 'createObservation')";
pub(super) const COUNT_ROWS: &str = "SELECT count(*) FROM readings";
const INSERT: &str = "INSERT INTO readings VALUES (7)";
const COUNT_PENDING_CHECKS: &str = "SELECT count(*) FROM holdfast.pending_check";

pub(super) async fn start_with_protected_table() -> (TestDatabase, Instance) {
    let (database, service) = start_service().await;
    execute_sql(&mut database.connect().await, CREATE_TABLE).await;
    (database, service)
}

#[tokio::test]
async fn commit_fails_only_while_a_blocking_lock_is_live() {
    let (database, service) = start_with_protected_table().await;
    let job = Job::new_as_admin(&service, "job");
    let mut refused =
        open_transaction(&database, "INSERT INTO readings VALUES (7), (8), (9)").await;
    let mut after_release = open_transaction(&database, INSERT).await;
    let mut after_expiry = open_transaction(&database, "INSERT INTO readings VALUES (8)").await;
    let mut other_type = open_transaction(&database, "INSERT INTO readings VALUES (9)").await;

    let entries = [exclusive("7"), shared("8"), typed_lock("9", "featureData", "exclusive")];
    job.acquire(&entries).await.expect_ok();
    assert_eq!(get_status(&job.client, "7").await["writing"], false);
    let detail = get_error_detail(&mut refused, "COMMIT").await;
    assert_eq!(collect_field(&detail["blocked"], "featureId"), json!(["7", "8"]));
    assert_eq!(database.query_i64(COUNT_ROWS).await, 0);

    execute_sql(&mut other_type, "COMMIT").await;
    job.release(&[exclusive("7")]).await;
    execute_sql(&mut after_release, "COMMIT").await;
    expire_leases(&database, "feature_lock", "true").await;
    execute_sql(&mut after_expiry, "COMMIT").await;
    assert_eq!(database.query_i64(COUNT_ROWS).await, 3);
    assert_eq!(database.query_i64(COUNT_PENDING_CHECKS).await, 0);
}

#[tokio::test]
async fn commit_fails_if_a_token_is_no_longer_live() {
    let (database, service) = start_with_protected_table().await;
    let (worker, successor) =
        (Job::new_as_admin(&service, "worker"), Job::new_as_admin(&service, "successor"));
    for lost_feature in [None, Some("7"), Some("source")] {
        let locks = worker.acquire(&[exclusive("7"), shared("source")]).await.expect_data();
        let token = &locks[0]["fencingToken"];
        let calculation = format!(
            "SELECT holdfast.guard('7', 'createObservation', {token}); {INSERT};
             SELECT holdfast.require_locks('{{source}}', {token})"
        );
        let mut paused = open_transaction(&database, &calculation).await;
        if let Some(feature) = lost_feature {
            let force_release = format!("/v1/admin/features/{feature}/locks");
            service.admin().delete(&force_release).await.expect_ok();
            successor.acquire_one(exclusive(feature)).await;
        }
        let expected = lost_feature.map_or(Ok(()), |_| sql_error("HF002"));
        assert_eq!(try_sql(&mut paused, "COMMIT").await, expected, "{lost_feature:?}");
        worker.release_all().await;
        successor.release_all().await;
    }

    let token = worker.acquire_one(shared("source")).await;
    let require_locks = format!("SELECT holdfast.require_locks('{{source}}', {token})");
    let mut paused = open_transaction(&database, &require_locks).await;
    expire_leases(&database, "feature_lock", "true").await;
    assert_eq!(try_sql(&mut paused, "COMMIT").await, sql_error("HF002"));
    assert_eq!(database.query_i64(COUNT_ROWS).await, 1);
}

/// Each script is sent as one message. `has_write` is whether its write to feature 7 is still
/// pending afterwards.
#[tokio::test]
async fn check_at_commit_survives_savepoints_constraint_modes_and_resets() {
    let (database, service) = start_with_protected_table().await;
    let job = Job::new_as_admin(&service, "job");
    let (immediate, other_insert) =
        ("SET CONSTRAINTS ALL IMMEDIATE", "INSERT INTO readings VALUES (8)");
    for (script, has_write) in [
        (format!("SAVEPOINT a; {INSERT}; RELEASE a"), true),
        (format!("SAVEPOINT a; {INSERT}; ROLLBACK TO a; {other_insert}"), false),
        (format!("SAVEPOINT a; {other_insert}; ROLLBACK TO a; {INSERT}"), true),
        (format!("{INSERT}; SAVEPOINT a; {other_insert}; ROLLBACK TO a"), true),
        (format!("{INSERT}; {immediate}"), true),
        (format!("{immediate}; {INSERT}; {other_insert}"), true),
        (format!("{INSERT}; {immediate}; {immediate}; SET CONSTRAINTS ALL DEFERRED"), true),
        (format!("{INSERT}; SAVEPOINT a; {immediate}; ROLLBACK TO a"), true),
        (format!("DO $$ BEGIN {INSERT}; {immediate}; {other_insert}; {immediate}; END $$"), true),
        (format!("DO $$ BEGIN {INSERT}; RAISE 'undo'; EXCEPTION WHEN OTHERS THEN END $$"), false),
        (format!("{INSERT}; RESET ALL"), true),
        (format!("{INSERT}; RESET ALL; {other_insert}"), true),
        (format!("{other_insert}; RESET ALL; {INSERT}"), true),
    ] {
        for is_locked in [true, false] {
            let mut writer = open_transaction(&database, &script).await;
            job.acquire_one(exclusive("7")).await;
            if !is_locked {
                job.release_all().await;
            }
            let expected = if has_write && is_locked { sql_error("HF001") } else { Ok(()) };
            assert_eq!(try_sql(&mut writer, "COMMIT").await, expected, "{script}");
            job.release_all().await;
        }
    }
    assert_eq!(database.query_i64(COUNT_PENDING_CHECKS).await, 0);
}

#[tokio::test]
async fn check_at_commit_holds_at_every_isolation_level() {
    let (database, service) = start_with_protected_table().await;
    let job = Job::new_as_admin(&service, "job");
    for (level, sqlstate) in
        [("READ COMMITTED", "HF001"), ("REPEATABLE READ", "40001"), ("SERIALIZABLE", "40001")]
    {
        let begin = format!("SET TRANSACTION ISOLATION LEVEL {level}; {INSERT}");
        let mut refused = open_transaction(&database, &begin).await;
        // Overlapping writers of one feature do not conflict with each other.
        let mut writers = Vec::new();
        for _ in 0..3 {
            writers.push(open_transaction(&database, &begin).await);
        }
        for writer in &mut writers {
            assert_eq!(try_sql(writer, &format!("{INSERT}; COMMIT")).await, Ok(()), "{level}");
        }
        job.acquire_one(shared("7")).await;
        assert_eq!(try_sql(&mut refused, "COMMIT").await, sql_error(sqlstate), "{level}");
        job.release_all().await;
    }
}

#[tokio::test]
async fn deferred_triggers_of_the_application_run_before_the_check_and_are_checked() {
    let (database, service) = start_with_protected_table().await;
    // Each row of `steps` queues the next at commit, and step 0 writes to feature 7.
    let tables = format!(
        "CREATE TABLE steps (remaining integer);
         CREATE FUNCTION run_step() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF NEW.remaining > 0 THEN INSERT INTO steps VALUES (NEW.remaining - 1); ELSE {INSERT}; END IF;
             PERFORM pg_advisory_xact_lock(1);
             RETURN NULL;
         END $$;
         CREATE CONSTRAINT TRIGGER run_step AFTER INSERT ON steps INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION run_step()"
    );
    execute_sql(&mut database.connect().await, &tables).await;
    let job = Job::new_as_admin(&service, "job");
    for remaining in [0, 5] {
        let script =
            format!("INSERT INTO readings VALUES (8); INSERT INTO steps VALUES ({remaining})");
        let mut writer = open_transaction(&database, &script).await;
        let mut blocker = open_transaction(&database, "SELECT pg_advisory_xact_lock(1)").await;
        let (outcome, ()) = tokio::join!(try_sql(&mut writer, "COMMIT"), async {
            wait_until_blocking(&mut blocker).await;
            // The writer is in its own deferred trigger, and holds no stripe yet.
            job.acquire_one(exclusive("8")).await;
            job.release_all().await;
            job.acquire_one(exclusive("7")).await;
            execute_sql(&mut blocker, "COMMIT").await;
        });
        assert_eq!(outcome, sql_error("HF001"), "{remaining}");
        job.release_all().await;
    }
    assert_eq!(database.query_i64(COUNT_ROWS).await, 0);
}

#[tokio::test]
async fn commit_waits_for_an_acquire_that_is_committing() {
    let (database, service) = start_with_protected_table().await;
    let mut writer = open_transaction(&database, INSERT).await;
    let pause_acquire = "CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
            AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
        CREATE TRIGGER wait_for_test AFTER INSERT ON holdfast.feature_lock EXECUTE FUNCTION wait_for_test()";
    database.execute(pause_acquire).await;
    let mut blocker = open_transaction(&database, "SELECT pg_advisory_xact_lock(1)").await;
    let job = Job::new_as_admin(&service, "job");
    let (_, outcome) = tokio::join!(job.acquire_one(shared("7")), async {
        wait_until_blocking(&mut blocker).await;
        let resume_acquire = try_sql(&mut blocker, "SELECT pg_sleep(0.1); COMMIT");
        tokio::join!(try_sql(&mut writer, "COMMIT"), resume_acquire).0
    });
    assert_eq!(outcome, sql_error("HF001"));
}

#[tokio::test]
async fn commit_waits_for_a_refresh_that_is_committing_as_the_lease_ends() {
    let (database, service) = start_with_protected_table().await;
    let job = Job::new_as_admin(&service, "job");
    let set_expiry = |offset| {
        format!("UPDATE holdfast.feature_lock SET expires_at = clock_timestamp() + '{offset}'")
    };
    for (end_of_refresh, other_outcome, holder_outcome) in
        [("COMMIT", sql_error("HF001"), Ok(())), ("ROLLBACK", Ok(()), sql_error("HF002"))]
    {
        let mut other = open_transaction(&database, INSERT).await;
        let token = job.acquire_one(exclusive("7")).await;
        let guard = format!("SELECT holdfast.guard('7', 'createObservation', {token})");
        let mut holder = open_transaction(&database, &guard).await;
        database.execute(&set_expiry("0 s")).await;
        let mut refresh = open_transaction(&database, &set_expiry("1 min")).await;
        let (other, holder, ()) =
            tokio::join!(try_sql(&mut other, "COMMIT"), try_sql(&mut holder, "COMMIT"), async {
                sleep(Duration::from_millis(200)).await;
                execute_sql(&mut refresh, end_of_refresh).await;
            });
        assert_eq!((other, holder), (other_outcome, holder_outcome), "{end_of_refresh}");
        job.release_all().await;
    }
}

#[tokio::test]
async fn snapshot_that_misses_a_refresh_does_not_commit_under_the_lock() {
    let (database, service) = start_with_protected_table().await;
    let job = Job::new_as_admin(&service, "job");
    job.with_body_field("ttlSeconds", 2).acquire_one(shared("7")).await;
    let begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1";
    let mut writer = open_transaction(&database, begin).await;
    job.with_body_field("ttlSeconds", 60).refresh(&[shared("7")]).await.expect_ok();
    let after_old_expiry = format!("SELECT pg_sleep(2); {INSERT}; COMMIT");
    assert_eq!(try_sql(&mut writer, &after_old_expiry).await, sql_error("40001"));
}

#[tokio::test]
async fn write_permit_keeps_a_commit_from_failing() {
    let (database, service) = start_with_protected_table().await;
    let (importer, job) =
        (Job::new_as_admin(&service, "importer"), Job::new_as_admin(&service, "job"));
    importer.acquire_one(permit("7", "createObservation")).await;
    let mut import = open_transaction(&database, INSERT).await;
    assert_eq!(job.expect_conflicts(&[exclusive("7")]).await, ["7: permits"]);
    let waiter = job.enqueue(&[exclusive("7")]).await;
    execute_sql(&mut import, &format!("{INSERT}; COMMIT")).await;
    importer.release_all().await;
    waiter.await.unwrap().expect_ok();
}

#[tokio::test]
async fn prepared_transaction_is_checked_at_prepare_and_delays_only_its_own_stripes() {
    let cluster = Cluster::create();
    cluster.start("-c fsync=off -c max_prepared_transactions=2");
    let url = cluster.url("postgres", "postgres");
    let service = Instance::start(&url).await;
    let mut writer = PgConnection::connect(&url).await.unwrap();
    execute_sql(&mut writer, CREATE_TABLE).await;
    let (job, holder) = (Job::new_as_admin(&service, "job"), Job::new_as_admin(&service, "holder"));

    execute_sql(&mut writer, &format!("BEGIN; {INSERT}")).await;
    job.acquire_one(shared("7")).await;
    assert_eq!(try_sql(&mut writer, "PREPARE TRANSACTION 'a'").await, sql_error("HF001"));
    job.release_all().await;

    let non_blocking = [typed_lock("7", "featureData", "shared")];
    holder.acquire(&non_blocking).await.expect_ok();
    execute_sql(&mut writer, &format!("BEGIN; {INSERT}; PREPARE TRANSACTION 'a'")).await;
    assert_eq!(job.acquire(&[shared("7")]).await.status, 503);
    job.acquire_one(exclusive("8")).await;
    holder.refresh(&non_blocking).await.expect_ok();
    execute_sql(&mut writer, INSERT).await;
    execute_sql(&mut writer, "COMMIT PREPARED 'a'").await;
    job.acquire_one(shared("7")).await;
}

/// With `HOLDFAST_TEST_POOLED`, each of these transactions may run on another server connection.
#[tokio::test]
async fn guard_leaves_no_state_in_the_session() {
    let (database, service) = start_with_protected_table().await;
    let job = Job::new_as_admin(&service, "job");
    // PgBouncer refuses the startup parameter `extra_float_digits`, which sqlx sends by default.
    let options: sqlx::postgres::PgConnectOptions = database.url().parse().unwrap();
    let mut writer = PgConnection::connect_with(&options.extra_float_digits(None)).await.unwrap();
    for _ in 0..5 {
        execute_sql(&mut writer, &format!("BEGIN; {INSERT}")).await;
        let token = job.acquire_one(exclusive("7")).await;
        assert_eq!(try_sql(&mut writer, "COMMIT").await, sql_error("HF001"));
        let as_holder =
            format!("SELECT holdfast.guard('7', 'createObservation', {token}); {INSERT}");
        execute_sql(&mut writer, &as_holder).await;
        assert_eq!(try_sql(&mut writer, INSERT).await, sql_error("HF001"));
        job.release_all().await;
    }
    let advisory_locks = "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database
                          WHERE locktype = 'advisory' AND datname = current_database()";
    assert_eq!(database.query_i64(advisory_locks).await, 0);
}
