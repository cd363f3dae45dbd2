//! etcd, as one member, over gRPC. A lock is a key attached to the client's lease.

mod grpc;
mod messages;

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{LockClient, QueueClient, System};
use crate::daemon::{Daemon, find_free_addresses, read_version};
use crate::ids;
use crate::lock::{self, BACKGROUND_LEASE_SECONDS, LEASE_SECONDS, Lock};
use grpc::{Call, Channel};
use messages::{
    Action, Compare, KeyRequest, LeaseGrantRequest, LeaseKeepAliveRequest, LeaseResponse,
    LockRequest, LockResponse, Put, RangeResponse, RequestOp, TxnRequest, TxnResponse,
};

pub struct Etcd {
    daemon: Daemon,
    address: SocketAddr,
    /// Shared by all clients, so that their frames share system calls.
    channel: Channel,
}

impl Etcd {
    pub async fn start() -> Result<Self> {
        let [address, peer_address] = find_free_addresses()?;
        let mut daemon = Daemon::spawn(|directory| {
            let mut command = Command::new("etcd");
            command
                .args(["--name=bench", "--logger=zap", "--log-level=error"])
                .args(["--max-txn-ops=10000", "--quota-backend-bytes=8000000000"])
                .arg(format!("--listen-client-urls=http://{address}"))
                .arg(format!("--advertise-client-urls=http://{address}"))
                .arg(format!("--listen-peer-urls=http://{peer_address}"))
                .arg(format!("--initial-advertise-peer-urls=http://{peer_address}"))
                .arg(format!("--initial-cluster=bench=http://{peer_address}"))
                .arg("--data-dir")
                .arg(directory.join("data"));
            command
        })?;
        let channel = connect_when_ready(&mut daemon, address).await?;
        Ok(Self { daemon, address, channel })
    }

    async fn create_leased_client(&self, holder: String, ttl_seconds: i64) -> Result<Client> {
        let mut channel = self.channel.clone();
        let lease = grant_lease(&mut channel, ttl_seconds).await?;
        Ok(Client { channel, holder, lease, keep_alive_call: None })
    }
}

impl System for Etcd {
    type Client = Client;

    fn get_pids(&self) -> Vec<i32> {
        vec![self.daemon.pid()]
    }

    async fn load_background_locks(&mut self, lock_count: usize) -> Result<()> {
        let mut loader =
            self.create_leased_client("background".to_owned(), BACKGROUND_LEASE_SECONDS).await?;
        for ids in ids::list_background_ids(lock_count).chunks(2000) {
            loader.acquire_locks(ids).await?;
        }
        // Large transactions leave etcd several times slower at small ones, until it is restarted.
        self.daemon.restart_process()?;
        self.channel = connect_when_ready(&mut self.daemon, self.address).await?;
        Ok(())
    }

    async fn get_version(&self) -> Result<String> {
        Ok(format!("etcd {}", read_version("etcd")?))
    }

    async fn create_client(&self, holder: String) -> Result<Client> {
        self.create_leased_client(holder, LEASE_SECONDS).await
    }
}

async fn connect_when_ready(daemon: &mut Daemon, address: SocketAddr) -> Result<Channel> {
    let probe = async || {
        let mut channel = Channel::connect(address).await?;
        grant_lease(&mut channel, LEASE_SECONDS).await?;
        Ok(channel)
    };
    daemon.wait_until_ready(probe).await
}

async fn grant_lease(channel: &mut Channel, ttl_seconds: i64) -> Result<i64> {
    let grant = LeaseGrantRequest { ttl_seconds };
    let lease: LeaseResponse = channel.call_unary("/etcdserverpb.Lease/LeaseGrant", &grant).await?;
    Ok(lease.id)
}

pub struct Client {
    channel: Channel,
    holder: String,
    lease: i64,
    /// The keep-alive stream, which the first refresh opens and later ones reuse.
    keep_alive_call: Option<Call>,
}

