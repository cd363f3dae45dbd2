//! The guard under many concurrent writers and large transactions.

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::commit::{COUNT_ROWS, start_with_protected_table};
use crate::support::*;

#[tokio::test]
async fn acquire_is_not_starved_by_overlapping_commits_and_none_lands_under_it() {
    let (database, service) = start_with_protected_table().await;
    // A slow disk: every commit keeps its stripes for 10 ms after its check.
    let slow_commit =
        "ALTER FUNCTION holdfast.run_pending_checks RENAME TO run_checks_without_delay;
        CREATE FUNCTION holdfast.run_pending_checks(holdfast.pending_check[]) RETURNS text LANGUAGE sql
        RETURN holdfast.run_checks_without_delay($1)::text || pg_sleep(0.01)::text";
    database.execute(slow_commit).await;
    let (job, stop) = (Job::new_as_admin(&service, "job"), CancellationToken::new());
    let count_rows = async || database.query_i64(COUNT_ROWS).await;
    let writers = join_all((0..16).map(async |_| {
        let mut writer = database.connect().await;
        while !stop.is_cancelled() {
            let outcome = try_sql(&mut writer, "INSERT INTO readings VALUES (7)").await;
            if outcome.is_err() {
                assert_eq!(outcome, sql_error("HF001"));
                execute_sql(&mut writer, "SELECT pg_sleep(0.01)").await;
            }
        }
    }));
    let locker = async {
        let _stop_writers = stop.drop_guard_ref();
        let mut row_count = 0;
        for _ in 0..5 {
            wait_until("the writers commit", async || count_rows().await > row_count + 32).await;
            job.acquire_one(typed_lock("7", "featureData", "shared")).await;
            assert_eq!(job.release_all().await, 1);
            job.acquire_one(exclusive("7")).await;
            row_count = count_rows().await;
            database.execute("SELECT pg_sleep(0.05)").await;
            assert_eq!(count_rows().await, row_count);
            job.release_all().await;
        }
    };
    tokio::join!(writers, locker);
}

#[tokio::test]
async fn open_import_holds_no_lock_and_delays_nobody() {
    let (database, service) = start_with_protected_table().await;
    let import = "INSERT INTO readings SELECT n % 30000 FROM generate_series(1, 60000) n";
    let mut open_import = open_transaction(&database, import).await;
    let count_locks = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()
                       AND locktype NOT IN ('relation', 'virtualxid', 'transactionid')";
    let lock_count: i64 =
        sqlx::query_scalar(count_locks).fetch_one(&mut open_import).await.unwrap();
    assert_eq!(lock_count, 0);

    let job = Job::new_as_admin(&service, "job");
    let entries = [exclusive("29999"), exclusive("unrelated")];
    job.acquire(&entries).await.expect_ok();
    job.refresh(&entries).await.expect_ok();
    assert_eq!(job.release(&entries[..1]).await, 4);
    execute_sql(&mut database.connect().await, import).await;
    execute_sql(&mut open_import, "COMMIT").await;
    assert_eq!(database.query_i64(COUNT_ROWS).await, 120_000);
}

#[tokio::test]
async fn waiter_does_not_refuse_a_write_that_no_lock_blocks() {
    let (database, service) = start_with_protected_table().await;
    Job::new_as_admin(&service, "holder")
        .acquire_one(typed_lock("7", "featureData", "shared"))
        .await;
    let _waiter = Job::new_as_admin(&service, "waiter").enqueue(&[exclusive("7")]).await;
    execute_sql(&mut database.connect().await, "INSERT INTO readings VALUES (7)").await;
    assert_eq!(database.query_i64(COUNT_ROWS).await, 1);
}

#[tokio::test]
async fn every_guard_call_of_a_transaction_is_checked_at_commit() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let guard_each_row = "SELECT holdfast.guard((n / 3)::text, (ARRAY['modifyBaseData', 'createObservation'])[n / 3 % 2 + 1])
                          FROM generate_series(0, 2999) n";
    for (feature, lock_type, expected) in [
        ("0", "featureData", sql_error("HF001")),
        ("999", "observationCreation", sql_error("HF001")),
        ("999", "featureData", Ok(())),
    ] {
        let mut writer = open_transaction(&database, guard_each_row).await;
        job.acquire_one(typed_lock(feature, lock_type, "shared")).await;
        assert_eq!(try_sql(&mut writer, "COMMIT").await, expected, "{feature}, {lock_type}");
        job.release_all().await;
    }
}

#[tokio::test]
async fn commits_and_acquires_that_name_features_in_any_order_do_not_deadlock() {
    let (database, service) = start_with_protected_table().await;
    let writers = join_all((0..4).map(async |seed| {
        let (mut writer, mut random) = (database.connect().await, fastrand::Rng::with_seed(seed));
        for _ in 0..25 {
            let statements: Vec<_> = (0..5)
                .map(|_| format!("INSERT INTO readings VALUES ({})", random.u8(..20)))
                .collect();
            execute_sql(&mut writer, &statements.join(";")).await;
        }
    }));
    let lockers = join_all(["first", "second"].map(async |process| {
        let job = Job::new_as_admin(&service, process);
        let entries = build_numbered_entries("", 20, |id| typed_lock(id, "featureData", "shared"));
        for _ in 0..25 {
            job.acquire(&entries).await.expect_ok();
            assert_eq!(job.release(&entries).await, 20);
        }
    }));
    tokio::join!(writers, lockers);
    assert_eq!(database.query_i64(COUNT_ROWS).await, 500);
}
