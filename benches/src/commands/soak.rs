//! Minutes of steady load, to show whether the rates stay constant and whether the tables and
//! memory stop growing.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use futures_util::future::try_join_all;

use super::{build_positive_parser, parse_seconds, start_and_print_preamble};
use crate::background::{BackgroundOptions, BackgroundRows};
use crate::load::time_request;
use crate::report::{
    self, format_count, format_megabytes, format_millis, format_number, format_percent, get_label,
    print_row,
};
use crate::systems::holdfast::Holdfast;
use crate::usage::take_peak_rss;
use crate::workload::{WorkerPool, Workload};

/// The workloads that run concurrently, each with its number of clients.
const WORKLOAD_MIX: [(Workload, usize); 3] =
    [(Workload::Refresh, 32), (Workload::Cycle, 16), (Workload::FeatureCycle, 16)];

#[derive(Args)]
pub struct Options {
    /// The duration of each round
    #[arg(long, default_value = "60", value_parser = parse_seconds)]
    seconds: Duration,
    /// The number of rounds, which run without a pause
    #[arg(long, default_value = "5", value_parser = build_positive_parser())]
    rounds: u32,
    #[command(flatten)]
    background: BackgroundOptions,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let service = start_and_print_preamble().await?;
    measure_steady_load(&service, options.seconds, options.rounds).await?;
    measure_active_list(&service, options.background.live_count()).await
}

async fn measure_steady_load(service: &Holdfast, duration: Duration, rounds: u32) -> Result<()> {
    let pools = WORKLOAD_MIX
        .map(|(workload, client_count)| WorkerPool::new(service, workload, client_count));
    let mut pools = try_join_all(pools).await?;
    let labels = WORKLOAD_MIX.map(|(workload, client_count)| {
        format!("{} ({client_count} clients)", get_label(&workload))
    });
    report::print_table_header(
        &format!("Operations per second, in rounds of {duration:?}"),
        &format!(
            "Round | {} | Total, relative to round 1 | Curation table | Feature tables | Peak RSS",
            labels.join(" | ")
        ),
    );
    let mut first_total = None;
    for round in 1..=rounds {
        let results = try_join_all(pools.iter_mut().map(|pool| pool.run_load(duration))).await?;
        let rates =
            results.iter().map(|latencies| latencies.count() as f64 / duration.as_secs_f64());
        let total: f64 = rates.clone().sum();
        print_row!(
            round,
            rates.map(format_number).collect::<Vec<_>>().join(" | "),
            format_percent(total / *first_total.get_or_insert(total)),
            format_megabytes(query_table_bytes(service, "curation").await?),
            format_megabytes(query_table_bytes(service, "feature").await?),
            format_megabytes(take_peak_rss(service.pid())?),
        );
    }
    try_join_all(pools.into_iter().map(WorkerPool::release_held_locks)).await.map(drop)
}

/// Returns the total size, with indexes, of the tables whose names start with `name_prefix`.
async fn query_table_bytes(service: &Holdfast, name_prefix: &str) -> Result<u64> {
    let query = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables
                 WHERE schemaname = 'holdfast' AND starts_with(relname, $1)";
    let row = service.connect_database().await?.query_one(query, &[&name_prefix]).await?;
    Ok(row.try_get::<_, i64>(0)?.cast_unsigned())
}

async fn measure_active_list(service: &Holdfast, live_count: usize) -> Result<()> {
    BackgroundRows { live_count, expired_count: live_count }.load_datasets(service).await?;
    let seconds = time_request(service.create_curator().list_active_locks("", live_count)).await?;
    report::print_table_header("Streaming the whole active list", "Locks | Time | Peak RSS");
    print_row!(
        format_count(live_count),
        format_millis(seconds),
        format_megabytes(take_peak_rss(service.pid())?)
    );
    Ok(())
}
