//! Statements keep using indexes as tables grow, and expired rows are deleted.

use nix::sys::signal::Signal;
use serde_json::json;
use sqlx::PgConnection;

use crate::support::*;

const TABLES: [&str; 4] = ["curation_lock", "feature_lock", "feature_queue", "feature_reader"];
const ROW_COUNT: i64 = 40_000;

/// Builds SQL that inserts a row in each of [`TABLES`] for each number in `series_bounds`. The keys
/// sort before and after those that the requests use, so no sequential scan can stop early.
fn build_insert_rows_sql(series_bounds: &str) -> String {
    format!(
        "CREATE TEMP VIEW filler AS SELECT n, substr('az', n % 2 + 1, 1) || n AS name,
             now() + '1 hour' AS later FROM generate_series({series_bounds}) n;
         INSERT INTO holdfast.curation_lock
             (dataset_id, run_locked_at, run_last_active_at, run_expires_at, locked_by, run_id)
             SELECT n * 2, now(), now(), later, name, name FROM filler;
         INSERT INTO holdfast.feature_lock
             SELECT later, 0, false, name, name::bytea, 'featureData', 'admin', name FROM filler;
         INSERT INTO holdfast.feature_queue SELECT name, -n, name::bytea, false FROM filler;
         INSERT INTO holdfast.feature_reader SELECT 'reader', name FROM filler"
    )
}

/// Runs every statement that should read rows only by index lookups.
async fn run_lookup_statements(client: &Client, application: &mut PgConnection) {
    let id = ROW_COUNT + 1;
    client.acquire(id, "onBehalfOf=bob").await.expect_ok();
    client.acquire(id, "").await.expect_status(409);
    client.post_bulk("?steal=true&runId=run", [id, id + 2]).await.expect_ok();
    client.post_bulk("/refresh", [id, id + 4]).await.expect_ok();
    client.get_lock(id).await;
    client.get(&format!("{CURATION_LOCKS}/active?limit=2&after={id}")).await.expect_ok();
    client.get("/v1/runs?limit=2").await.expect_ok();
    assert_eq!(client.post_empty("/v1/runs/run/release").await.expect_data(), json!([id, id + 2]));

    let (job, other) = (Job::new(client, "job"), Job::new(client, "other"));
    let token = job.acquire_one(exclusive("mine")).await;
    job.refresh(&[shared("mine")]).await.expect_ok();
    other.expect_conflicts(&[shared("mine")]).await;
    call_guard(application, "mine", "deleteFeature", Some(token)).await.unwrap();
    let rights = json!({"reader": "reader", "featureIds": ["mine"]});
    client.post("/v1/admin/feature-readers/grant", rights.clone()).await.expect_status(204);
    client.get("/v1/features/mine/operations?onBehalfOf=reader").await.expect_ok();
    client.post("/v1/admin/feature-readers/revoke", rights).await.expect_status(204);
    client.get("/v1/admin/feature-locks?limit=2&after=mine").await.expect_ok();
    let waiter = other.enqueue(&[shared("mine")]).await;
    job.release(&[shared("mine")]).await;
    waiter.await.unwrap().expect_ok();
    other.release_all().await;
    job.acquire_one(permit("mine", "createObservation")).await;
    other.expect_conflicts(&[shared("mine")]).await;
    call_guard(application, "mine", "createObservation", None).await.unwrap();
    client.delete("/v1/admin/features/mine/locks").await.expect_ok();
}

/// Lets PostgreSQL cache its plans while each table has `initial_row_count` rows, fills the tables,
/// and asserts that those plans then read few rows.
async fn assert_lookups_after_growth(initial_row_count: i64) {
    let (database, mut service) = start_service().await;
    database.execute(&build_insert_rows_sql(&format!("1, {initial_row_count}"))).await;
    for table in TABLES.map(|table| format!("holdfast.{table}")) {
        let freeze_statistics_sql =
            format!("ALTER TABLE {table} SET (autovacuum_enabled = off); ANALYZE {table}");
        database.execute(&freeze_statistics_sql).await;
    }
    let (admin, mut application) = (service.admin(), database.connect().await);
    // PostgreSQL may cache a generic plan from a statement's sixth execution.
    for _ in 0..6 {
        run_lookup_statements(&admin, &mut application).await;
    }
    database.execute(&build_insert_rows_sql(&format!("2, {ROW_COUNT}"))).await;
    run_lookup_statements(&admin, &mut application).await;

    // A backend flushes its statistics when it exits. PgBouncer would keep the backends of a
    // stopped instance open, so they are terminated.
    service.stop(Signal::SIGKILL).await;
    let terminate_backends_sql = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                        WHERE usename = current_database()";
    wait_until("the backends have exited", async || {
        database.query_i64(terminate_backends_sql).await == 0
    })
    .await;
    for table in TABLES {
        let rows_read_sql = format!(
            "SELECT (seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i
                                     WHERE i.relid = t.relid))::bigint
             FROM pg_stat_user_tables t WHERE relname = '{table}'"
        );
        wait_until("the statistics are flushed", async || {
            database.query_i64(&rows_read_sql).await > 0
        })
        .await;
        let rows_read = database.query_i64(&rows_read_sql).await;
        assert!(rows_read < ROW_COUNT / 4, "{rows_read} rows of {table} were read");
    }
}

