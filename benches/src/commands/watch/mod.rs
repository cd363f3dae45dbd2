//! The cost of watchers, and how soon they receive a change.

mod delivery;
mod watcher;
mod writes;

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{build_positive_parser, parse_seconds, select_variants, start_and_print_preamble};

/// The number of datasets on one page of a curator's list, which a browser tab would watch.
const IDS_PER_WATCHER: usize = 1000;

#[derive(Args)]
pub struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// The number of watchers that each change is delivered to
    #[arg(long, default_value = "1000", value_parser = build_positive_parser())]
    watchers: u32,
    /// The number of changes that are timed through each instance
    #[arg(long, default_value = "20", value_parser = build_positive_parser())]
    changes: u32,
    /// The duration of each measurement of a rate
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// Each rate is the median of this many measurements
    #[arg(long, default_value = "3", value_parser = build_positive_parser())]
    rounds: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Memory, and the time to deliver a change
    Delivery,
    /// The effect of watchers on write throughput
    Writes,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let service = start_and_print_preamble().await?;
    for part in select_variants(&options.parts) {
        match part {
            Part::Delivery => {
                delivery::measure_delivery(options.watchers as usize, options.changes).await?
            }
            Part::Writes => {
                writes::measure_write_rates(&service, options.seconds, options.rounds).await?
            }
        }
    }
    Ok(())
}
