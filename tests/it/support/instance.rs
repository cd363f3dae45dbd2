//! Starts, signals and stops `holdfast serve` processes.

use std::process::{ExitStatus, Stdio};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    time::timeout,
};

use super::{Client, TEST_TIMEOUT};

pub const ADMIN_TOKEN: &str = "an-admin-token-that-only-the-tests-use";

/// Builds a command for the binary that inherits none of the developer's holdfast settings.
pub fn build_holdfast_command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdfast"));
    let inherited = ["PATH", "LD_LIBRARY_PATH", "HOLDFAST_POSTGRES_BIN"];
    command
        .env_clear()
        .envs(std::env::vars().filter(|(name, _)| inherited.contains(&name.as_str())));
    command.kill_on_drop(true);
    command
}

/// A running `holdfast serve`, which is killed on drop.
pub struct Instance {
    pub url: String,
    /// The message that the instance printed at start-up.
    pub banner: String,
    child: Child,
    log: NamedTempFile,
}

impl Instance {
    /// Builds a `holdfast serve` command on a free port. A test adds its options and passes it to
    /// [`Self::spawn`].
    pub fn build_command(database_url: &str) -> Command {
        let mut command = build_holdfast_command();
        command.arg("serve").env("HOLDFAST_LISTEN", "127.0.0.1:0");
        command.env("DATABASE_URL", database_url).env("HOLDFAST_ADMIN_TOKEN", ADMIN_TOKEN);
        command
    }

    /// Starts a new instance at the address of this one, which must have stopped.
    pub async fn start_replacement(&self, database_url: &str) -> Self {
        let address = self.url.trim_start_matches("http://");
        Self::spawn(Self::build_command(database_url).env("HOLDFAST_LISTEN", address)).await
    }

    pub async fn start(database_url: &str) -> Self {
        Self::spawn(&mut Self::build_command(database_url)).await
    }

    /// Runs `command`, and returns once the instance has printed its URL.
    pub async fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut instance = Self { url: String::new(), banner: String::new(), child, log };
        while !instance.banner.contains("curl") {
            let line = timeout(TEST_TIMEOUT, lines.next_line()).await.unwrap().unwrap();
            instance.banner += &(line.expect("the service should start") + "\n");
        }
        let url = instance.banner.split_whitespace().find(|word| word.starts_with("http://"));
        instance.url = url.unwrap().into();
        instance
    }

    pub fn with_token(&self, token: &str) -> Client {
        Client::new(&self.url, Some(token))
    }

    pub fn build_anonymous_client(&self) -> Client {
        Client::new(&self.url, None)
    }

    pub fn admin(&self) -> Client {
        self.with_token(ADMIN_TOKEN)
    }

    /// Creates an API token with `name` and `role`, and returns a client that uses it.
    pub async fn create_client(&self, name: &str, role: &str) -> Client {
        let created =
            self.admin().post("/v1/admin/tokens", json!({"name": name, "role": role})).await;
        self.with_token(created.expect_status(201)["token"].as_str().unwrap())
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().expect("the service should be running") as i32)
    }

    pub fn send_signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub async fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.send_signal(signal);
        self.wait_for_exit().await
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        timeout(TEST_TIMEOUT, self.child.wait()).await.unwrap().unwrap()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of {}\n{}", self.url, self.read_log());
        }
    }
}
