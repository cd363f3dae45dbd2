//! Installs and upgrades the schema: first the migrations, then the routines in `sql/`.

mod gate;
mod protected_tables;
mod routines;
mod server_checks;

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, bail, ensure};
use sqlx::{Connection, Executor, PgConnection, PgTransaction, migrate::Migrator};

use super::Error;

/// The advisory lock that lets one instance at a time change the schema: "holdfast" in ASCII.
const MIGRATION_LOCK_KEY: i64 = 0x686f_6c64_6661_7374;
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How long guarded writes queue behind an upgrade that waits for earlier ones. The timeout doubles
/// with each attempt, so that the upgrade also gets past long transactions that always overlap.
const MIN_GATE_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_GATE_TIMEOUT: Duration = Duration::from_secs(8);
/// Running instances queue behind each table lock that an upgrade waits for, so the wait is short.
const SET_TABLE_LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '500ms'";

/// The version of the newest migration. It also versions the routines, which change only together
/// with a new migration.
pub(super) static VERSION: LazyLock<i64> =
    LazyLock::new(|| build_migrator().iter().map(|migration| migration.version).max().unwrap_or(0));

#[derive(Clone, Copy, PartialEq)]
pub enum Upgrade {
    Allowed,
    /// The schema is installed if the database has none, and is otherwise left unchanged.
    Refused,
}

fn build_migrator() -> Migrator {
    let mut migrator = sqlx::migrate!();
    // sqlx's own advisory lock belongs to the session, which a transaction pooler does not keep.
    migrator.set_locking(false);
    migrator.dangerous_set_table_name("holdfast.migration");
    migrator
}

/// Checks the server, and brings the schema and the triggers of protected tables up to date.
pub async fn prepare(connection: &mut PgConnection, upgrade: Upgrade) -> anyhow::Result<()> {
    let server_version = server_checks::require_supported_server(connection).await?;
    if upgrade == Upgrade::Allowed {
        server_checks::warn_about_merge_bug(server_version);
    }
    if server_checks::is_read_only(connection).await? {
        tracing::warn!("the database is a standby or read-only, so it was not migrated");
        return Ok(());
    }
    migrate(connection, upgrade).await?;
    if upgrade == Upgrade::Allowed {
        protected_tables::update_triggers(connection).await?;
    }
    Ok(())
}

enum Progress {
    Complete,
    /// The gate is committed, and the transactions that are open now must end before the upgrade.
    GateInstalled,
}

/// Retries for as long as other transactions keep the gate or holdfast's tables locked.
async fn migrate(connection: &mut PgConnection, upgrade: Upgrade) -> anyhow::Result<()> {
    let mut gate_timeout = None;
    loop {
        match try_migrate(connection, upgrade, gate_timeout).await {
            Ok(Progress::Complete) => return Ok(()),
            Ok(Progress::GateInstalled) => {
                gate::wait_for_open_transactions(connection).await?;
                gate_timeout = Some(MIN_GATE_TIMEOUT);
            }
            Err(error) => {
                ensure!(is_lock_conflict(&error), error);
                flush_rollback(connection).await?;
                tracing::warn!(
                    "the upgrade is waiting for guarded transactions, and other transactions on \
                     holdfast's tables, to end"
                );
                tokio::time::sleep(RETRY_INTERVAL).await;
                // Otherwise every attempt during one long import would stall all other writers.
                gate::wait_for_guarded_transactions(connection).await?;
                gate_timeout = gate_timeout.map(|timeout| MAX_GATE_TIMEOUT.min(timeout * 2));
            }
        }
    }
}

/// Runs one transaction. `gate_timeout` is `None` until the transactions that may have missed the
/// gate have ended.
async fn try_migrate(
    connection: &mut PgConnection,
    upgrade: Upgrade,
    gate_timeout: Option<Duration>,
) -> anyhow::Result<Progress> {
    let mut transaction = begin_transaction(connection).await?;
    transaction
        .execute(sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK_KEY))
        .await?;
    transaction.execute(SET_TABLE_LOCK_TIMEOUT).await?;

    let (installed_version, required_version) =
        (get_installed_version(&mut transaction).await?, *VERSION);
    let is_current = match installed_version {
        None => {
            server_checks::reject_all_tables_publication(&mut transaction).await?;
            create_schema(&mut transaction).await?;
            false
        }
        Some(newer) if newer > required_version => bail!(
            "schema version mismatch: database has {newer}, this holdfast requires \
             {required_version}; run the newer release"
        ),
        Some(older) if older < required_version && upgrade == Upgrade::Refused => bail!(
            "schema version mismatch: database has {older}, this holdfast requires \
             {required_version}; run `holdfast migrate` or `holdfast serve` to upgrade it, or use \
             the running release"
        ),
        Some(_) if upgrade == Upgrade::Refused => return Ok(Progress::Complete),
        Some(version) => {
            version == required_version && routines::is_intact(&mut transaction).await?
        }
    };
    if installed_version.is_some() && !is_current {
        // Every attempt checks for the gate, since an old instance may remove it when it starts.
        let is_gate_new = gate::install(&mut transaction).await?;
        let Some(gate_timeout) = gate_timeout.filter(|_| !is_gate_new) else {
            transaction.commit().await?;
            return Ok(Progress::GateInstalled);
        };
        gate::lock(&mut transaction, gate_timeout).await?;
        transaction.execute(SET_TABLE_LOCK_TIMEOUT).await?;
        // Every statement of an instance reads this table first.
        transaction.execute("LOCK holdfast.migration").await?;
        server_checks::warn_about_all_tables_publication(&mut transaction).await?;
    }
    build_migrator().run(&mut *transaction).await.context("cannot migrate the database")?;
    if !is_current {
        routines::install(&mut transaction).await?;
    }
    transaction.commit().await?;
    Ok(Progress::Complete)
}

/// Begins a transaction that does not depend on the role's or the database's settings.
async fn begin_transaction(connection: &mut PgConnection) -> sqlx::Result<PgTransaction<'_>> {
    // A local commit lets an instance start while the synchronous standby is down. The first lock
    // write waits for the standby, and so for this commit too.
    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = pg_catalog, pg_temp;
        SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
        SET LOCAL synchronous_commit = local";
    connection.begin_with(begin).await
}

/// Sends the rollback of a dropped transaction, which unblocks the statements behind its locks.
async fn flush_rollback(connection: &mut PgConnection) -> sqlx::Result<()> {
    connection.ping().await
}

fn is_lock_conflict(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref());
    causes.any(|cause| Error::from_statement_error(cause) == Error::Busy)
}

async fn get_installed_version(connection: &mut PgConnection) -> sqlx::Result<Option<i64>> {
    let has_table = sqlx::query_scalar("SELECT to_regclass('holdfast.migration') IS NOT NULL");
    let true = has_table.fetch_one(&mut *connection).await? else { return Ok(None) };
    sqlx::query_scalar("SELECT max(version) FROM holdfast.migration").fetch_one(connection).await
}

async fn create_schema(connection: &mut PgConnection) -> anyhow::Result<()> {
    // CREATE SCHEMA IF NOT EXISTS needs the right to create schemas even if the schema exists.
    let create = "DO $$ BEGIN
        IF to_regnamespace('holdfast') IS NULL THEN CREATE SCHEMA holdfast; END IF;
    END $$";
    let hint = "cannot create the schema; run CREATE SCHEMA holdfast AUTHORIZATION <this role>";
    connection.execute(create).await.map(drop).context(hint)
}
