//! Every route, first on empty tables and then on tables full of background locks.

mod curation;
mod features;
mod run_client;
mod scaling;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::{build_positive_parser, parse_seconds, start_and_print_preamble};
use crate::background::{BackgroundOptions, BackgroundRows};
use crate::load::{self, Measurement};
use crate::report::{
    self, format_count, format_micros, format_millis, format_number, format_ratio, get_label,
    print_row,
};
use crate::systems::{System, holdfast::Holdfast};
use crate::workload::Workload;
use curation::CurationRoute;
use features::FeatureRoute;

/// The number of clients for requests about one id or a few.
const SINGLE_ID_CLIENT_COUNT: usize = 64;
/// The number of clients for requests about `PAGE_SIZE` ids or more.
const BULK_CLIENT_COUNT: usize = 4;
const PAGE_SIZE: usize = 100;

#[derive(Args)]
pub struct Options {
    /// Run only these of the workloads that `compare` runs
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// Run only these curation routes
    #[arg(long, value_delimiter = ',')]
    curation: Vec<CurationRoute>,
    /// Run only these feature routes
    #[arg(long, value_delimiter = ',')]
    features: Vec<FeatureRoute>,
    /// Measure only how latency grows with the number of ids in a request
    #[arg(long)]
    scaling: bool,
    /// The duration of each measurement, after a warm-up a quarter as long
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// Each rate is the median of this many measurements
    #[arg(long, default_value = "1", value_parser = build_positive_parser())]
    rounds: u32,
    #[command(flatten)]
    background: BackgroundOptions,
}

/// One row of the table.
#[derive(Clone, Copy)]
enum Case {
    Workload(Workload),
    Curation(CurationRoute),
    Feature(FeatureRoute),
}

impl Case {
    fn build_list(
        workloads: &[Workload],
        curation: &[CurationRoute],
        features: &[FeatureRoute],
    ) -> Vec<Self> {
        let workloads = workloads.iter().copied().map(Self::Workload);
        let curation = curation.iter().copied().map(Self::Curation);
        let features = features.iter().copied().map(Self::Feature);
        workloads.chain(curation).chain(features).collect()
    }

    fn get_label_and_client_count(self) -> (String, usize) {
        match self {
            Self::Workload(workload) => (get_label(&workload), workload.get_client_count()),
            Self::Curation(route) => (get_label(&route), route.get_client_count()),
            Self::Feature(route) => (get_label(&route), route.get_client_count()),
        }
    }

    async fn measure_rate(self, pass: &Pass<'_>) -> Result<Measurement> {
        match self {
            Self::Workload(workload) => workload.measure_rate(pass.service, pass.duration).await,
            Self::Curation(route) => route.measure_rate(pass).await,
            Self::Feature(route) => route.measure_rate(pass).await,
        }
    }
}

/// The settings of one pass over the cases.
struct Pass<'a> {
    service: &'a Holdfast,
    duration: Duration,
    rounds: u32,
    /// The number of live background locks in each lock table.
    background_count: usize,
}

impl Pass<'_> {
    async fn measure_operation<Client>(
        &self,
        clients: &mut [Client],
        operation: impl AsyncFn(&mut Client) -> Result<()>,
    ) -> Result<Measurement> {
        load::measure_closed_loop(&self.service.get_pids(), clients, self.duration, operation).await
    }

    async fn measure_cases(&self, cases: &[Case]) -> Result<Vec<Measurement>> {
        let mut medians = Vec::new();
        for case in cases {
            let (label, _) = case.get_label_and_client_count();
            let mut rounds = Vec::new();
            for _ in 0..self.rounds {
                rounds.push(case.measure_rate(self).await.with_context(|| label.clone())?);
            }
            let median = Measurement::from_medians(&rounds);
            eprintln!("{label}: {}/s", format_number(median.rate));
            medians.push(median);
        }
        Ok(medians)
    }
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let mut cases = Case::build_list(&options.workloads, &options.curation, &options.features);
    let is_full_run = cases.is_empty() && !options.scaling;
    if is_full_run {
        cases = Case::build_list(
            Workload::value_variants(),
            CurationRoute::value_variants(),
            FeatureRoute::value_variants(),
        );
    }
    let service = start_and_print_preamble().await?;
    if !cases.is_empty() {
        compare_empty_and_full(&service, &cases, &options).await?;
    }
    drop(service);
    if is_full_run || options.scaling {
        scaling::measure_scaling(&Holdfast::start().await?).await?;
    }
    Ok(())
}

async fn compare_empty_and_full(
    service: &Holdfast,
    cases: &[Case],
    options: &Options,
) -> Result<()> {
    let mut pass =
        Pass { service, duration: options.seconds, rounds: options.rounds, background_count: 0 };
    let empty_results = pass.measure_cases(cases).await?;
    let live_count = options.background.live_count();
    let rows = BackgroundRows { live_count, expired_count: live_count };
    rows.load_datasets(service).await?;
    rows.load_features(service).await?;
    pass.background_count = live_count;
    let full_results = pass.measure_cases(cases).await?;

    report::print_table_header(
        &format!(
            "Requests per second, on empty tables and with {} live and as many expired locks in each",
            format_count(live_count)
        ),
        "Request | Clients | Empty | p50 | p99 | Driver CPU | holdfast CPU | PostgreSQL CPU \
         | Full | Full p99 | Ratio of full to empty",
    );
    for ((case, empty), full) in cases.iter().zip(empty_results).zip(full_results) {
        let (label, client_count) = case.get_label_and_client_count();
        print_row!(
            label,
            client_count,
            format_number(empty.rate),
            [empty.p50, empty.p99].map(format_millis).join(" | "),
            [empty.cpu.driver, empty.cpu.server, empty.cpu.children].map(format_micros).join(" | "),
            format_number(full.rate),
            format_millis(full.p99),
            format_ratio(full.rate / empty.rate),
        );
    }
    Ok(())
}
