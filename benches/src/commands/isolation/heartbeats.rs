//! A well-behaved client that holds every kind of lease, and times its refreshes during a load.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::oneshot;
use tokio::{time::sleep, try_join};

use crate::ids;
use crate::load::{Latencies, run_with_timeout};
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::job::LockEntry;

const RUN_DATASET_COUNT: usize = 200;
const BULK_REFRESH_DATASET_COUNT: usize = 100;
const FEATURE_COUNT: usize = 20;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);

pub struct LoadResult {
    /// The number of requests that the load sent.
    pub request_count: usize,
    pub heartbeats: Latencies,
}

pub struct LeaseHolder<'a> {
    service: &'a Holdfast,
    /// The holder's curator name, run id and process.
    name: String,
    sorted_dataset_ids: Vec<u64>,
    pub feature_entries: Vec<LockEntry>,
}

impl<'a> LeaseHolder<'a> {
    /// Acquires the datasets of one run, and exclusive feature locks.
    pub async fn new(service: &'a Holdfast) -> Result<Self> {
        let name = ids::allocate_name();
        let mut sorted_dataset_ids = ids::allocate_ids(RUN_DATASET_COUNT);
        sorted_dataset_ids.sort_unstable();
        let feature_entries =
            LockEntry::build_list(&ids::allocate_ids(FEATURE_COUNT), LockEntry::exclusive);
        let mut curator = service.create_named_curator(name.clone()).with_run();
        curator.acquire_locks(&sorted_dataset_ids).await?;
        service.create_named_job(name.clone()).acquire_locks(&feature_entries).await?;
        Ok(Self { service, name, sorted_dataset_ids, feature_entries })
    }

    /// Sends heartbeats of four kinds until `load` returns its request count: for one dataset, many
    /// datasets, the run and the features. Fails if any heartbeat fails.
    ///
    /// The heartbeats run on their own thread, so that their latency does not include the time that
    /// the driver spends on the load.
    pub async fn time_heartbeats_during(
        &self,
        load: impl Future<Output = Result<usize>>,
    ) -> Result<LoadResult> {
        let [mut single, mut bulk, mut run] = std::array::from_fn(|_| {
            self.service.create_named_curator(self.name.clone()).with_run()
        });
        let mut job = self.service.create_named_job(self.name.clone());
        let (ids, entries) = (self.sorted_dataset_ids.clone(), self.feature_entries.clone());
        // No value is sent: dropping `stop_on_drop` closes the channel, which ends the heartbeats.
        let (stop_signal, stop_on_drop) = oneshot::channel::<()>();

        let heartbeat_thread = tokio::task::spawn_blocking(move || {
            let timer = HeartbeatTimer { stop_signal, latencies: RefCell::default() };
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let bulk_ids = &ids[..BULK_REFRESH_DATASET_COUNT];
            runtime.block_on(async {
                try_join!(
                    timer.repeat_until_stopped(async || single.refresh_locks(&ids[..1]).await),
                    timer.repeat_until_stopped(async || bulk.refresh_locks(bulk_ids).await),
                    timer.repeat_until_stopped(async || run.refresh_run(&ids).await),
                    timer.repeat_until_stopped(async || job.refresh_locks(&entries).await),
                )
            })?;
            anyhow::Ok(timer.latencies.into_inner())
        });
        let load_result = load.await;
        drop(stop_on_drop);
        let heartbeats = heartbeat_thread.await?.context("a heartbeat failed")?;
        Ok(LoadResult { request_count: load_result?, heartbeats })
    }
}

struct HeartbeatTimer {
    stop_signal: oneshot::Sender<()>,
    latencies: RefCell<Latencies>,
}

impl HeartbeatTimer {
    async fn repeat_until_stopped(
        &self,
        mut send_heartbeat: impl AsyncFnMut() -> Result<()>,
    ) -> Result<()> {
        loop {
            let started_at = Instant::now();
            run_with_timeout(send_heartbeat()).await?;
            self.latencies.borrow_mut().record_latency(started_at.elapsed());
            sleep(HEARTBEAT_INTERVAL).await;
            if self.stop_signal.is_closed() {
                return Ok(());
            }
        }
    }
}
