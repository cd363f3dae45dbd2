//! Lets applications keep calling the guard while an upgrade replaces it.
//!
//! A call that waits for one of the upgrade's table locks would resume in the old function body,
//! and call routines that no longer exist. So an upgrade has three steps:
//!
//! 1. A short transaction, which locks no table, adds a *gate* to the start of the installed guard
//!    functions. The gate takes a shared advisory lock. It then runs the old body, or calls the
//!    function again if that has been replaced in the meantime.
//! 2. The transactions that were open at that time end. Until then they may run the old body
//!    without the gate, because a session caches function definitions.
//! 3. The upgrade's transaction takes the advisory lock exclusively, before any table lock.
//!
//! Instances never take that lock, so they keep serving while the upgrade waits for it. If step 3
//! never happens, the old release keeps working with the gate.

use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, Executor, PgConnection};

/// The gate's advisory lock: "hf_gate" in ASCII.
const LOCK_KEY: i64 = 0x0068_665f_6761_7465;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const FIRST_WARNING_DELAY: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Lists the id and backend of other sessions' transactions in this database. If `$1` is not null,
/// it lists only those that hold that advisory lock. Autovacuum workers have no `usesysid`.
const SELECT_TRANSACTIONS: &str = "
    SELECT DISTINCT virtualtransaction, pid
    FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
    WHERE datname = pg_catalog.current_database() AND usesysid IS NOT NULL
      AND pid <> pg_catalog.pg_backend_pid()
      AND ($1::bigint IS NULL
           OR locktype = 'advisory' AND ((classid::bigint << 32) | objid::bigint) = $1)";

/// Adds the gate to each guard function that lacks it, and returns whether there was one.
pub(super) async fn install(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let select_statements = sqlx::query_scalar(include_str!("../../../sql/upgrade_gate.sql"));
    let statements: Vec<String> =
        select_statements.bind(LOCK_KEY).fetch_all(&mut *connection).await?;
    for statement in &statements {
        connection.execute(AssertSqlSafe(statement.as_str())).await?;
    }
    Ok(!statements.is_empty())
}

/// Waits up to `timeout` for the guarded transactions to end, and makes new ones wait until the
/// current transaction ends.
pub(super) async fn lock(connection: &mut PgConnection, timeout: Duration) -> sqlx::Result<()> {
    let sql = format!(
        "SET LOCAL lock_timeout = {}; SELECT pg_advisory_xact_lock({LOCK_KEY})",
        timeout.as_millis()
    );
    connection.execute(AssertSqlSafe(sql)).await.map(drop)
}

/// Waits, without blocking anything, until the transactions that are open now have ended.
pub(super) async fn wait_for_open_transactions(connection: &mut PgConnection) -> sqlx::Result<()> {
    wait_for_transactions(connection, None).await
}

/// Like [`wait_for_open_transactions`], for only those that have passed the gate.
pub(super) async fn wait_for_guarded_transactions(
    connection: &mut PgConnection,
) -> sqlx::Result<()> {
    wait_for_transactions(connection, Some(LOCK_KEY)).await
}

async fn wait_for_transactions(
    connection: &mut PgConnection,
    held_lock_key: Option<i64>,
) -> sqlx::Result<()> {
    let build_query = || sqlx::query_as(SELECT_TRANSACTIONS).bind(held_lock_key);
    let mut remaining: Vec<(String, i32)> = build_query().fetch_all(&mut *connection).await?;
    let mut next_warning_at = Instant::now() + FIRST_WARNING_DELAY;
    while !remaining.is_empty() {
        if Instant::now() >= next_warning_at {
            let pids = Vec::from_iter(remaining.iter().map(|(_, pid)| pid));
            tracing::warn!(
                "the upgrade is waiting for the open transactions of the backends {pids:?} to end; \
                 see pg_stat_activity"
            );
            next_warning_at += WARNING_INTERVAL;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        let open = build_query().fetch_all(&mut *connection).await?;
        remaining.retain(|transaction| open.contains(transaction));
    }
    Ok(())
}
