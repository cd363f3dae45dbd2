//! The same workloads on holdfast and its peers, in interleaved rounds.

mod server;
mod tables;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::{build_positive_parser, parse_seconds, select_variants};
use crate::background::BackgroundOptions;
use crate::hand_off::HandOff;
use crate::load::Measurement;
use crate::report::{self, format_count, format_number, get_label};
use crate::workload::Workload;
use server::{Server, SystemName};

#[derive(Args)]
pub struct Options {
    /// Run only these workloads
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Run only these hand-offs, whose names end with the number of clients
    #[arg(long, value_delimiter = ',')]
    hand_offs: Vec<HandOff>,
    /// Measure only these systems
    #[arg(long, value_delimiter = ',')]
    systems: Vec<SystemName>,
    /// The duration of each measurement, after a warm-up a quarter as long
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// Each result is the median of this many measurements
    #[arg(long, default_value = "3", value_parser = build_positive_parser())]
    rounds: u32,
    /// The seconds of load before the first round, which let a server's memory use stabilize
    #[arg(long, default_value = "30", value_parser = parse_seconds)]
    warm_up: Duration,
    #[command(flatten)]
    background: BackgroundOptions,
}

/// One row of the comparison.
#[derive(Clone, Copy, PartialEq)]
enum Case {
    Workload(Workload),
    HandOff(HandOff),
}

impl Case {
    /// Orders the bulk workloads last, because etcd is slower at small requests after bulk writes.
    fn build_list(workloads: &[Workload], hand_offs: &[HandOff]) -> Vec<Self> {
        let workloads = workloads.iter().copied().map(Self::Workload);
        let mut cases: Vec<_> =
            workloads.chain(hand_offs.iter().copied().map(Self::HandOff)).collect();
        cases.sort_by_key(|case| matches!(case, Self::Workload(workload) if workload.is_bulk()));
        cases
    }

    fn get_label_and_client_count(self) -> (String, usize) {
        match self {
            Self::Workload(workload) => (get_label(&workload), workload.get_client_count()),
            Self::HandOff(hand_off) => (get_label(&hand_off), hand_off.get_client_count()),
        }
    }
}

/// All the rounds of one case on one system.
struct Series {
    case: Case,
    system: SystemName,
    rounds: Vec<Measurement>,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let mut cases = Case::build_list(&options.workloads, &options.hand_offs);
    if cases.is_empty() {
        cases = Case::build_list(Workload::value_variants(), HandOff::value_variants());
    }
    let mut servers = Vec::new();
    for &name in select_variants(&options.systems) {
        let mut server = Server::start(name, options.background.live_count()).await?;
        // Each measurement adds a quarter for its own warm-up, so the total is 2 × 0.4 × 1.25 = 1.
        for workload in [Workload::Read, Workload::Cycle] {
            server.measure_case(Case::Workload(workload), options.warm_up.mul_f64(0.4)).await?;
        }
        servers.push(server);
    }
    let versions: Vec<_> = servers.iter().map(|server| server.version.as_str()).collect();
    report::print_preamble(&versions.join(", "))?;
    println!(
        "Medians of {} interleaved rounds of {:?}, with {} background locks.",
        options.rounds,
        options.seconds,
        format_count(options.background.live_count())
    );

    let mut results = Vec::new();
    for &case in &cases {
        results.extend(measure_interleaved(case, &mut servers, &options).await?);
    }
    tables::print_ratios(&cases, &results);
    tables::print_details(&results);
    Ok(())
}

/// Measures `case` once per round on each server that supports it.
async fn measure_interleaved(
    case: Case,
    servers: &mut [Server],
    options: &Options,
) -> Result<Vec<Series>> {
    let mut series_and_servers: Vec<_> = servers
        .iter_mut()
        .filter(|server| server.name.supports_case(case))
        .map(|server| (Series { case, system: server.name, rounds: Vec::new() }, server))
        .collect();
    let (case_label, client_count) = case.get_label_and_client_count();
    for round in 1..=options.rounds {
        for (series, server) in &mut series_and_servers {
            let label = format!(
                "{case_label} ({client_count}), round {round}, {}",
                get_label(&server.name)
            );
            let measurement =
                server.measure_case(case, options.seconds).await.with_context(|| label.clone())?;
            eprintln!("{label}: {}/s", format_number(measurement.rate));
            series.rounds.push(measurement);
        }
    }
    Ok(series_and_servers.into_iter().map(|(series, _)| series).collect())
}
