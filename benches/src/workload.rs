//! The workloads that run on both holdfast and its peers.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use futures_util::future::try_join_all;

use crate::ids;
use crate::load::{self, Latencies, Measurement};
use crate::systems::{LockClient, System};

/// A *cycle* is an acquire followed by a release.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    /// acquire + release
    Cycle,
    /// acquire + release, one client
    SingleClientCycle,
    /// refresh
    Refresh,
    /// read one
    Read,
    /// read 1,000 ids, a tenth held
    QuerySparse,
    /// read 1,000 ids, all held
    QueryFull,
    /// bulk acquire + release of 500
    BulkCycle,
    /// exclusive feature lock + release
    FeatureCycle,
}

impl Workload {
    pub fn get_client_count(self) -> usize {
        match self {
            Self::SingleClientCycle => 1,
            _ if self.is_bulk() => 4,
            _ => 64,
        }
    }

    pub fn is_bulk(self) -> bool {
        self.get_id_layout().ids_per_batch > 1
    }

    fn get_id_layout(self) -> IdLayout {
        let (batch_count, ids_per_batch, held_per_batch) = match self {
            Self::Cycle | Self::SingleClientCycle | Self::FeatureCycle => (256, 1, 0),
            // A peer refreshes a client's lease and not one lock, so a client has only one lock.
            Self::Refresh => (1, 1, 1),
            Self::Read => (8, 1, 1),
            Self::QuerySparse => (2, 1000, 100),
            Self::QueryFull => (2, 1000, 1000),
            Self::BulkCycle => (8, 500, 0),
        };
        IdLayout { batch_count, ids_per_batch, held_per_batch }
    }

    pub async fn measure_rate(
        self,
        system: &impl System,
        duration: Duration,
    ) -> Result<Measurement> {
        let mut workers = WorkerPool::new(system, self, self.get_client_count()).await?;
        let measurement = workers.measure_rate(duration).await?;
        workers.release_held_locks().await?;
        Ok(measurement)
    }
}

/// The ids of one client. Each operation uses one batch, and the batches are used round-robin.
#[derive(Clone, Copy)]
struct IdLayout {
    batch_count: usize,
    ids_per_batch: usize,
    /// This many ids at the start of each batch stay locked throughout the measurement.
    held_per_batch: usize,
}

/// The clients of one workload, each with its own ids.
pub struct WorkerPool<Client> {
    server_pids: Vec<i32>,
    workers: Vec<Worker<Client>>,
}

impl<Client: LockClient> WorkerPool<Client> {
    pub async fn new(
        system: &impl System<Client = Client>,
        workload: Workload,
        client_count: usize,
    ) -> Result<Self> {
        Self::with_layout(system, workload, client_count, workload.get_id_layout()).await
    }

    /// Gives each client `batch_count` batches of ids, instead of the workload's default number.
    pub async fn with_batch_count(
        system: &impl System<Client = Client>,
        workload: Workload,
        batch_count: usize,
    ) -> Result<Self> {
        let layout = IdLayout { batch_count, ..workload.get_id_layout() };
        Self::with_layout(system, workload, workload.get_client_count(), layout).await
    }

    async fn with_layout(
        system: &impl System<Client = Client>,
        workload: Workload,
        client_count: usize,
        layout: IdLayout,
    ) -> Result<Self> {
        let workers = (0..client_count).map(async |_| {
            let client = system.create_client(ids::allocate_name()).await?;
            Worker::new(client, workload, layout).await
        });
        Ok(Self { server_pids: system.get_pids(), workers: try_join_all(workers).await? })
    }

    pub fn iter_ids(&self) -> impl Iterator<Item = u64> {
        let batches = self.workers.iter().flat_map(|worker| &worker.batches);
        batches.flatten().copied()
    }

    /// Runs the workload for `duration`, with no warm-up.
    pub async fn run_load(&mut self, duration: Duration) -> Result<Latencies> {
        load::run_closed_loop(&mut self.workers, duration, Worker::run_operation).await
    }

    pub async fn measure_rate(&mut self, duration: Duration) -> Result<Measurement> {
        let Self { server_pids, workers } = self;
        load::measure_closed_loop(server_pids, workers, duration, Worker::run_operation).await
    }

    pub async fn release_held_locks(self) -> Result<()> {
        try_join_all(self.workers.into_iter().map(Worker::release_held_locks)).await.map(drop)
    }
}

struct Worker<Client> {
    client: Client,
    workload: Workload,
    batches: Vec<Vec<u64>>,
    held_per_batch: usize,
    batch_index: usize,
}

impl<Client: LockClient> Worker<Client> {
    async fn new(mut client: Client, workload: Workload, layout: IdLayout) -> Result<Self> {
        let IdLayout { batch_count, ids_per_batch, held_per_batch } = layout;
        let batches: Vec<_> = (0..batch_count).map(|_| ids::allocate_ids(ids_per_batch)).collect();
        for ids in iter_held_ids(&batches, held_per_batch) {
            client.acquire_locks(ids).await?;
        }
        Ok(Self { client, workload, batches, held_per_batch, batch_index: 0 })
    }

    async fn run_operation(&mut self) -> Result<()> {
        self.batch_index = (self.batch_index + 1) % self.batches.len();
        let (client, ids) = (&mut self.client, &self.batches[self.batch_index]);
        match self.workload {
            Workload::Cycle | Workload::SingleClientCycle | Workload::BulkCycle => {
                client.cycle_locks(ids).await
            }
            Workload::Refresh => client.refresh_lock(ids[0]).await,
            Workload::Read | Workload::QuerySparse | Workload::QueryFull => {
                client.read_locks(ids, &ids[..self.held_per_batch]).await
            }
            Workload::FeatureCycle => client.cycle_feature_lock(ids[0]).await,
        }
    }

    async fn release_held_locks(mut self) -> Result<()> {
        for ids in iter_held_ids(&self.batches, self.held_per_batch) {
            self.client.release_locks(ids).await?;
        }
        Ok(())
    }
}

/// Yields the held ids of each batch, or nothing if `held_per_batch` is 0.
fn iter_held_ids(batches: &[Vec<u64>], held_per_batch: usize) -> impl Iterator<Item = &[u64]> {
    batches.iter().map(move |ids| &ids[..held_per_batch]).filter(|ids| !ids.is_empty())
}
