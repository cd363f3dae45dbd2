//! Runs the binary as a user would, and checks its output.

use std::{
    process::{ExitStatus, Stdio},
    sync::{Arc, Once},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::timeout,
};

use crate::support::{ADMIN_TOKEN, Instance, build_holdfast_command, wait_until};

pub const BAD_INPUT: i32 = 2;
pub const SERVICE_UNAVAILABLE: i32 = 69;
pub const HELD_BY_ANOTHER: i32 = 75;
pub const NOT_HELD: i32 = 76;
pub const DENIED: i32 = 77;

/// A script that prints `ready PID` and then runs until its standard input is closed.
pub const WAIT_FOR_EOF_SCRIPT: &str = "echo ready $$; cat";

/// Runs the binary with `HOLDFAST_URL` and `HOLDFAST_TOKEN` set.
pub struct User {
    pub url: String,
    pub token: String,
}

impl User {
    /// Creates a token with this name and role.
    pub async fn new(instance: &Instance, name: &str, role: &str) -> Self {
        Self {
            url: instance.url.clone(),
            token: instance.create_client(name, role).await.token.unwrap(),
        }
    }

    pub fn admin(instance: &Instance) -> Self {
        Self { url: instance.url.clone(), token: ADMIN_TOKEN.into() }
    }

    /// `command_line` has the arguments after `holdfast`, with shell quoting.
    pub fn build_command(&self, command_line: &str) -> Command {
        let mut command = build_cli_command(command_line);
        command.env("HOLDFAST_URL", &self.url).env("HOLDFAST_TOKEN", &self.token);
        command
    }

    pub fn spawn_command(&self, command_line: &str) -> CliProcess {
        CliProcess::spawn(&mut self.build_command(command_line))
    }

    /// Spawns `holdfast run` with a shell script, and waits until the script prints `ready`.
    pub async fn spawn_run(&self, flags: &str, script: &str) -> CliProcess {
        let process =
            CliProcess::spawn(self.build_command(&format!("run {flags} -- sh -c")).arg(script));
        process.wait_for_output("ready").await;
        process
    }

    pub async fn run_command(&self, command_line: &str) -> CliOutput {
        run_to_completion(&mut self.build_command(command_line)).await
    }

    /// Like `run_command`, and asserts that the exit code is 0.
    pub async fn run_successfully(&self, command_line: &str) -> CliOutput {
        let output = self.run_command(command_line).await;
        assert!(output.status.success(), "`{command_line}`: {}\n{}", output.status, output.stderr);
        output
    }

    pub async fn run_with_stdin(&self, input: &[u8], command_line: &str) -> CliOutput {
        let mut process = self.spawn_command(command_line);
        process.write_stdin(input).await;
        process.close_stdin_and_wait().await
    }

    /// Runs the command with `--json`, expects exit code 0, and returns the parsed output.
    pub async fn run_json(&self, command_line: &str) -> Value {
        self.run_successfully(&format!("{command_line} --json")).await.parse_json()
    }
}

pub async fn assert_nothing_is_held(admin: &User) {
    assert_eq!(admin.run_json("list").await, json!({"data": []}));
    assert_eq!(admin.run_json("feature list").await, json!({"data": []}));
}

/// Builds a command with no URL or token. Its data directory does not exist, so it cannot discover
/// a local service of the developer's.
pub fn build_cli_command(command_line: &str) -> Command {
    let mut command = build_holdfast_command();
    command.args(shlex::split(command_line).unwrap()).env("HOLDFAST_DATA_DIR", "/nonexistent");
    command
}

/// Runs `command` with empty standard input.
pub async fn run_to_completion(command: &mut Command) -> CliOutput {
    CliProcess::spawn(command).close_stdin_and_wait().await
}

/// If the tests run under `nohup` or `&`, their children would inherit ignored signals. This
/// installs a handler for each such signal, because `exec` resets a handled signal to its default
/// action.
fn handle_ignored_signals() {
    for signal in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT].map(|signal| signal as i32) {
        let probe = format!("ulimit -c 0; kill -{signal} $$");
        if std::process::Command::new("sh").args(["-c", &probe]).status().unwrap().success() {
            signal_hook::flag::register(signal, Arc::default()).unwrap();
        }
    }
}

/// A child in its own process group, with captured output. Its standard input stays open until
/// the test closes it.
pub struct CliProcess {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl CliProcess {
    pub fn spawn(command: &mut Command) -> Self {
        static SIGNAL_SETUP: Once = Once::new();
        SIGNAL_SETUP.call_once(handle_ignored_signals);
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = command.stdin(Stdio::piped()).process_group(0).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    pub async fn write_stdin(&mut self, input: &[u8]) {
        self.child.stdin.as_mut().unwrap().write_all(input).await.unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap() as i32)
    }

    pub fn send_signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn read_stdout(&self) -> String {
        std::fs::read_to_string(&self.stdout).unwrap()
    }

    fn read_stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until standard output or standard error contains `text`.
    pub async fn wait_for_output(&self, text: &str) {
        let is_printed =
            async || self.read_stdout().contains(text) || self.read_stderr().contains(text);
        wait_until(&format!("{text:?} is printed"), is_printed).await;
    }

    /// Returns the process ids in the line `ready PID...` that the script printed.
    pub fn parse_ready_pids(&self) -> Vec<Pid> {
        let stdout = self.read_stdout();
        let pids = stdout.lines().find_map(|line| line.strip_prefix("ready ")).unwrap();
        pids.split(' ').map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin = None;
    }

    pub async fn close_stdin_and_wait(mut self) -> CliOutput {
        self.close_stdin();
        self.wait_for_exit().await
    }

    /// Keeps standard input open while it waits.
    pub async fn wait_for_exit(mut self) -> CliOutput {
        let _stdin = self.child.stdin.take();
        let status = timeout(Duration::from_secs(120), self.child.wait()).await.unwrap().unwrap();
        CliOutput { status, stdout: self.read_stdout(), stderr: self.read_stderr() }
    }
}

impl Drop for CliProcess {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- output of a child process\n{:.2000}{}",
                self.read_stdout(),
                self.read_stderr()
            );
        }
    }
}

#[derive(Debug)]
pub struct CliOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl CliOutput {
    #[track_caller]
    pub fn expect_exit_code(self, expected_code: i32) -> Self {
        assert_eq!(self.status.code(), Some(expected_code), "{:.2000}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn expect_stderr(self, expected_text: &str) -> Self {
        assert!(self.stderr.contains(expected_text), "no {expected_text:?} in {:?}", self.stderr);
        self
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Returns the first `word_count` words of each table row, without the header.
    pub fn parse_rows(&self, word_count: usize) -> Vec<String> {
        let take_words =
            |row: &str| Vec::from_iter(row.split_whitespace().take(word_count)).join(" ");
        self.stdout.lines().skip(1).map(take_words).collect()
    }
}

/// A zombie is not counted as running, because a container's init process may never reap it.
pub fn is_running(pid: Pid) -> bool {
    let (pid, system) =
        (sysinfo::Pid::from_u32(pid.as_raw() as u32), &mut sysinfo::System::new().unwrap());
    system.refresh_processes(sysinfo::ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}
