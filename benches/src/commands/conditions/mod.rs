//! holdfast with full tables, under conditions that occur in production.

mod contention;
mod issuer;
mod network;
mod tokens;

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{parse_seconds, select_variants, start_and_print_preamble};
use crate::background::BackgroundOptions;
use crate::daemon::capture_output;
use crate::systems::{System, holdfast::Holdfast};

#[derive(Args)]
pub struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// The duration of each measurement, after a warm-up a quarter as long
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// The duration of the load while a snapshot is open
    #[arg(long, default_value = "60", value_parser = parse_seconds)]
    snapshot_seconds: Duration,
    /// The number of ids that each of the 64 clients uses while a snapshot is open
    #[arg(long, default_value = "64")]
    snapshot_ids: usize,
    #[command(flatten)]
    background: BackgroundOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Round trips of 1 and 5 ms to the database
    Network,
    /// Steals and refused acquires, all of one dataset
    HotKey,
    /// Scoped tokens and JWTs
    Tokens,
    /// The client libraries
    Libraries,
    /// Frequently updated rows while another application keeps a snapshot open
    Snapshot,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let mut service = start_and_print_preamble().await?;
    service.load_background_locks(options.background.live_count()).await?;
    for part in select_variants(&options.parts) {
        match part {
            Part::Network => network::measure_round_trips(&service, options.seconds).await?,
            Part::HotKey => contention::measure_hot_key(&service, options.seconds).await?,
            Part::Tokens => tokens::measure_token_types(&service, options.seconds).await?,
            Part::Libraries => measure_libraries(&service)?,
            Part::Snapshot => contention::measure_open_snapshot(&service, &options).await?,
        }
    }
    Ok(())
}

fn measure_libraries(service: &Holdfast) -> Result<()> {
    let script_path = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/time-libraries");
    let output = capture_output(Command::new(script_path).envs(service.get_client_environment()))?;
    println!("\n### The client libraries\n\n```\n{output}\n```");
    Ok(())
}