/// Runs all the actions in one transaction, and fails unless all the conditions hold.
async fn run_transaction(
    channel: &mut Channel,
    conditions: impl IntoIterator<Item = Compare>,
    actions: impl Iterator<Item = Action>,
) -> Result<TxnResponse> {
    let transaction = TxnRequest {
        conditions: conditions.into_iter().collect(),
        operations: actions.map(Some).map(|action| RequestOp { action }).collect(),
    };
    let response: TxnResponse = channel.call_unary("/etcdserverpb.KV/Txn", &transaction).await?;
    ensure!(
        response.succeeded && response.responses.len() == transaction.operations.len(),
        "an etcd transaction of {} operations failed: succeeded={}, {} responses",
        transaction.operations.len(),
        response.succeeded,
        response.responses.len()
    );
    Ok(response)
}

impl LockClient for Client {
    async fn acquire_locks(&mut self, ids: &[u64]) -> Result<()> {
        let encode_value = lock::build_value_encoder(&self.holder);
        let conditions = ids.iter().map(|&id| Compare::key_absent(lock::format_key(id)));
        let puts = ids.iter().map(|&id| {
            Action::Put(Put {
                key: lock::format_key(id),
                value: encode_value(id),
                lease: self.lease,
            })
        });
        run_transaction(&mut self.channel, conditions, puts).await.map(drop)
    }

    async fn release_locks(&mut self, ids: &[u64]) -> Result<()> {
        let conditions =
            ids.iter().map(|&id| Compare::key_has_lease(lock::format_key(id), self.lease));
        let deletes = ids.iter().map(|&id| Action::Delete(build_key_request(id)));
        run_transaction(&mut self.channel, conditions, deletes).await.map(drop)
    }

    /// Refreshes the lease, which etcd does in memory.
    async fn refresh_lock(&mut self, _: u64) -> Result<()> {
        let request = LeaseKeepAliveRequest { lease: self.lease };
        let keep_alive_call = match &mut self.keep_alive_call {
            Some(keep_alive_call) => {
                keep_alive_call.send_message(&request).map(|()| keep_alive_call)?
            }
            empty_slot => {
                let method = "/etcdserverpb.Lease/LeaseKeepAlive";
                empty_slot.insert(self.channel.open_call(method, &request, false).await?)
            }
        };
        let lease: LeaseResponse = keep_alive_call.receive_message().await?;
        ensure!(
            lease.id == self.lease && lease.ttl_seconds > 0,
            "etcd lease {} has expired",
            self.lease
        );
        Ok(())
    }

    async fn read_locks(&mut self, ids: &[u64], held_ids: &[u64]) -> Result<()> {
        let ranges: Vec<RangeResponse> = if let &[id] = ids {
            vec![self.channel.call_unary("/etcdserverpb.KV/Range", &build_key_request(id)).await?]
        } else {
            let gets = ids.iter().map(|&id| Action::Get(build_key_request(id)));
            let responses = run_transaction(&mut self.channel, [], gets).await?.responses;
            responses.into_iter().filter_map(|response| response.range).collect()
        };
        let key_values = ranges.iter().filter_map(|range| range.key_value.as_ref());
        let locks = key_values.map(|key_value| Lock::from_json(&key_value.value));
        lock::expect_locks(locks, held_ids, &self.holder)
    }
}

/// Uses etcd's lock service.
impl QueueClient for Client {
    type Grant = KeyRequest;

    async fn wait_for_lock(&mut self, id: u64) -> Result<KeyRequest> {
        let request = LockRequest { name: lock::format_key(id), lease: self.lease };
        let LockResponse { key } = self.channel.call_unary("/v3lockpb.Lock/Lock", &request).await?;
        Ok(KeyRequest { key })
    }

    async fn release_grant(&mut self, grant: KeyRequest) -> Result<()> {
        self.channel.call_unary("/v3lockpb.Lock/Unlock", &grant).await
    }
}

fn build_key_request(id: u64) -> KeyRequest {
    KeyRequest { key: lock::format_key(id) }
}
