//! Starts PostgreSQL, restarts it if it exits, and stops it.

use std::{
    fs::{self, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};

use super::{
    Binaries, DataDir,
    cluster::{self, Durability, PidFile},
    crash_cleanup,
    data_dir::DataDirLock,
};

/// Slightly below the size of `sun_path`, which is 104 bytes on macOS and 108 on Linux.
const MAX_SOCKET_PATH_BYTES: usize = 100;
/// How long a failed start is retried. A new server refuses to start until every process of the
/// previous one has exited.
const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(10);
/// An undocumented variable, with which tests shorten `DEFAULT_RETRY_TIMEOUT`.
const RETRY_TIMEOUT_VARIABLE: &str = "HOLDFAST_POSTGRES_RETRY_TIMEOUT";
const RETRY_DELAY: Duration = Duration::from_millis(100);
const READINESS_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long to wait for the server to exit after each shutdown signal.
const STOP_TIMEOUT: Duration = Duration::from_millis(800);

pub struct LocalPostgres {
    launcher: Launcher,
    postmaster: Postmaster,
    _data_dir_lock: DataDirLock,
}

/// PostgreSQL's main process. Dropping it requests an immediate shutdown, which is how the server
/// is stopped if holdfast is terminated during crash recovery.
struct Postmaster(Child);

impl Postmaster {
    /// Returns `None` once the process has been reaped.
    fn get_pid(&self) -> Option<Pid> {
        self.0.id().map(|id| Pid::from_raw(id as i32))
    }

    fn send_signal(&self, signal: Signal) {
        if let Some(pid) = self.get_pid() {
            let _ = kill(pid, signal);
        }
    }
}

impl Drop for Postmaster {
    fn drop(&mut self) {
        self.send_signal(Signal::SIGQUIT);
    }
}

struct Launcher {
    data_dir: DataDir,
    binaries: Binaries,
    durability: Durability,
    /// The socket's directory if the cluster directory's path is too long for a socket.
    short_socket_dir: Option<TempDir>,
    retry_timeout: Duration,
}

impl LocalPostgres {
    /// Creates the cluster if there is none, and returns when the server accepts connections.
    pub async fn start(
        data_dir: &DataDir,
        data_dir_lock: DataDirLock,
        bin_dir: Option<&Path>,
        durability: Durability,
    ) -> anyhow::Result<Self> {
        let retry_timeout = match std::env::var(RETRY_TIMEOUT_VARIABLE) {
            Ok(text) => humantime::parse_duration(&text).context(RETRY_TIMEOUT_VARIABLE)?,
            Err(_) => DEFAULT_RETRY_TIMEOUT,
        };
        let cluster_dir = data_dir.get_cluster_dir();
        let cluster_version = cluster::read_major_version(&cluster_dir);
        let binaries = Binaries::find(bin_dir, cluster_version)?;
        if cluster_version.is_none() {
            cluster::create_cluster(data_dir, &binaries, durability).await?;
        }
        let mut short_socket_dir = None;
        if cluster::get_socket_path(&cluster_dir).as_os_str().len() > MAX_SOCKET_PATH_BYTES {
            let temp_dir = tempfile::Builder::new().prefix("holdfast-").tempdir_in("/tmp")?;
            binaries.restrict_to_postgres_user(short_socket_dir.insert(temp_dir).path())?;
        }
        let launcher = Launcher {
            data_dir: data_dir.clone(),
            binaries,
            durability,
            short_socket_dir,
            retry_timeout,
        };
        let postmaster = launcher.start_postmaster().await?;
        Ok(Self { launcher, postmaster, _data_dir_lock: data_dir_lock })
    }

    /// Restarts PostgreSQL whenever it exits. Returns only if a restart fails.
    pub async fn restart_on_exit(&mut self) -> anyhow::Error {
        loop {
            let status = self.postmaster.0.wait().await;
            tracing::error!(?status, "the local PostgreSQL exited; restarting it");
            match self.launcher.start_postmaster().await {
                Ok(postmaster) => self.postmaster = postmaster,
                Err(error) => return error,
            }
        }
    }

    /// Requests a fast shutdown and, after `STOP_TIMEOUT`, an immediate one. Neither loses a
    /// commit.
    pub async fn stop(mut self) {
        for signal in [Signal::SIGINT, Signal::SIGQUIT] {
            self.postmaster.send_signal(signal);
            let _ = timeout(STOP_TIMEOUT, self.postmaster.0.wait()).await;
        }
    }
}

impl Launcher {
    /// Returns when the server is ready, however long its crash recovery takes. If it exits before
    /// that, the start is retried until `retry_timeout`.
    async fn start_postmaster(&self) -> anyhow::Result<Postmaster> {
        let cluster_dir = self.data_dir.get_cluster_dir();
        let started_at = Instant::now();
        while started_at.elapsed() < self.retry_timeout {
            self.stop_stale_processes().await?;
            crash_cleanup::remove_lock_files(&cluster_dir, &self.get_socket_dir())?;
            let mut postmaster = self.spawn_postmaster()?;
            while postmaster.0.try_wait()?.is_none() {
                if let Some(pid_file) = PidFile::read(&cluster_dir)
                    && pid_file.is_ready
                    && Some(pid_file.pid) == postmaster.get_pid()
                {
                    return Ok(postmaster);
                }
                sleep(READINESS_POLL_INTERVAL).await;
            }
            sleep(RETRY_DELAY).await;
        }
        let log_path = self.data_dir.get_log_path();
        let log = fs::read(&log_path)?;
        let log = String::from_utf8_lossy(&log);
        let cause = log.lines().rfind(|line| line.contains("FATAL")).or(log.lines().last());
        bail!("cannot start PostgreSQL: {}\nSee {}", cause.unwrap_or_default(), log_path.display())
    }

    /// This process holds the `DataDirLock`, so no other holdfast is using the stale processes.
    async fn stop_stale_processes(&self) -> anyhow::Result<()> {
        let cluster_dir = self.data_dir.get_cluster_dir();
        let started_at = Instant::now();
        while let Some(pid) = crash_cleanup::signal_stale_processes(&cluster_dir)?.first() {
            ensure!(
                started_at.elapsed() < self.retry_timeout,
                "cannot start PostgreSQL: process {pid} of the previous server is still using {} \
                 after {:?}",
                self.data_dir,
                self.retry_timeout
            );
            sleep(RETRY_DELAY).await;
        }
        Ok(())
    }

    fn get_socket_dir(&self) -> PathBuf {
        match &self.short_socket_dir {
            Some(temp_dir) => temp_dir.path().into(),
            None => self.data_dir.get_cluster_dir(),
        }
    }

    fn spawn_postmaster(&self) -> anyhow::Result<Postmaster> {
        let cluster_dir = self.data_dir.get_cluster_dir();
        // `-k` takes a comma-separated list, so the path is quoted.
        let socket_dir = self.get_socket_dir().display().to_string().replace('"', "\"\"");
        let log_path = self.data_dir.get_log_path();
        let log_file = OpenOptions::new().create(true).append(true).mode(0o600).open(log_path)?;
        let mut command = Command::from(self.binaries.build_command("postgres"));
        command.arg("-D").arg(&cluster_dir).args(["-k", &format!("\"{socket_dir}\"")]);
        command.args(["-p", &cluster::PORT.to_string(), "-h", ""]);
        for setting in self.durability.get_server_settings() {
            command.args(["-c", setting]);
        }
        command.args(["-c", &format!("cluster_name={}", cluster::get_cluster_name(&cluster_dir)?)]);
        command.stdout(log_file.try_clone()?).stderr(log_file);
        Ok(Postmaster(command.spawn().context("cannot run postgres")?))
    }
}
