//! Write throughput with and without connected watchers.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;

use super::IDS_PER_WATCHER;
use super::watcher::Watcher;
use crate::ids;
use crate::load::sample_medians;
use crate::report::{self, format_number, format_percent, print_row};
use crate::systems::holdfast::{Client, Holdfast};
use crate::workload::{WorkerPool, Workload};

const WATCHER_COUNT: usize = 100;

pub async fn measure_write_rates(
    service: &Holdfast,
    duration: Duration,
    rounds: u32,
) -> Result<()> {
    let mut writers =
        WorkerPool::new(service, Workload::Cycle, Workload::Cycle.get_client_count()).await?;
    let unchanged_ids = ids::allocate_ids(IDS_PER_WATCHER);
    let written_ids = fastrand::choose_multiple(writers.iter_ids(), IDS_PER_WATCHER);
    let take_sample = async || {
        let baseline_rate = writers.measure_rate(duration).await?.rate;
        let mut measure_rate =
            async |ids| measure_with_watchers(service, &mut writers, ids, duration).await;
        Ok([
            baseline_rate,
            measure_rate(Some(&unchanged_ids)).await?,
            measure_rate(Some(&written_ids)).await?,
            measure_rate(None).await?,
        ])
    };
    let rates = sample_medians(rounds, take_sample).await?;

    report::print_table_header(
        &format!("Acquire + release per second, with {WATCHER_COUNT} watchers"),
        "Watched ids | Rate | Relative rate",
    );
    let labels = ["no watchers", "1,000 unchanged ids", "1,000 ids being written", "all ids"];
    for (label, rate) in labels.into_iter().zip(rates) {
        print_row!(label, format_number(rate), format_percent(rate / rates[0]));
    }
    Ok(())
}

async fn measure_with_watchers(
    service: &Holdfast,
    writers: &mut WorkerPool<Client>,
    watched_ids: Option<&[u64]>,
    duration: Duration,
) -> Result<f64> {
    let mut watchers = Vec::new();
    for _ in 0..WATCHER_COUNT {
        watchers.push(Watcher::open(service, watched_ids, 0).await?);
    }
    tokio::select! {
        measurement = writers.measure_rate(duration) => Ok(measurement?.rate),
        Err(error) = try_join_all(watchers.iter_mut().map(Watcher::discard_events)) => Err(error),
    }
}
