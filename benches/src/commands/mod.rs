//! The subcommands, and the helpers that they share for parsing flags and starting holdfast.

mod compare;
mod conditions;
mod guard;
mod isolation;
mod latency;
mod overload;
mod routes;
mod soak;
mod watch;

use std::time::Duration;

use anyhow::Result;
use clap::builder::RangedI64ValueParser;
use clap::{Subcommand, ValueEnum};

use crate::report;
use crate::systems::{System, holdfast::Holdfast};

#[derive(Subcommand)]
pub enum Command {
    /// holdfast compared with etcd, Consul and Redis
    Compare(compare::Options),
    /// Database latency, a hot key, an open snapshot, token types and the client libraries
    Conditions(conditions::Options),
    /// Writes to a protected table: their cost, and their effect on locks
    Guard(guard::Options),
    /// The latency of heartbeats while another token generates heavy load
    Isolation(isolation::Options),
    /// Every route, on empty tables and on full ones
    Routes(routes::Options),
    /// Startup, single requests of each size, and waiting for a lock
    Latency(latency::Options),
    /// The cost of watchers, and how soon they receive a change
    Watch(watch::Options),
    /// Minutes of steady load: rates, table sizes and memory
    Soak(soak::Options),
    /// Load far above the service's capacity
    Overload(overload::Options),
}

impl Command {
    pub async fn run_benchmark(self) -> Result<()> {
        match self {
            Self::Compare(options) => compare::run_benchmark(options).await,
            Self::Conditions(options) => conditions::run_benchmark(options).await,
            Self::Guard(options) => guard::run_benchmark(options).await,
            Self::Isolation(options) => isolation::run_benchmark(options).await,
            Self::Routes(options) => routes::run_benchmark(options).await,
            Self::Latency(options) => latency::run_benchmark(options).await,
            Self::Watch(options) => watch::run_benchmark(options).await,
            Self::Soak(options) => soak::run_benchmark(options).await,
            Self::Overload(options) => overload::run_benchmark(options).await,
        }
    }
}

/// Starts holdfast, and prints its version and a description of the machine.
async fn start_and_print_preamble() -> Result<Holdfast> {
    let service = Holdfast::start().await?;
    report::print_preamble(&service.get_version().await?)?;
    Ok(service)
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn build_positive_parser() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

/// Returns the variants that a flag selected, or all variants if it selected none.
fn select_variants<T: ValueEnum>(selected: &[T]) -> &[T] {
    if selected.is_empty() { T::value_variants() } else { selected }
}
