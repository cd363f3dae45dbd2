//! The data directory, which contains the local cluster, its admin token and the service's URL.

use std::{
    fmt,
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Context;
use nix::unistd::Uid;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::cluster::{self, PidFile};

const LOCK_FILE: &str = "holdfast.lock";
const URL_FILE: &str = "url";

#[derive(Debug, Clone)]
pub struct DataDir(PathBuf);

/// An exclusive file lock, whose holder may run PostgreSQL in the data directory. The operating
/// system releases it when the process exits, even after a crash.
pub struct DataDirLock(#[expect(dead_code, reason = "the open file holds the lock")] File);

impl DataDir {
    /// Returns `configured_path`, or else this user's default data directory.
    pub fn locate(configured_path: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self(match configured_path {
            Some(path) => std::path::absolute(path)?,
            // The user that PostgreSQL runs as has no access to root's home directory.
            None if Uid::effective().is_root() => "/var/lib/holdfast".into(),
            None => {
                dirs::data_dir().context("no home directory; pass --data-dir")?.join("holdfast")
            }
        }))
    }

    /// Creates the directory if necessary and locks it. Returns `None` if another process holds the
    /// lock.
    pub fn try_lock(&self) -> anyhow::Result<Option<DataDirLock>> {
        let lock_file = self.create_directory().and_then(|()| File::create(self.0.join(LOCK_FILE)));
        let lock_file = lock_file
            .with_context(|| format!("cannot write to {self}; pass another --data-dir"))?;
        lock_file.set_permissions(Permissions::from_mode(0o600))?;
        match lock_file.try_lock() {
            Ok(()) => {
                // An existing file has the URL of a service that has stopped.
                let _ = fs::remove_file(self.0.join(URL_FILE));
                Ok(Some(DataDirLock(lock_file)))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Returns whether a process holds the `DataDirLock`. Fails if there is no lock file.
    pub(super) fn is_locked(&self) -> io::Result<bool> {
        Ok(File::open(self.0.join(LOCK_FILE))?.try_lock_shared().is_err())
    }

    fn create_directory(&self) -> io::Result<()> {
        let is_root = Uid::effective().is_root();
        let mode = if is_root { 0o711 } else { 0o700 };
        DirBuilder::new().recursive(true).mode(mode).create(&self.0)?;
        if is_root {
            // PostgreSQL's user needs execute permission to reach the cluster directory.
            let current_mode = fs::metadata(&self.0)?.permissions().mode();
            fs::set_permissions(&self.0, Permissions::from_mode(current_mode | 0o011))?;
        }
        Ok(())
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn get_cluster_dir(&self) -> PathBuf {
        self.0.join("postgres")
    }

    pub(super) fn get_log_path(&self) -> PathBuf {
        self.0.join("postgres.log")
    }

    /// Returns the options for connecting to the running server. Fails if that is not ready.
    pub fn read_connect_options(&self) -> anyhow::Result<PgConnectOptions> {
        let pid_file = PidFile::read(&self.get_cluster_dir())
            .filter(|pid_file| pid_file.is_ready)
            .with_context(|| format!("the PostgreSQL in {self} is not ready yet"))?;
        Ok(PgConnectOptions::new_without_pgpass()
            .socket(pid_file.socket_dir)
            .port(cluster::PORT)
            .ssl_mode(PgSslMode::Disable)
            .username(cluster::SUPERUSER)
            .database("postgres"))
    }

    pub fn get_admin_token_path(&self) -> PathBuf {
        self.0.join("admin-token")
    }

    pub fn save_admin_token(&self, token: &str) -> io::Result<()> {
        self.write_file_atomically(&self.get_admin_token_path(), token)
    }

    pub fn read_admin_token(&self) -> io::Result<String> {
        Ok(fs::read_to_string(self.get_admin_token_path())?.trim().into())
    }

    /// Saves the service's URL, which the client subcommands read with `read_service_url`.
    pub fn save_service_url(&self, url: &str) -> io::Result<()> {
        self.write_file_atomically(&self.0.join(URL_FILE), url)
    }

    /// Returns `None` if the service has stopped, because another program may then be listening at
    /// its address.
    pub fn read_service_url(&self) -> Option<String> {
        if !self.is_locked().ok()? {
            return None;
        }
        Some(fs::read_to_string(self.0.join(URL_FILE)).ok()?.trim().into())
    }

    /// Replaces `path` with a file that only its owner can read. Even after a power failure, the
    /// file has either its old contents or the whole `line`.
    fn write_file_atomically(&self, path: &Path, line: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(file, "{line}")?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(&self.0)?.sync_all()
    }
}

impl fmt::Display for DataDir {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}
