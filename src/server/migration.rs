//! Installs or upgrades the schema without running the service.

use anyhow::{Context, ensure};

use super::{LogFormat, Storage, StorageSettings, logging, signals};
use crate::db::{Database, Priority, decode_column};

/// Succeeds only if the schema is current afterwards.
pub async fn migrate_database(settings: &StorageSettings) -> anyhow::Result<()> {
    let _log_flush_guard = logging::start_logging(LogFormat::Text)?;
    let shutdown = signals::listen_for_shutdown()?;
    let opened = shutdown.run_until_cancelled(Storage::open_for_migration(settings)).await;
    let storage = opened.context("the migration was interrupted by a signal")??;
    let result = require_current_schema(&storage.database).await;
    storage.close().await;
    result
}

/// Opening a read-only database skips the migration without an error, so that a service can start
/// during a failover.
async fn require_current_schema(database: &Database) -> anyhow::Result<()> {
    let query = sqlx::query("SELECT pg_catalog.current_setting('transaction_read_only')::boolean");
    let is_read_only: bool = decode_column(&database.read(query, 1, Priority::Low).await?, 0)?;
    ensure!(
        !is_read_only,
        "cannot migrate a standby or read-only database; set DATABASE_URL to a writable primary"
    );
    // The database may have become writable after it was opened. Every read checks the version.
    database.read_clock(Priority::Low).await.context("cannot verify the schema version")?;
    Ok(())
}
