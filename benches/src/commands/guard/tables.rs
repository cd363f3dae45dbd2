//! The application's two tables, which differ only in that one is protected.

use anyhow::{Result, ensure};
use tokio_postgres::{Client, Statement};

use crate::ids;
use crate::systems::holdfast::{Holdfast, job::LockEntry};

pub const PLAIN_TABLE: &str = "plain";
pub const PROTECTED_TABLE: &str = "protected";

/// The SQLSTATE of a write that a lock blocks.
const BLOCKED_SQLSTATE: &str = "HF001";

/// Creates both tables, and checks that a lock blocks a write to the protected one.
pub async fn create_tables(service: &Holdfast) -> Result<()> {
    let database = service.connect_database().await?;
    for table in [PLAIN_TABLE, PROTECTED_TABLE] {
        let columns = "id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                       feature_id text, value numeric";
        database.batch_execute(&format!("CREATE TABLE {table} ({columns})")).await?;
    }
    let protect = "SELECT holdfast.protect($1::text::regclass, 'feature_id',
                                           on_insert => 'createObservation')";
    database.execute(protect, &[&PROTECTED_TABLE]).await?;

    let (mut job, feature_id) = (service.create_job(), ids::allocate_id());
    let entries = [LockEntry::exclusive_all_types(feature_id)];
    job.acquire_locks(&entries).await?;
    let insert = prepare_row_insert(&database, PROTECTED_TABLE).await?;
    let is_committed =
        check_committed(database.execute(&insert, &[&feature_id.to_string()]).await)?;
    ensure!(!is_committed, "a write to feature {feature_id} committed under an exclusive lock");
    job.release_locks(&entries).await
}

/// Prepares an insert of one row. Its parameter is the feature id.
pub async fn prepare_row_insert(database: &Client, table: &str) -> Result<Statement> {
    Ok(database.prepare(&format!("INSERT INTO {table} (feature_id, value) VALUES ($1, 1)")).await?)
}

/// Returns true if a transaction committed, and false if a lock blocked it. Any other database
/// error is returned.
pub fn check_committed<T>(result: Result<T, tokio_postgres::Error>) -> Result<bool> {
    match result {
        Ok(_) => Ok(true),
        Err(error) if error.code().is_some_and(|state| state.code() == BLOCKED_SQLSTATE) => {
            Ok(false)
        }
        Err(error) => Err(error.into()),
    }
}

/// Checks that `table` has `expected_count` rows, then empties it for the next measurement.
pub async fn verify_and_truncate(
    database: &Client,
    table: &str,
    expected_count: usize,
) -> Result<()> {
    let row = database.query_one(&format!("SELECT count(*) FROM {table}"), &[]).await?;
    let row_count = usize::try_from(row.try_get::<_, i64>(0)?)?;
    ensure!(
        row_count == expected_count,
        "table {table} has {row_count} rows, but {expected_count} were committed"
    );
    Ok(database.batch_execute(&format!("TRUNCATE {table}")).await?)
}

/// Returns unused feature ids as text, which is the type of the tables' `feature_id` column.
pub fn allocate_text_ids(count: usize) -> Vec<String> {
    ids::allocate_ids(count).iter().map(u64::to_string).collect()
}
