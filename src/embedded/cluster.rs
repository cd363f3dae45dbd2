//! Creates the cluster, which is PostgreSQL's own data directory, and reads its metadata files.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use nix::unistd::Pid;

use super::{Binaries, DataDir};

pub const SUPERUSER: &str = "holdfast";
/// Used only in the socket's file name. The server does not listen on TCP.
pub const PORT: u16 = 5432;
const STAGING_DIR_PREFIX: &str = "initdb-";
/// Appended to the `postgresql.conf` of a new cluster.
const INITIAL_SETTINGS: &str = "
# Added by holdfast. You may change these settings.
shared_buffers = 256MB
max_wal_size = 2GB
autovacuum_naptime = 5s
log_checkpoints = off
log_min_messages = log # Lock timeouts are expected errors, and holdfast logs the unexpected ones.
";

/// Whether the cluster's data must survive a power failure.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Durable,
    Volatile,
}

impl Durability {
    /// Returns the server settings that override `postgresql.conf`.
    pub(super) fn get_server_settings(self) -> &'static [&'static str] {
        match self {
            Self::Durable => &["fsync=on"],
            // The buffer pool is small, because many temporary servers may run at once.
            Self::Volatile => &["fsync=off", "full_page_writes=off", "shared_buffers=32MB"],
        }
    }
}

pub fn get_socket_path(socket_dir: &Path) -> PathBuf {
    socket_dir.join(format!(".s.PGSQL.{PORT}"))
}

pub fn get_pid_file_path(cluster_dir: &Path) -> PathBuf {
    cluster_dir.join("postmaster.pid")
}

/// Returns the value for PostgreSQL's `cluster_name`. It is derived from the directory's inode, so
/// it is the same for every path to the directory, and differs for a copy.
pub fn get_cluster_name(cluster_dir: &Path) -> io::Result<String> {
    let metadata = cluster_dir.metadata()?;
    Ok(format!("holdfast-{}-{}", metadata.dev(), metadata.ino()))
}

/// Returns the major version that created the cluster, or `None` if there is no cluster.
pub fn read_major_version(cluster_dir: &Path) -> Option<u32> {
    fs::read_to_string(cluster_dir.join("PG_VERSION")).ok()?.trim().parse().ok()
}

/// Runs `initdb` in a staging directory and then renames that, so that an interrupted start leaves
/// no partial cluster.
pub async fn create_cluster(
    data_dir: &DataDir,
    binaries: &Binaries,
    durability: Durability,
) -> anyhow::Result<()> {
    for entry in fs::read_dir(data_dir.path())?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(STAGING_DIR_PREFIX) {
            // This fails harmlessly if the `initdb` of an interrupted start is still writing there.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    let is_durable = durability == Durability::Durable;
    // A volatile cluster's whole data directory is removed, after `initdb` has been stopped.
    let staging_dir = tempfile::Builder::new()
        .prefix(STAGING_DIR_PREFIX)
        .disable_cleanup(!is_durable)
        .tempdir_in(data_dir.path())?;
    binaries.restrict_to_postgres_user(staging_dir.path())?;
    let mut initdb = binaries.build_command("initdb");
    initdb.args(["--auth=trust", "--encoding=UTF8", "--locale=C", "--username", SUPERUSER]);
    initdb.args((!is_durable).then_some("--no-sync"));
    let output = tokio::process::Command::from(initdb).arg(staging_dir.path()).output().await;
    let output = output.context("cannot run initdb")?;
    ensure!(
        output.status.success(),
        "initdb failed: {}\nWhen holdfast runs as root, PostgreSQL runs as another user, who needs \
         execute permission on every parent directory of {data_dir}.",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let mut config_file =
        OpenOptions::new().append(true).open(staging_dir.path().join("postgresql.conf"))?;
    config_file.write_all(INITIAL_SETTINGS.as_bytes())?;
    if is_durable {
        config_file.sync_all()?;
    }
    let cluster_dir = data_dir.get_cluster_dir();
    fs::rename(staging_dir.path(), &cluster_dir).with_context(|| {
        format!("{} exists but is not a PostgreSQL cluster; move it", cluster_dir.display())
    })?;
    if is_durable {
        File::open(data_dir.path())?.sync_all()?;
    }
    Ok(())
}

/// The contents of `postmaster.pid`. The process that wrote the file may have exited.
pub struct PidFile {
    pub pid: Pid,
    pub socket_dir: PathBuf,
    pub is_ready: bool,
}

impl PidFile {
    /// Returns `None` if the file is missing or incomplete.
    pub fn read(cluster_dir: &Path) -> Option<Self> {
        let text = fs::read_to_string(get_pid_file_path(cluster_dir)).ok()?;
        let lines: Vec<_> = text.lines().collect();
        Some(Self {
            pid: Pid::from_raw(lines.first()?.parse().ok()?),
            socket_dir: lines.get(4)?.into(),
            is_ready: lines.get(7)?.trim() == "ready",
        })
    }
}
