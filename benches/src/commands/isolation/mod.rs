//! Load isolation: one token's traffic must not delay the heartbeats of other tokens. A *heartbeat*
//! is a periodic refresh of a lease.

mod curation;
mod features;
mod heartbeats;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use super::{parse_seconds, select_variants, start_and_print_preamble};
use crate::background::MAX_ROW_COUNT;
use crate::http::is_service_unavailable;
use crate::report::{self, format_count, format_millis, format_yes_no, get_label, print_row};
use crate::systems::holdfast::Holdfast;
use heartbeats::{LeaseHolder, LoadResult};

const P99_GOAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Options {
    /// Run only these loads
    #[arg(long, value_delimiter = ',')]
    loads: Vec<Load>,
    /// The duration of each load
    #[arg(long, default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// The number of expired rows that the filtered lists scan
    #[arg(long, default_value = "3000000",
          value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROW_COUNT)))]
    expired_rows: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Load {
    /// Requests for 5,000 features, behind a waiter for the same features
    LargeRequests,
    /// 2,500 retry loops on one feature
    RetryLoops,
    /// 60 slow readers of large responses
    SlowReaders,
    /// 300 runs that refresh simultaneously
    RunRefreshes,
    /// Filtered lists over expired rows
    FilteredLists,
    /// Reads of a feature with 5,000 holders
    ManyHolders,
}

impl Load {
    /// Returns the simulated round trip to the database, or `None` for a direct connection.
    fn get_round_trip(self) -> Option<Duration> {
        match self {
            Self::RetryLoops => Some(Duration::from_millis(5)),
            Self::RunRefreshes => Some(Duration::from_millis(30)),
            _ => None,
        }
    }

    /// Uses a new database, so that no load inherits another's rows or backlog. Every load uses the
    /// admin token, and the heartbeats use other tokens.
    async fn measure_heartbeats(self, options: &Options) -> Result<LoadResult> {
        let direct_instance = Holdfast::start().await?;
        let delayed_instance = match self.get_round_trip() {
            Some(round_trip) => Some(direct_instance.start_delayed_instance(round_trip).await?),
            None => None,
        };
        let service = delayed_instance.as_ref().unwrap_or(&direct_instance);
        let (holder, duration) = (&LeaseHolder::new(service).await?, options.seconds);
        match self {
            Self::LargeRequests => features::run_large_requests(service, holder, duration).await,
            Self::RetryLoops => features::run_retry_loops(service, holder, duration).await,
            Self::SlowReaders => curation::run_slow_readers(service, holder, duration).await,
            Self::RunRefreshes => {
                curation::run_simultaneous_refreshes(service, holder, duration).await
            }
            Self::FilteredLists => {
                let expired_count = options.expired_rows as usize;
                curation::run_filtered_lists(service, holder, duration, expired_count).await
            }
            Self::ManyHolders => features::run_many_holder_reads(service, holder, duration).await,
        }
    }
}

pub async fn run_benchmark(options: Options) -> Result<()> {
    drop(start_and_print_preamble().await?);
    report::print_table_header(
        &format!("Heartbeats during {:?} of each load", options.seconds),
        &format!(
            "Load | Database round trip | Load requests | Heartbeats | p50 | p99 | Maximum \
             | p99 within {P99_GOAL:?}"
        ),
    );
    for load in select_variants(&options.loads) {
        let LoadResult { request_count, heartbeats } =
            load.measure_heartbeats(&options).await.with_context(|| get_label(load))?;
        let [p50, p99, maximum] =
            [0.5, 0.99, 1.0].map(|quantile| heartbeats.get_quantile(quantile));
        print_row!(
            get_label(load),
            load.get_round_trip().map_or("local".to_owned(), |delay| format!("{delay:?}")),
            format_count(request_count),
            format_count(heartbeats.count()),
            [p50, p99, maximum].map(format_millis).join(" | "),
            format_yes_no(p99 <= P99_GOAL.as_secs_f64()),
        );
    }
    Ok(())
}

/// Ignores a 503 response. The service may shed the load's requests, but never a heartbeat.
fn allow_shedding(result: Result<()>) -> Result<()> {
    result.or_else(|error| if is_service_unavailable(&error) { Ok(()) } else { Err(error) })
}
