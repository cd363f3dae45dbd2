//! Redis, flushing its log before each reply. A lock is a key that expires.

use std::cell::Cell;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Script};

use super::{LockClient, System};
use crate::daemon::{Daemon, find_free_addresses, read_version};
use crate::ids;
use crate::lock::{self, BACKGROUND_LEASE_SECONDS, LEASE_SECONDS, Lock};

/// Arguments: the lease in seconds, then one value for each key.
static ACQUIRE_SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    build_counting_script("redis.call('SET', key, ARGV[index + 1], 'NX', 'EX', ARGV[1])")
});
/// Argument: the client's `owner_pattern`.
static RELEASE_SCRIPT: LazyLock<Script> =
    LazyLock::new(|| build_counting_script(&format!("{IS_OWNER} and redis.call('DEL', key)")));
/// Arguments: the client's `owner_pattern`, and the lease in seconds.
static REFRESH_SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    build_counting_script(&format!("{IS_OWNER} and redis.call('EXPIRE', key, ARGV[2])"))
});

/// A Lua condition: the value of `key` contains `owner_pattern`. That is cheaper than decoding it.
const IS_OWNER: &str = "string.find(redis.call('GET', key) or '', ARGV[1], 1, true)";

/// Builds a script that evaluates the Lua `expression` for each key, and counts the true results.
fn build_counting_script(expression: &str) -> Script {
    Script::new(&format!(
        "local count = 0
         for index, key in ipairs(KEYS) do if {expression} then count = count + 1 end end
         return count"
    ))
}

pub struct Redis {
    daemon: Daemon,
    /// The clients share these, which pipelines their commands. With two connections, the driver
    /// and Redis can work concurrently.
    connections: [MultiplexedConnection; 2],
    client_count: Cell<usize>,
}

impl Redis {
    pub async fn start() -> Result<Self> {
        let [address] = find_free_addresses()?;
        let mut daemon = Daemon::spawn(|directory| {
            let mut command = Command::new("redis-server");
            command
                .args(["--bind", "127.0.0.1", "--port", &address.port().to_string()])
                .args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""])
                .arg("--dir")
                .arg(directory);
            command
        })?;
        let client = redis::Client::open(format!("redis://{address}"))?;
        let config =
            AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(256);
        let open_connection = async || {
            let connecting = client.get_multiplexed_async_connection_with_config(&config);
            Ok(connecting.await?)
        };
        let connections =
            [daemon.wait_until_ready(&open_connection).await?, open_connection().await?];
        Ok(Self { daemon, connections, client_count: Cell::new(0) })
    }
}

impl System for Redis {
    type Client = Client;

    fn get_pids(&self) -> Vec<i32> {
        vec![self.daemon.pid()]
    }

    async fn load_background_locks(&mut self, lock_count: usize) -> Result<()> {
        let mut loader = Client {
            lease_seconds: BACKGROUND_LEASE_SECONDS,
            ..self.create_client("background".to_owned()).await?
        };
        for ids in ids::list_background_ids(lock_count).chunks(2000) {
            loader.acquire_locks(ids).await?;
        }
        Ok(())
    }

    async fn get_version(&self) -> Result<String> {
        Ok(format!("Redis {}", read_version("redis-server")?))
    }

    async fn create_client(&self, holder: String) -> Result<Client> {
        let client_index = self.client_count.replace(self.client_count.get() + 1);
        Ok(Client {
            connection: self.connections[client_index % self.connections.len()].clone(),
            owner_pattern: format!(r#""lockedBy":"{holder}""#),
            holder,
            lease_seconds: LEASE_SECONDS,
        })
    }
}

pub struct Client {
    connection: MultiplexedConnection,
    holder: String,
    /// The part of a stored value that identifies this client as the holder.
    owner_pattern: String,
    lease_seconds: i64,
}

impl LockClient for Client {
    async fn acquire_locks(&mut self, ids: &[u64]) -> Result<()> {
        let encode_value = lock::build_value_encoder(&self.holder);
        let granted_count = if let &[id] = ids {
            let mut command = redis::cmd("SET");
            command.arg((lock::format_key(id), encode_value(id), "NX", "EX", self.lease_seconds));
            usize::from(command.query_async::<bool>(&mut self.connection).await?)
        } else {
            let mut script = ACQUIRE_SCRIPT.arg(self.lease_seconds);
            for &id in ids {
                script.key(lock::format_key(id)).arg(encode_value(id));
            }
            script.invoke_async(&mut self.connection).await?
        };
        ensure!(granted_count == ids.len(), "Redis granted {granted_count} of {} locks", ids.len());
        Ok(())
    }

    async fn release_locks(&mut self, ids: &[u64]) -> Result<()> {
        let mut script = RELEASE_SCRIPT.key(format_keys(ids));
        script.arg(&self.owner_pattern);
        let released_count: usize = script.invoke_async(&mut self.connection).await?;
        ensure!(
            released_count == ids.len(),
            "Redis released {released_count} of {} locks",
            ids.len()
        );
        Ok(())
    }

    async fn refresh_lock(&mut self, id: u64) -> Result<()> {
        let mut script = REFRESH_SCRIPT.key(lock::format_key(id));
        script.arg(&self.owner_pattern).arg(self.lease_seconds);
        let is_refreshed: bool = script.invoke_async(&mut self.connection).await?;
        ensure!(is_refreshed, "Redis did not refresh lock {id}");
        Ok(())
    }

    async fn read_locks(&mut self, ids: &[u64], held_ids: &[u64]) -> Result<()> {
        let mut command = redis::cmd("MGET");
        command.arg(format_keys(ids));
        let values: Vec<Option<Vec<u8>>> = command.query_async(&mut self.connection).await?;
        let locks = values.iter().flatten().map(|value| Lock::from_json(value));
        lock::expect_locks(locks, held_ids, &self.holder)
    }
}

fn format_keys(ids: &[u64]) -> Vec<String> {
    ids.iter().copied().map(lock::format_key).collect()
}
