//! Replaces the triggers that an earlier release's `holdfast.protect` created.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::{begin_transaction, flush_rollback, is_lock_conflict};

const MAX_ATTEMPTS: u32 = 4;
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

const SELECT_OUTDATED_TABLES: &str = "
    SELECT table_name::text AS name, pg_has_role(relowner, 'USAGE') AS is_owned,
           format('SELECT holdfast.protect(%s);', concat_ws(
               ', ', quote_literal(table_name), quote_literal(id_column),
               'on_insert => ' || quote_literal(on_insert),
               'on_update => ' || quote_literal(on_update),
               'on_delete => ' || quote_literal(on_delete)
           )) AS protect_statement
    FROM holdfast.list_outdated_tables() JOIN pg_class ON oid = table_name ORDER BY 1";

#[derive(PartialEq)]
struct OutdatedTable {
    /// Quoted, and qualified with its schema.
    name: String,
    /// Whether holdfast's role has the rights of the table's owner.
    is_owned: bool,
    protect_statement: String,
}

/// Protects each outdated table again. A table on which that fails keeps its old triggers, which
/// still work, and gets a warning with the statement to run.
pub(super) async fn update_triggers(connection: &mut PgConnection) -> anyhow::Result<()> {
    let mut transaction = begin_transaction(connection).await?;
    let tables = list_outdated_tables(&mut transaction).await?;
    transaction.commit().await?;
    for table in tables {
        let OutdatedTable { name, protect_statement, .. } = &table;
        match protect_with_retry(connection, &table).await {
            Ok(()) => tracing::info!("replaced the triggers of the protected table {name}"),
            Err(reason) => tracing::warn!(
                "the protected table {name} keeps the triggers of an earlier release ({reason}); \
                 as its owner, run: {protect_statement}"
            ),
        }
    }
    Ok(())
}

async fn list_outdated_tables(connection: &mut PgConnection) -> sqlx::Result<Vec<OutdatedTable>> {
    let rows = sqlx::query_as(SELECT_OUTDATED_TABLES).fetch_all(connection).await?;
    let build_table =
        |(name, is_owned, protect_statement)| OutdatedTable { name, is_owned, protect_statement };
    Ok(rows.into_iter().map(build_table).collect())
}

async fn protect_with_retry(
    connection: &mut PgConnection,
    table: &OutdatedTable,
) -> anyhow::Result<()> {
    anyhow::ensure!(table.is_owned, "holdfast's role does not own it");
    for _ in 0..MAX_ATTEMPTS {
        let Err(error) = try_protect(connection, table).await else { return Ok(()) };
        flush_rollback(connection).await?;
        let is_statement_timeout = error
            .downcast_ref()
            .and_then(sqlx::Error::as_database_error)
            .is_some_and(|error| error.code().as_deref() == Some("57014"));
        anyhow::ensure!(is_statement_timeout || is_lock_conflict(&error), error);
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
    anyhow::bail!("other transactions kept it locked during {MAX_ATTEMPTS} attempts")
}

async fn try_protect(connection: &mut PgConnection, table: &OutdatedTable) -> anyhow::Result<()> {
    let mut transaction = begin_transaction(connection).await?;
    // `statement_timeout` limits the total wait for all partitions. It is below PostgreSQL's default
    // `deadlock_timeout`, so that a deadlock with a writer aborts this transaction, not the writer's.
    transaction.execute("SET LOCAL statement_timeout = '500ms'").await?;
    transaction.execute(AssertSqlSafe(format!("LOCK {}", table.name))).await?;
    transaction
        .execute("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '200ms'")
        .await?;
    // Another instance, or the application with other arguments, may have protected it meanwhile.
    if list_outdated_tables(&mut transaction).await?.contains(table) {
        transaction.execute(AssertSqlSafe(table.protect_statement.as_str())).await?;
    }
    Ok(transaction.commit().await?)
}
