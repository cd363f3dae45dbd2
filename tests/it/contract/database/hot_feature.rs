//! With many processes on one feature, the rows read must grow linearly with their number.

use sqlx::AssertSqlSafe;

use crate::support::*;

const PROCESS_COUNT: i64 = 1000;

#[tokio::test]
async fn finding_unblocked_waiters_reads_a_linear_number_of_rows() {
    let (database, _service) = start_service().await;
    // Half of the holders have shared locks and half have permits, with no conflict between them.
    // As many waiters request the same, except for one exclusive request in the middle of the
    // queue.
    let insert_rows_sql = format!(
        "CREATE VIEW processes AS
             SELECT n, n = {PROCESS_COUNT} / 2 AS exclusive, type, holdfast.get_permit_blocking_types(type) AS blocked_by
             FROM generate_series(1, {PROCESS_COUNT}) n,
                  coalesce((ARRAY['observationModification', 'createObservation'])[n % 2 + 1]) type;
         INSERT INTO holdfast.feature_lock
             (expires_at, fencing_token, exclusive, feature_id, holder, type, token_name, process, blocked_by)
             SELECT now() + '1 hour', 1, false, 'well', int4send(-n), type, 'admin', -n, blocked_by FROM processes;
         INSERT INTO holdfast.feature_waiter SELECT n, now() + '1 hour', '{{well}}' FROM processes;
         INSERT INTO holdfast.feature_queue
             SELECT 'well', n, int4send(n), exclusive, type, blocked_by FROM processes"
    );
    database.execute(&insert_rows_sql).await;

    let mut superuser = database.connect_as("postgres").await;
    execute_sql(&mut superuser, "BEGIN").await;
    let mut query_i64 = async |sql: &str| -> i64 {
        sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut superuser).await.unwrap()
    };
    let count_unblocked_sql = "SELECT cardinality(holdfast.find_unblocked_waiters(
            (SELECT max(version) FROM holdfast.migration), array_agg(n::bigint), array_agg('well'::text),
            array_agg(type), array_agg(exclusive), array_agg(int4send(n)), array_agg('admin'::text),
            array_agg(n::text)
        ))::bigint FROM processes";
    // The unblocked waiters are all permits, and the shared locks ahead of the exclusive request.
    assert_eq!(query_i64(count_unblocked_sql).await, PROCESS_COUNT / 2 + PROCESS_COUNT / 4 - 1);
    let rows_read_sql =
        "SELECT sum(seq_tup_read + idx_tup_fetch)::bigint FROM pg_stat_xact_user_tables";
    let rows_read = query_i64(rows_read_sql).await;
    assert!((PROCESS_COUNT..20 * PROCESS_COUNT).contains(&rows_read), "{rows_read} rows were read");
}
