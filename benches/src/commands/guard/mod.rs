//! What `holdfast.protect` costs an application's writes, and how those writes and locks affect
//! each other.

mod hot_feature;
mod ingest;
mod overhead;
mod tables;

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{build_positive_parser, parse_seconds, select_variants, start_and_print_preamble};
use crate::background::{BackgroundOptions, BackgroundRows};

#[derive(Args)]
pub struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// The number of rows in the import, 25 for each feature
    #[arg(long, default_value = "500000", value_parser = build_positive_parser())]
    import_rows: u32,
    /// Each import time is the median of this many imports, after one warm-up import
    #[arg(long, default_value = "5", value_parser = build_positive_parser())]
    rounds: u32,
    /// The duration of each measurement in the parts other than the import
    #[arg(long, default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// The number of connections that write to the hot feature
    #[arg(long, default_value = "32", value_parser = build_positive_parser())]
    writers: u32,
    #[command(flatten)]
    background: BackgroundOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// One COPY and its commit, into a plain and a protected table
    Import,
    /// One-row inserts, into a plain and a protected table
    Insert,
    /// Batches and calculations, with and without an unrelated open import
    Ingest,
    /// Acquires while many writers commit to one feature
    HotFeature,
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    let service = start_and_print_preamble().await?;
    BackgroundRows { live_count: options.background.live_count(), expired_count: 0 }
        .load_features(&service)
        .await?;
    tables::create_tables(&service).await?;
    for part in select_variants(&options.parts) {
        match part {
            Part::Import => {
                let row_count = options.import_rows as usize;
                overhead::measure_import(&service, row_count, options.rounds).await?;
            }
            Part::Insert => overhead::measure_insert(&service, options.seconds).await?,
            Part::Ingest => ingest::measure_ingest(&service, options.seconds).await?,
            Part::HotFeature => {
                hot_feature::measure_hot_feature(&service, options.writers, options.seconds).await?
            }
        }
    }
    Ok(())
}
