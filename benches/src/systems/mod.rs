//! The systems under test. Each uses its fastest way to implement a safe lock: writes check the
//! owner and are flushed to disk, and reads are never stale.

pub mod consul;
pub mod etcd;
pub mod holdfast;
pub mod redis;

use anyhow::Result;

/// A running server.
pub trait System {
    type Client: LockClient;

    fn get_pids(&self) -> Vec<i32>;

    async fn get_version(&self) -> Result<String>;

    /// Loads `lock_count` background locks, which expire after a day.
    async fn load_background_locks(&mut self, lock_count: usize) -> Result<()>;

    /// Creates a client that locks as `holder`, and its lease or session if the system needs one.
    async fn create_client(&self, holder: String) -> Result<Self::Client>;
}

/// One client. Every method fails unless the response confirms the operation for every id.
pub trait LockClient {
    async fn acquire_locks(&mut self, ids: &[u64]) -> Result<()>;

    async fn release_locks(&mut self, ids: &[u64]) -> Result<()>;

    async fn refresh_lock(&mut self, id: u64) -> Result<()>;

    /// Reads and decodes the locks on `ids`, of which this client must hold exactly `held_ids`.
    async fn read_locks(&mut self, ids: &[u64], held_ids: &[u64]) -> Result<()>;

    /// Acquires and releases the locks on `ids`.
    async fn cycle_locks(&mut self, ids: &[u64]) -> Result<()> {
        self.acquire_locks(ids).await?;
        self.release_locks(ids).await
    }

    /// Acquires and releases an exclusive feature lock. A peer uses its ordinary mutex.
    async fn cycle_feature_lock(&mut self, id: u64) -> Result<()> {
        self.cycle_locks(&[id]).await
    }
}

/// A client of a system that grants a lock to its waiters in arrival order. Consul and Redis have
/// no such queue.
pub trait QueueClient {
    type Grant;

    async fn wait_for_lock(&mut self, id: u64) -> Result<Self::Grant>;

    async fn release_grant(&mut self, grant: Self::Grant) -> Result<()>;
}
