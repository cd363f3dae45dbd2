//! Child processes: servers, which run in a temporary directory and stop when dropped, and
//! short-lived commands.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::{fs::PermissionsExt, process::CommandExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::load::retry_until_ok;

const LOG_FILE_NAME: &str = "output.log";
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Daemon {
    command: Command,
    child: Child,
    directory: TempDir,
}

impl Daemon {
    /// Creates the server's directory, passes it to `build_command`, and starts that command. All
    /// the directories are in `TMPDIR`, so every system writes to the same disk.
    pub fn spawn(build_command: impl FnOnce(&Path) -> Command) -> Result<Self> {
        let directory = TempDir::with_prefix("holdfast-bench-")?;
        // PostgreSQL may run as another user.
        fs::set_permissions(&directory, Permissions::from_mode(0o755))?;
        let log_file = File::create(directory.path().join(LOG_FILE_NAME))?;
        let mut command = build_command(directory.path());
        let child = command
            .stdin(Stdio::null())
            .stdout(log_file.try_clone()?)
            .stderr(log_file)
            // In its own process group, the server does not receive Ctrl-C. The driver does, and
            // stops the servers in order.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { command, child, directory })
    }

    /// Retries `probe` until it succeeds. If the server exits or the retries time out, the error
    /// includes the server's output.
    pub async fn wait_until_ready<T>(
        &mut self,
        mut probe: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let outcome = retry_until_ok(async || match self.child.try_wait()? {
            Some(exit_status) => Ok(Err(exit_status)),
            None => probe().await.map(Ok),
        });
        let cause = match outcome.await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(exit_status)) => exit_status.to_string(),
            Err(error) => format!("{error:#}"),
        };
        let output = fs::read_to_string(self.directory().join(LOG_FILE_NAME))?;
        bail!("{:?} did not become ready ({cause}):\n{output}", self.command.get_program())
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn restart_process(&mut self) -> Result<()> {
        self.stop_process();
        self.child = self.command.spawn()?;
        Ok(())
    }

    fn stop_process(&mut self) {
        let pid = Pid::from_raw(self.pid());
        let mut is_running = || matches!(self.child.try_wait(), Ok(None));
        if is_running() {
            _ = kill(pid, Signal::SIGTERM);
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        if is_running() {
            eprintln!("process {pid} still runs {STOP_TIMEOUT:?} after SIGTERM; sending SIGKILL");
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop_process();
    }
}

/// Returns distinct loopback addresses that nothing listens on.
pub fn find_free_addresses<const N: usize>() -> Result<[SocketAddr; N]> {
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); N];
    // The listeners stay bound until this function returns, so that no port is assigned twice.
    let mut listeners = Vec::new();
    for address in &mut addresses {
        let listener = TcpListener::bind(*address)?;
        *address = listener.local_addr()?;
        listeners.push(listener);
    }
    Ok(addresses)
}

/// Runs `command` to completion and returns its trimmed standard output.
pub fn capture_output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_owned();
    let output = command.output().with_context(|| format!("cannot run {program:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program:?} failed ({}): {stderr}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

/// Returns the first version number that `program --version` prints.
pub fn read_version(program: impl AsRef<OsStr>) -> Result<String> {
    let output = capture_output(Command::new(program).arg("--version"))?;
    let version = output
        .split(|character: char| !character.is_ascii_digit() && character != '.')
        .find(|word| word.contains('.'));
    Ok(version.with_context(|| format!("no version number in {output:?}"))?.to_owned())
}
