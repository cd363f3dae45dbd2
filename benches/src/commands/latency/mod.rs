//! The latencies that one client observes: startup, large requests, and waiting for a lock.

mod waiting;

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{build_positive_parser, parse_seconds, select_variants, start_and_print_preamble};
use crate::load::sample_medians;
use crate::report::{self, format_count, format_megabytes, format_millis, print_row};
use crate::single_call::{time_dataset_calls, time_feature_calls};
use crate::systems::holdfast::{Holdfast, job::LockEntry};
use crate::usage::read_rss;

#[derive(Args)]
pub struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// Each latency is the median of this many measurements
    #[arg(long, default_value = "9", value_parser = build_positive_parser())]
    rounds: u32,
    /// The duration of each measurement of a rate
    #[arg(long, default_value = "3", value_parser = parse_seconds)]
    seconds: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The first startup, and idle memory
    Startup,
    /// Single requests of each size
    Requests,
    /// How soon a waiter is granted a lock that has become free
    Grants,
    /// The effect of waiters on other clients' throughput
    Waiters,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let service = start_and_print_preamble().await?;
    for part in select_variants(&options.parts) {
        match part {
            Part::Startup => measure_startup(options.rounds).await?,
            Part::Requests => measure_single_requests(&service, options.rounds).await?,
            Part::Grants => waiting::measure_grant_delays(&service, options.rounds).await?,
            Part::Waiters => waiting::measure_waiter_cost(&service, options.seconds).await?,
        }
    }
    Ok(())
}

async fn measure_startup(rounds: u32) -> Result<()> {
    let take_sample = async || {
        let service = Holdfast::start().await?;
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok([service.startup_seconds, read_rss(service.pid())? as f64])
    };
    let [seconds, rss_bytes] = sample_medians(rounds, take_sample).await?;
    report::print_table_header("Startup", "Measurement | Median");
    print_row!("from an empty data directory to ready", format_millis(seconds));
    print_row!("idle RSS, without PostgreSQL", format_megabytes(rss_bytes as u64));
    Ok(())
}

async fn measure_single_requests(service: &Holdfast, rounds: u32) -> Result<()> {
    report::print_table_header(
        "One request at a time",
        "Locks | Ids | Acquire | Read, all held | Release",
    );
    let print_times = |label: &str, id_count, seconds: [f64; 3]| {
        print_row!(label, format_count(id_count), seconds.map(format_millis).join(" | "));
    };
    for id_count in [1, 1000, 25_000] {
        print_times("datasets", id_count, time_dataset_calls(service, id_count, rounds).await?);
    }
    for id_count in [1, 201, 1000, 10_000] {
        let seconds = time_feature_calls(service, id_count, LockEntry::exclusive, rounds).await?;
        print_times("features, one type", id_count, seconds);
    }
    let seconds =
        time_feature_calls(service, 10_000, LockEntry::exclusive_all_types, rounds).await?;
    print_times("features, all four types", 10_000, seconds);
    Ok(())
}
