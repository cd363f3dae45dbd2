//! Opens the database at `DATABASE_URL`, or else starts a local PostgreSQL.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail};

use crate::{
    db::{Address, Database, schema::Upgrade},
    embedded::{DataDir, DataDirLock, Durability, EphemeralDir, LocalPostgres},
};

const DATA_DIR_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct StorageSettings {
    pub database_url: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub postgres_bin: Option<PathBuf>,
    pub max_connections: usize,
}

/// A migrated database. Call `close` to stop a local PostgreSQL cleanly.
pub struct Storage {
    pub database: Database,
    /// Set if the database is the local one.
    pub data_dir: Option<DataDir>,
    postgres: Option<LocalPostgres>,
    /// Declared after `postgres`, so that it is dropped after the server has been stopped.
    ephemeral_dir: Option<EphemeralDir>,
}

impl Storage {
    /// With `Upgrade::Refused`, this may connect to a local PostgreSQL that another holdfast
    /// process runs. Otherwise the data directory must not be in use.
    pub async fn open(settings: &StorageSettings, upgrade: Upgrade) -> anyhow::Result<Self> {
        if let Some(url) = &settings.database_url {
            let database = Database::new(Address::parse(url)?, settings.max_connections);
            let storage = Self { database, data_dir: None, postgres: None, ephemeral_dir: None };
            return storage.prepare_schema(upgrade).await;
        }
        let data_dir = DataDir::locate(settings.data_dir.as_deref())?;
        let storage = match data_dir.try_lock()? {
            Some(lock) => Self::start_local(settings, data_dir, lock, Durability::Durable).await?,
            None if upgrade == Upgrade::Refused => Self::connect_local(settings, data_dir, None)?,
            None => {
                bail!("another holdfast is using {data_dir}; stop it, or pass another --data-dir")
            }
        };
        storage.prepare_schema(upgrade).await
    }

    /// Opens a new temporary database. It ignores `settings.database_url` and `settings.data_dir`.
    pub async fn open_ephemeral(settings: &StorageSettings) -> anyhow::Result<Self> {
        let (ephemeral_dir, lock) = EphemeralDir::create()?;
        let data_dir = ephemeral_dir.data_dir.clone();
        let mut storage = Self::start_local(settings, data_dir, lock, Durability::Volatile).await?;
        storage.ephemeral_dir = Some(ephemeral_dir);
        storage.prepare_schema(Upgrade::Allowed).await
    }

    /// Like `open`, but waits while another command has the local data directory. If a running
    /// service has it, the schema is only checked, because an upgrade would disable that service.
    pub async fn open_for_migration(settings: &StorageSettings) -> anyhow::Result<Self> {
        if settings.database_url.is_some() {
            return Self::open(settings, Upgrade::Allowed).await;
        }
        let data_dir = DataDir::locate(settings.data_dir.as_deref())?;
        let mut has_logged_wait = false;
        loop {
            if let Some(lock) = data_dir.try_lock()? {
                let storage = Self::start_local(settings, data_dir, lock, Durability::Durable);
                return storage.await?.prepare_schema(Upgrade::Allowed).await;
            }
            if data_dir.read_service_url().is_some()
                && let Ok(storage) = Self::connect_local(settings, data_dir.clone(), None)
            {
                return storage.prepare_schema(Upgrade::Refused).await.with_context(|| {
                    format!("a running `holdfast serve` is using {data_dir}; stop it first")
                });
            }
            if !std::mem::replace(&mut has_logged_wait, true) {
                tracing::info!("waiting for another holdfast process that is using {data_dir}");
            }
            tokio::time::sleep(DATA_DIR_POLL_INTERVAL).await;
        }
    }

    async fn start_local(
        settings: &StorageSettings,
        data_dir: DataDir,
        lock: DataDirLock,
        durability: Durability,
    ) -> anyhow::Result<Self> {
        let bin_dir = settings.postgres_bin.as_deref();
        let postgres = LocalPostgres::start(&data_dir, lock, bin_dir, durability).await?;
        Self::connect_local(settings, data_dir, Some(postgres))
    }

    /// `postgres` is `None` if another process runs the server.
    fn connect_local(
        settings: &StorageSettings,
        data_dir: DataDir,
        postgres: Option<LocalPostgres>,
    ) -> anyhow::Result<Self> {
        let address = data_dir.read_connect_options()?.into();
        let database = Database::new(address, settings.max_connections);
        Ok(Self { database, data_dir: Some(data_dir), postgres, ephemeral_dir: None })
    }

    async fn prepare_schema(self, upgrade: Upgrade) -> anyhow::Result<Self> {
        if let Err(error) = self.database.prepare_schema(upgrade).await {
            self.close().await;
            return Err(error);
        }
        Ok(self)
    }

    /// Keeps a local PostgreSQL running. Returns only if that fails.
    pub async fn supervise_postgres(&mut self) -> anyhow::Error {
        match &mut self.postgres {
            Some(postgres) => postgres.restart_on_exit().await,
            None => std::future::pending().await,
        }
    }

    pub async fn close(self) {
        if let Some(postgres) = self.postgres {
            self.database.disable_failure_log();
            postgres.stop().await;
        }
    }
}
