//! Direct database access: calls to the guard, and statements that set up states and races.

use sqlx::{AssertSqlSafe, PgConnection};

use super::{TestDatabase, wait_until};

/// The outcome of a statement. `Err` holds the SQLSTATE.
pub type SqlOutcome = Result<(), String>;

pub fn sql_error(sqlstate: &str) -> SqlOutcome {
    Err(sqlstate.into())
}

fn to_sql_outcome<T>(result: sqlx::Result<T>) -> SqlOutcome {
    result.map(drop).map_err(|error| error.as_database_error().unwrap().code().unwrap().into())
}

pub async fn try_sql(connection: &mut PgConnection, sql: &str) -> SqlOutcome {
    to_sql_outcome(sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await)
}

pub async fn execute_sql(connection: &mut PgConnection, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await.unwrap();
}

pub async fn call_guard(
    connection: &mut PgConnection,
    feature: &str,
    operation: &str,
    token: Option<i64>,
) -> SqlOutcome {
    let query = sqlx::query("SELECT holdfast.guard($1, $2, $3)");
    to_sql_outcome(query.bind(feature).bind(operation).bind(token).execute(connection).await)
}

/// Expires the leases in `table` that match `condition`. Their rows remain, as after a real expiry.
pub async fn expire_leases(database: &TestDatabase, table: &str, condition: &str) {
    let past = "date_trunc('second', now()) - interval '1 hour'";
    let columns = match table {
        "curation_lock" => ["person_expires_at", "run_expires_at"].as_slice(),
        _ => &["expires_at"],
    };
    let build_assignment =
        |column| format!("{column} = CASE WHEN {column} IS NOT NULL THEN {past} END");
    let assignments = Vec::from_iter(columns.iter().map(build_assignment)).join(", ");
    let sql = format!("UPDATE holdfast.{table} SET {assignments} WHERE {condition}");
    database.execute(&sql).await;
}

/// Moves the acquire and the last activity of every `hold`, "person" or "run", one hour earlier.
pub async fn backdate_holds(database: &TestDatabase, hold: &str) {
    let sql = format!(
        "UPDATE holdfast.curation_lock SET {hold}_locked_at = {hold}_locked_at - interval '1 hour',
             {hold}_last_active_at = {hold}_last_active_at - interval '1 hour'"
    );
    database.execute(&sql).await;
}

/// Builds SQL that inserts a long-expired curation lock for each id below `count` that has no row.
pub fn build_expired_datasets_sql(count: u64) -> String {
    format!(
        "INSERT INTO holdfast.curation_lock
             (dataset_id, person_locked_at, person_last_active_at, person_expires_at, locked_by)
         SELECT id, past, past, past, 'admin' FROM generate_series(0, {count} - 1) id,
             CAST('2000-01-01' AS timestamptz) past
         ON CONFLICT DO NOTHING"
    )
}

/// Builds SQL for a trigger that sleeps for `seconds` at `event`, such as `BEFORE INSERT ON table`.
pub fn build_pause_trigger_sql(event: &str, seconds: f64) -> String {
    format!(
        "CREATE FUNCTION pause_statement() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_sleep({seconds}); RETURN NULL; END';
         CREATE TRIGGER pause_statement {event} EXECUTE FUNCTION pause_statement()"
    )
}

/// Pauses each feature acquire between its conflict check and its insert. Without the pause, a race
/// in that window is too rare for a short test to hit.
pub async fn slow_down_grants(database: &TestDatabase) {
    database
        .execute(&build_pause_trigger_sql("BEFORE INSERT ON holdfast.feature_lock", 0.005))
        .await;
}

/// Makes the query for each page of live curation locks take 0.3 s, as it can on a large table.
pub async fn slow_down_lists(database: &TestDatabase) {
    let sql = "ALTER FUNCTION holdfast.apply_settings RENAME TO apply_settings_without_delay;
               CREATE FUNCTION holdfast.apply_settings(wait_ms integer) RETURNS text LANGUAGE sql
               RETURN holdfast.apply_settings_without_delay(wait_ms)
                   || pg_sleep(CASE WHEN current_query() ~ 'active_datasets' THEN 0.3 ELSE 0 END)::text";
    database.execute(sql).await;
}

/// Begins a transaction and runs `sql` in it. It keeps its locks until it ends or is dropped.
pub async fn open_transaction(database: &TestDatabase, sql: &str) -> PgConnection {
    let mut connection = database.connect().await;
    execute_sql(&mut connection, &format!("BEGIN; {sql}")).await;
    connection
}

pub fn build_dataset_row_lock_sql(id: i64) -> String {
    format!("SELECT FROM holdfast.curation_lock WHERE dataset_id = {id} FOR UPDATE")
}

pub fn build_stripe_lock_sql(id: &str) -> String {
    format!("SELECT FROM holdfast.feature_stripe WHERE id = holdfast.get_stripe('{id}') FOR UPDATE")
}

/// Waits until a statement on another connection is blocked by a lock of `holder`.
pub async fn wait_until_blocking(holder: &mut PgConnection) {
    let sql = "SELECT EXISTS (SELECT FROM pg_locks
               WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))";
    let is_blocking = async || sqlx::query_scalar(sql).fetch_one(&mut *holder).await.unwrap();
    wait_until("a statement is blocked by the open transaction", is_blocking).await;
}

/// Returns the database's time, in Unix milliseconds.
pub async fn get_database_millis(database: &TestDatabase) -> i64 {
    database.query_i64("SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint").await
}

/// Returns the SQL code blocks of a manual page. It panics unless there are exactly `COUNT`, so that a
/// new example cannot go untested.
pub fn extract_sql_examples<const COUNT: usize>(page: &str) -> [&str; COUNT] {
    let examples = page.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    Vec::from_iter(examples).try_into().expect("the page has another number of SQL examples")
}
