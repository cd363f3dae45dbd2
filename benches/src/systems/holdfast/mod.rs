//! holdfast with its default settings, its own PostgreSQL, and tokens created through its API.

pub mod curator;
pub mod envelope;
pub mod job;
pub mod replicas;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;

use super::{LockClient, System};
use crate::background::BackgroundRows;
use crate::daemon::{Daemon, find_free_addresses, read_version};
use crate::http::Connection;
use crate::{delay_relay, ids};
use curator::Curator;
use job::{Job, LockEntry};

/// One running instance.
pub struct Holdfast {
    daemon: Daemon,
    address: SocketAddr,
    /// The directory of PostgreSQL's Unix socket.
    socket_directory: PathBuf,
    admin_token: String,
    agent_token: String,
    application_token: String,
    /// The time from spawning the process until `/readyz` succeeded.
    pub startup_seconds: f64,
}

impl Holdfast {
    /// Starts an instance with an empty data directory.
    pub async fn start() -> Result<Self> {
        Self::start_instance(None, |_| ()).await
    }

    /// Starts another instance on the same database. `configure` may change its command.
    pub async fn start_second_instance(
        &self,
        configure: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        Self::start_instance(Some(&self.socket_directory), configure).await
    }

    /// Starts another instance that reaches the same database through a delaying relay.
    pub async fn start_delayed_instance(&self, round_trip: Duration) -> Result<Self> {
        let socket_path = self.socket_directory.join(".s.PGSQL.5432");
        let relay_address = delay_relay::start_relay(socket_path, round_trip)?;
        let url = format!("postgres://holdfast@{relay_address}/postgres?sslmode=disable");
        self.start_second_instance(|command| _ = command.env("DATABASE_URL", url)).await
    }

    async fn start_instance(
        shared_socket_directory: Option<&Path>,
        configure: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let [address] = find_free_addresses()?;
        let admin_token: String = std::iter::repeat_with(fastrand::alphanumeric).take(40).collect();
        let mut command = build_serve_command(address, &admin_token)?;
        let started_at = Instant::now();
        let mut daemon = Daemon::spawn(|directory| {
            match shared_socket_directory {
                Some(shared) => command.env("DATABASE_URL", format_database_url(shared)),
                None => command.arg("--data-dir").arg(directory.join("data")),
            };
            configure(&mut command);
            command
        })?;
        let mut admin = Connection::new(address).with_bearer_token(&admin_token);
        let probe = async || admin.get("/readyz").await?.expect_text(200).map(drop);
        daemon.wait_until_ready(probe).await?;
        Ok(Self {
            startup_seconds: started_at.elapsed().as_secs_f64(),
            socket_directory: shared_socket_directory
                .map_or(daemon.directory().join("data/postgres"), Path::to_owned),
            agent_token: create_token(&mut admin, "agent").await?,
            application_token: create_token(&mut admin, "application").await?,
            admin_token,
            address,
            daemon,
        })
    }

    pub fn pid(&self) -> i32 {
        self.daemon.pid()
    }

    /// Returns the environment variables with which a client library connects to this instance.
    pub fn get_client_environment(&self) -> [(&str, String); 2] {
        [
            ("HOLDFAST_URL", format!("http://{}", self.address)),
            ("HOLDFAST_TOKEN", self.admin_token.clone()),
        ]
    }

    pub fn create_curator(&self) -> Curator {
        self.create_named_curator(ids::allocate_name())
    }

    pub fn create_named_curator(&self, name: String) -> Curator {
        Curator::new(self.connect_with_token(&self.agent_token), name)
    }

    pub fn create_job(&self) -> Job {
        self.create_named_job(ids::allocate_name())
    }

    pub fn create_named_job(&self, process: String) -> Job {
        Job::new(self.connect_with_token(&self.application_token), process)
    }

    pub fn connect_as_admin(&self) -> Connection {
        self.connect_with_token(&self.admin_token)
    }

    pub fn connect_with_token(&self, token: &str) -> Connection {
        Connection::new(self.address).with_bearer_token(token)
    }

    /// Opens a connection to the database, as an application that shares it would.
    pub async fn connect_database(&self) -> Result<tokio_postgres::Client> {
        let url = format_database_url(&self.socket_directory);
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Runs one statement on a new connection, outside any transaction block.
    pub async fn run_sql(&self, statement: &str) -> Result<()> {
        Ok(self.connect_database().await?.batch_execute(statement).await?)
    }
}

fn get_binary_path() -> Result<OsString> {
    std::env::var_os("HOLDFAST_BIN").context("HOLDFAST_BIN is not set; set it, or use benches/run")
}

fn build_serve_command(address: SocketAddr, admin_token: &str) -> Result<Command> {
    let mut command = Command::new(get_binary_path()?);
    command
        .args(["serve", "--log-format", "json", "--listen", &address.to_string()])
        .env("HOLDFAST_ADMIN_TOKEN", admin_token)
        // The benchmark must never write to a database that the user's environment names.
        .env_remove("DATABASE_URL");
    Ok(command)
}

fn format_database_url(socket_directory: &Path) -> String {
    format!("postgres:///postgres?host={}&user=holdfast", socket_directory.display())
}

/// The response to a request that creates a token.
#[derive(Deserialize)]
pub struct IssuedToken {
    pub token: String,
}

async fn create_token(admin: &mut Connection, role: &str) -> Result<String> {
    let body = json!({"name": format!("bench-{role}"), "role": role}).to_string();
    let response = admin.post("/v1/admin/tokens", body.as_bytes()).await?;
    Ok(response.expect_json::<IssuedToken>(201)?.token)
}

impl System for Holdfast {
    type Client = Client;

    fn get_pids(&self) -> Vec<i32> {
        vec![self.daemon.pid()]
    }

    async fn load_background_locks(&mut self, lock_count: usize) -> Result<()> {
        let rows = BackgroundRows { live_count: lock_count, expired_count: 0 };
        rows.load_datasets(self).await?;
        rows.load_features(self).await
    }

    async fn get_version(&self) -> Result<String> {
        let query = "SELECT split_part(current_setting('server_version'), ' ', 1)";
        let row = self.connect_database().await?.query_one(query, &[]).await?;
        let postgres_version: &str = row.try_get(0)?;
        Ok(format!(
            "holdfast {} on PostgreSQL {postgres_version}",
            read_version(get_binary_path()?)?
        ))
    }

    async fn create_client(&self, holder: String) -> Result<Client> {
        Ok(Client { curator: self.create_named_curator(holder), job: self.create_job() })
    }
}

/// A client for both kinds of lock. Its two connections open on first use, so a workload that uses
/// one kind has one connection per client.
pub struct Client {
    curator: Curator,
    job: Job,
}

impl LockClient for Client {
    async fn acquire_locks(&mut self, ids: &[u64]) -> Result<()> {
        self.curator.acquire_locks(ids).await
    }

    async fn release_locks(&mut self, ids: &[u64]) -> Result<()> {
        self.curator.release_locks(ids).await
    }

    async fn refresh_lock(&mut self, id: u64) -> Result<()> {
        self.curator.refresh_locks(&[id]).await
    }

    async fn read_locks(&mut self, ids: &[u64], held_ids: &[u64]) -> Result<()> {
        self.curator.read_locks(ids, held_ids).await
    }

    async fn cycle_feature_lock(&mut self, id: u64) -> Result<()> {
        self.job.cycle_locks(&[LockEntry::exclusive(id)]).await
    }
}
