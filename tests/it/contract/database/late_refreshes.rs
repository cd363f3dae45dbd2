//! A refresh can start before a lease expires and commit after that time. No read or release in
//! between may treat the lock as expired.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

/// Runs `expire_sql`, then sends `reads` while `refresh_sql` is uncommitted. Each read is a path,
/// and text that its response has only if the lock is live.
async fn assert_live_during_refresh(
    (database, service): &(TestDatabase, Instance),
    [expire_sql, refresh_sql]: [String; 2],
    reads: &[(&str, &str)],
) {
    let admin = service.admin();
    database.execute(&expire_sql).await;
    let mut refresh = open_transaction(database, &refresh_sql).await;
    let read_requests = reads.iter().map(async |(path, expected_text)| {
        let mut reply = admin.get(path).await;
        while reply.status == 503 {
            reply = admin.get(path).await;
        }
        assert!(reply.text.contains(expected_text), "{path} returned {}", reply.text);
    });
    tokio::join!(join_all(read_requests), async {
        sleep(Duration::from_millis(300)).await;
        execute_sql(&mut refresh, "COMMIT").await;
    });
}

/// Builds SQL that sets `column` to the present time plus `interval`, in every row of `table`.
fn build_set_expiry_sql(table: &str, column: &str, interval: &str) -> String {
    format!("UPDATE holdfast.{table} SET {column} = holdfast.read_clock() + '{interval}'")
}

#[tokio::test]
async fn curation_reads_show_a_lock_and_its_holds_while_a_late_refresh_commits() {
    let fixture = start_service().await;
    let admin = fixture.1.admin();
    admin.acquire(1, "runId=run").await.expect_ok();
    admin.acquire(1, "").await.expect_ok();
    let (lock_path, list_path) = (build_lock_path(1), format!("{CURATION_LOCKS}/active?limit=5"));
    for (column, expected_text) in
        [("run_expires_at", r#""runId":"run""#), ("person_expires_at", r#""inPerson":true"#)]
    {
        let statements = ["0 s", "1 min"]
            .map(|interval| build_set_expiry_sql("curation_lock", column, interval));
        assert_live_during_refresh(
            &fixture,
            statements,
            &[(&lock_path, expected_text), (&list_path, expected_text), ("/v1/runs", "admin")],
        )
        .await;
    }
}

#[tokio::test]
async fn release_and_force_release_end_a_lock_while_a_late_refresh_commits() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    for path in [build_lock_path(1), "/v1/admin/datasets/1/curation/lock".into()] {
        admin.acquire(1, "").await.expect_ok();
        database.execute(&build_set_expiry_sql("curation_lock", "person_expires_at", "0 s")).await;
        let refresh_sql = build_set_expiry_sql("curation_lock", "person_expires_at", "1 min");
        let mut refresh = open_transaction(&database, &refresh_sql).await;
        let (reply, ()) = tokio::join!(admin.delete(&path), async {
            sleep(Duration::from_millis(300)).await;
            execute_sql(&mut refresh, "COMMIT").await;
        });
        assert_eq!(reply.expect_ok()["released"], true, "{path}");
        assert_eq!(admin.get_lock(1).await, build_unlocked_dataset(1));
    }
}

#[tokio::test]
async fn feature_reads_show_a_lock_while_a_late_refresh_commits() {
    let fixture = start_service().await;
    Job::new_as_admin(&fixture.1, "job").acquire_one(shared("well")).await;
    let reads = [
        ("/v1/features/well/locks", r#""locked":true"#),
        ("/v1/features/well/operations", r#""allowed":false"#),
        ("/v1/admin/feature-locks?limit=5", "well"),
        ("/v1/admin/feature-processes?limit=5", "job"),
    ];
    let statements = ["0 s", "1 min"]
        .map(|interval| build_set_expiry_sql("feature_lock", "expires_at", interval));
    assert_live_during_refresh(&fixture, statements, &reads).await;
}

#[tokio::test]
async fn repeated_acquire_locks_its_rows_before_it_reads_the_clock() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    job.acquire_one(shared("well")).await;
    // The trigger fires after the acquire has read the clock, and before it refreshes the rows.
    let trigger_sql =
        "CREATE FUNCTION assert_rows_locked() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                     ASSERT NOT EXISTS (SELECT FROM holdfast.feature_lock WHERE xmax = '0');
                     RETURN NULL;
                 END $$;
                 CREATE TRIGGER assert_rows_locked BEFORE INSERT ON holdfast.feature_lock
                 EXECUTE FUNCTION assert_rows_locked()";
    database
        .execute(&format!(
            "{trigger_sql}; {}",
            build_set_expiry_sql("feature_lock", "expires_at", "3 s")
        ))
        .await;
    job.acquire_one(shared("well")).await;
}

#[tokio::test]
async fn expired_lock_without_a_concurrent_writer_is_read_without_a_retry() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "").await.expect_ok();
    let _unrelated_transaction = open_transaction(&database, "SELECT pg_current_xact_id()").await;
    database.execute(&build_set_expiry_sql("curation_lock", "person_expires_at", "0 s")).await;
    // A refused refresh leaves its transaction id in the row's `xmax`.
    admin.refresh(1, "").await.expect_status(409);
    assert_eq!(admin.post_bulk("/query", [1]).await.expect_data(), json!({}));
    assert_eq!(sum_metric(&service, "database_errors_total", &[("kind", "busy")]).await, 0.0);
}
