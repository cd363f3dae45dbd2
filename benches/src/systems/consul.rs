//! Consul, as one server with its log on disk. A lock is a key acquired by the client's session.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::json;

use super::{LockClient, System};
use crate::daemon::{Daemon, find_free_addresses, read_version};
use crate::http::Connection;
use crate::ids;
use crate::lock::{self, BACKGROUND_LEASE_SECONDS, LEASE_SECONDS, Lock};

const MAX_TRANSACTION_KEYS: usize = 64;
const LOADER_COUNT: usize = 4;

pub struct Consul {
    daemon: Daemon,
    address: SocketAddr,
}

impl Consul {
    pub async fn start() -> Result<Self> {
        let [address, raft_address, gossip_address] = find_free_addresses()?;
        // A snapshot of a million keys would last for a whole round, so snapshots are disabled.
        let settings = format!(
            "ports {{ http = {}, server = {}, serf_lan = {}, serf_wan = -1, dns = -1 }}
             performance {{ raft_multiplier = 1 }}
             raft_snapshot_threshold = 1000000000
             disable_update_check = true",
            address.port(),
            raft_address.port(),
            gossip_address.port(),
        );
        let mut daemon = Daemon::spawn(|directory| {
            let mut command = Command::new("consul");
            command
                .args(["agent", "-server", "-bootstrap", "-node=bench"])
                .args(["-bind=127.0.0.1", "-log-level=warn", "-hcl", &settings])
                .arg("-data-dir")
                .arg(directory.join("data"));
            command
        })?;
        let probe = async || Client::open(address, "probe".to_owned(), LEASE_SECONDS).await;
        daemon.wait_until_ready(probe).await?;
        Ok(Self { daemon, address })
    }
}

impl System for Consul {
    type Client = Client;

    fn get_pids(&self) -> Vec<i32> {
        vec![self.daemon.pid()]
    }

    async fn load_background_locks(&mut self, lock_count: usize) -> Result<()> {
        let ids = ids::list_background_ids(lock_count);
        let loaders = ids.chunks(lock_count.div_ceil(LOADER_COUNT)).map(async |loader_ids| {
            let mut loader =
                Client::open(self.address, "background".to_owned(), BACKGROUND_LEASE_SECONDS)
                    .await?;
            for ids in loader_ids.chunks(MAX_TRANSACTION_KEYS) {
                loader.acquire_in_transaction(ids).await?;
            }
            anyhow::Ok(())
        });
        try_join_all(loaders).await.map(drop)
    }

    async fn get_version(&self) -> Result<String> {
        Ok(format!("Consul {}", read_version("consul")?))
    }

    async fn create_client(&self, holder: String) -> Result<Client> {
        Client::open(self.address, holder, LEASE_SECONDS).await
    }
}

pub struct Client {
    http: Connection,
    holder: String,
    session: String,
}

#[derive(Deserialize)]
struct Session<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
}

impl Client {
    async fn open(address: SocketAddr, holder: String, lease_seconds: i64) -> Result<Self> {
        let mut http = Connection::new(address);
        let ttl = format!("{lease_seconds}s");
        let body = json!({"TTL": ttl, "Behavior": "delete", "LockDelay": "0s"}).to_string();
        let response = http.send_request("PUT", "/v1/session/create", body.as_bytes()).await?;
        let session = response.expect_json::<Session>(200)?.id.to_owned();
        Ok(Self { http, holder, session })
    }

    async fn acquire_in_transaction(&mut self, ids: &[u64]) -> Result<()> {
        let encode_value = lock::build_value_encoder(&self.holder);
        let operations = Vec::from_iter(ids.iter().map(|&id| {
            let (key, value) = (lock::format_key(id), BASE64_STANDARD.encode(encode_value(id)));
            json!({"KV": {"Verb": "lock", "Key": key, "Value": value, "Session": self.session}})
        }));
        let body = serde_json::to_vec(&operations)?;
        self.http.send_request("PUT", "/v1/txn", &body).await?.expect_text(200).map(drop)
    }

    async fn write_key(&mut self, action: &str, id: u64, value: &[u8]) -> Result<()> {
        let target = format_args!("/v1/kv/{}?{action}={}", lock::format_key(id), self.session);
        let succeeded: bool =
            self.http.send_request("PUT", target, value).await?.expect_json(200)?;
        ensure!(succeeded, "Consul refused to {action} lock {id}");
        Ok(())
    }
}

impl LockClient for Client {
    async fn acquire_locks(&mut self, ids: &[u64]) -> Result<()> {
        let id = expect_single_id(ids)?;
        let value = lock::build_value_encoder(&self.holder)(id);
        self.write_key("acquire", id, &value).await
    }

    async fn release_locks(&mut self, ids: &[u64]) -> Result<()> {
        self.write_key("release", expect_single_id(ids)?, b"").await
    }

    /// Refreshes the session, which Consul does in memory.
    async fn refresh_lock(&mut self, _: u64) -> Result<()> {
        let target = format_args!("/v1/session/renew/{}", self.session);
        let response = self.http.send_request("PUT", target, b"").await?;
        let [refreshed]: [Session; 1] = response.expect_json(200)?;
        ensure!(
            refreshed.id == self.session,
            "expected session {}, got {}",
            self.session,
            refreshed.id
        );
        Ok(())
    }

    /// Reads only the raw value. That shows whether the lock is held, because a release
    /// empties the value and an expiry deletes it.
    async fn read_locks(&mut self, ids: &[u64], held_ids: &[u64]) -> Result<()> {
        let target =
            format_args!("/v1/kv/{}?consistent&raw", lock::format_key(expect_single_id(ids)?));
        let response = self.http.get(target).await?;
        response.expect_json::<Lock>(200)?.expect_held_by(expect_single_id(held_ids)?, &self.holder)
    }
}

fn expect_single_id(ids: &[u64]) -> Result<u64> {
    match ids {
        [id] => Ok(*id),
        _ => bail!(
            "expected 1 id, got {}: bulk workloads exceed Consul's {MAX_TRANSACTION_KEYS} keys \
             per transaction",
            ids.len()
        ),
    }
}
