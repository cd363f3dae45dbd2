//! The temporary data directory of `serve --ephemeral`.
//!
//! The service removes the directory when it exits. If the service is killed, its watchdog process
//! does. If both are killed, the watchdog of the next ephemeral service does.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use nix::unistd::Uid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{DataDir, crash_cleanup, data_dir::DataDirLock};

/// The hidden subcommand that calls `run_watchdog`.
pub const WATCHDOG_SUBCOMMAND: &str = "ephemeral-watchdog";
const DIR_PREFIX: &str = "holdfast-ephemeral-";
/// Only a directory that contains this file is ever removed. The file is created after the
/// directory is locked, so an unlocked directory that contains it has been abandoned.
const MARKER_FILE: &str = "ephemeral";
/// With a longer parent path, PostgreSQL's socket would need a second temporary directory.
const MAX_PARENT_PATH_BYTES: usize = 50;
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Dropping this stops the directory's PostgreSQL processes and removes the directory.
pub struct EphemeralDir {
    pub data_dir: DataDir,
    /// Its standard input is a pipe, which the operating system closes when this process exits.
    watchdog: Child,
}

impl EphemeralDir {
    pub fn create() -> anyhow::Result<(Self, DataDirLock)> {
        let parent_dir = choose_parent_dir();
        let mut temp_dir = tempfile::Builder::new()
            .prefix(DIR_PREFIX)
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent_dir)
            .with_context(|| format!("cannot create a directory in {}", parent_dir.display()))?;
        let data_dir = DataDir::locate(Some(temp_dir.path()))?;
        let lock = data_dir.try_lock()?.with_context(|| format!("{data_dir} is already locked"))?;
        File::create(temp_dir.path().join(MARKER_FILE))?;
        // In its own process group, the watchdog survives a SIGKILL to the service's group.
        let watchdog = Command::new(std::env::current_exe()?)
            .arg(WATCHDOG_SUBCOMMAND)
            .arg(data_dir.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start the watchdog process")?;
        temp_dir.disable_cleanup(true);
        Ok((Self { data_dir, watchdog }, lock))
    }
}

impl Drop for EphemeralDir {
    fn drop(&mut self) {
        // If this fails, the watchdog retries it and reports the error.
        let _ = remove_ephemeral_dir(&self.data_dir);
        // `wait` first closes the watchdog's standard input.
        let _ = self.watchdog.wait();
    }
}

/// Removes the abandoned directories beside `path`, waits for the end of standard input, and then
/// removes `path`.
pub fn run_watchdog(path: &Path) -> anyhow::Result<()> {
    // A process manager may send these to the service and all its descendants.
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let data_dir = DataDir::locate(Some(path))?;
    for abandoned_dir in path.parent().into_iter().flat_map(find_abandoned_dirs) {
        // A failure does not affect this service, and the next watchdog retries.
        let _ = remove_ephemeral_dir(&abandoned_dir);
    }
    io::copy(&mut io::stdin(), &mut io::sink())?;
    remove_ephemeral_dir(&data_dir).with_context(|| format!("cannot remove {data_dir}"))
}

/// Returns the system's temporary directory if PostgreSQL can use it, and otherwise `/tmp`.
fn choose_parent_dir() -> PathBuf {
    // If this process is root, PostgreSQL runs as another user.
    let is_accessible = |dir: &Path| {
        !Uid::effective().is_root()
            || dir.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 != 0)
    };
    let temp_dir = std::env::temp_dir().canonicalize().ok().filter(|dir| {
        dir.as_os_str().len() <= MAX_PARENT_PATH_BYTES && dir.ancestors().all(is_accessible)
    });
    temp_dir.unwrap_or_else(|| "/tmp".into())
}

/// Returns this user's ephemeral directories in `parent_dir` that no service has locked.
fn find_abandoned_dirs(parent_dir: &Path) -> impl Iterator<Item = DataDir> {
    let entries = fs::read_dir(parent_dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(DIR_PREFIX))
        // `DirEntry::metadata` does not follow symbolic links.
        .filter(|entry| {
            entry.metadata().is_ok_and(|metadata| {
                metadata.is_dir() && metadata.uid() == Uid::effective().as_raw()
            })
        })
        .filter_map(|entry| DataDir::locate(Some(&entry.path())).ok())
        .filter(|data_dir| has_marker(data_dir) && data_dir.is_locked().is_ok_and(|locked| !locked))
}

fn has_marker(data_dir: &DataDir) -> bool {
    data_dir.path().join(MARKER_FILE).exists()
}

/// Does nothing if `data_dir` has no marker file, for example because it is already removed.
fn remove_ephemeral_dir(data_dir: &DataDir) -> anyhow::Result<()> {
    if !has_marker(data_dir) {
        return Ok(());
    }
    stop_processes(data_dir)?;
    // The cluster is removed before the marker file, so that an interrupted removal is resumed.
    for dir in [&data_dir.get_cluster_dir(), data_dir.path()] {
        if let Err(error) = fs::remove_dir_all(dir)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error.into());
        }
    }
    Ok(())
}

/// Stops `initdb` and PostgreSQL, which would otherwise create files during the removal.
fn stop_processes(data_dir: &DataDir) -> anyhow::Result<()> {
    let cluster_dir = data_dir.get_cluster_dir();
    let started_at = Instant::now();
    loop {
        let mut pids = crash_cleanup::signal_initdb_processes(data_dir.path())?;
        match crash_cleanup::signal_stale_processes(&cluster_dir) {
            Ok(server_pids) => pids.extend(server_pids),
            Err(error) if cluster_dir.exists() => return Err(error),
            Err(_) => {}
        }
        let Some(pid) = pids.first() else { return Ok(()) };
        ensure!(
            started_at.elapsed() < STOP_TIMEOUT,
            "PostgreSQL process {pid} is still running after {STOP_TIMEOUT:?}"
        );
        sleep(STOP_POLL_INTERVAL);
    }
}