#[tokio::test]
async fn plans_cached_on_empty_tables_use_indexes_on_large_tables() {
    assert_lookups_after_growth(0).await;
}

#[tokio::test]
async fn plans_cached_on_one_row_tables_use_indexes_on_large_tables() {
    assert_lookups_after_growth(1).await;
}

/// Simulates processes that lock features which are never used again, and then crash.
async fn assert_crashes_leave_few_rows(name_length: usize) {
    const ROWS_PER_CRASH: i64 = 4 * 16;
    let (database, service) = start_service().await;
    let (admin, mut random) = (service.admin(), fastrand::Rng::with_seed(1));
    let mut generate_name = || String::from_iter((0..name_length).map(|_| random.alphanumeric()));
    let live_job = Job::new(&admin, "live");
    live_job.acquire_one(shared("well")).await;

    let mut owner = database.connect().await;
    let expire_leases_sql = "UPDATE holdfast.feature_lock SET expires_at = '2000-01-01'
                       WHERE process <> 'live' AND expires_at > now()";
    // This compacts the table, as vacuum does over time by letting space be reused. VACUUM FULL
    // would keep dead rows while another test has a transaction open.
    let compact_table_sql = "CREATE TEMP TABLE kept ON COMMIT DROP AS TABLE holdfast.feature_lock;
                TRUNCATE holdfast.feature_lock; INSERT INTO holdfast.feature_lock TABLE kept";
    for _ in 0..60 {
        Job::new(&admin, &generate_name())
            .acquire(&build_numbered_entries(&generate_name(), 16, shared))
            .await
            .expect_ok();
        execute_sql(&mut owner, expire_leases_sql).await;
        execute_sql(&mut owner, compact_table_sql).await;
    }
    let row_count = database.query_i64("SELECT count(*) FROM holdfast.feature_lock").await;
    assert!(
        row_count < 20 * ROWS_PER_CRASH,
        "{row_count} of {} rows are left",
        60 * ROWS_PER_CRASH
    );
    assert_eq!(live_job.release_all().await, 4);
}

#[tokio::test]
async fn grants_delete_the_expired_rows_of_crashed_processes() {
    assert_crashes_leave_few_rows(12).await;
}

#[tokio::test]
async fn grants_delete_the_expired_rows_of_crashed_processes_with_long_names() {
    assert_crashes_leave_few_rows(200).await;
}

#[tokio::test]
async fn acquires_delete_expired_curation_rows() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("", 0..2000).await.expect_ok();
    expire_leases(&database, "curation_lock", "dataset_id > 0").await;
    let count_expired_rows = async || {
        database
            .query_i64(
                "SELECT count(*) FROM holdfast.curation_lock WHERE person_expires_at < now()",
            )
            .await
    };
    for id in 10_000..10_800 {
        admin.acquire(id, "").await.expect_ok();
    }
    assert!(
        count_expired_rows().await < 1000,
        "{} expired rows remain",
        count_expired_rows().await
    );
    assert_eq!(
        as_array(&admin.get(&format!("{CURATION_LOCKS}/active")).await.expect_data()).len(),
        801
    );
}

#[tokio::test]
async fn lists_and_snapshots_find_live_locks_behind_many_expired_rows() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let live_ids = [5, 52_000, 52_001, 119_999];
    admin.post_bulk("", live_ids).await.expect_ok();
    database.execute(&build_expired_datasets_sql(140_000)).await;

    for query in ["", "kind=person", "lockedBy=admin"] {
        let unpaged_list =
            admin.get(&format!("{CURATION_LOCKS}/active?{query}")).await.expect_data();
        assert_eq!(collect_field(&unpaged_list, "datasetId"), json!(live_ids));
        let pages =
            fetch_all_pages(&admin, &format!("{CURATION_LOCKS}/active?limit=3&{query}")).await;
        assert_eq!(
            Vec::from_iter(pages.iter().map(|page| collect_field(page, "datasetId"))),
            [json!(live_ids[..3]), json!(live_ids[3..])]
        );
    }
    let mut watch = Watch::open(&admin, json!({})).await;
    assert_eq!(watch.snapshot, admin.post_bulk("/query", live_ids).await.expect_data());
    database.execute("DELETE FROM holdfast.curation_lock WHERE dataset_id = 119999").await;
    assert_eq!(watch.next_change().await, Some(json!({"119999": build_unlocked_dataset(119_999)})));
}
