//! Load benchmarks for holdfast. Each subcommand starts its own servers on loopback, checks every
//! response, and prints Markdown to standard output and progress to standard error.
//!
//! The *driver* is this process. A *peer* is a system that holdfast is compared with: etcd, Consul
//! or Redis.

mod background;
mod commands;
mod daemon;
mod delay_relay;
mod hand_off;
mod http;
mod ids;
mod load;
mod lock;
mod processes;
mod report;
mod single_call;
mod systems;
mod usage;
mod workload;

use anyhow::{Result, bail};
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use commands::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Load benchmarks for the holdfast binary that HOLDFAST_BIN names.
#[derive(Parser)]
#[command(bin_name = "benches/run")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// The driver uses one thread, because it shares the cores with the servers that it measures.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let command = Cli::parse().command;
    let (_, max_open_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, max_open_files, max_open_files)?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // All clients run in this one task, so tokio's per-task budget would only add redundant polls.
    let benchmark = tokio::task::coop::unconstrained(command.run_benchmark());
    // Dropping the benchmark stops its servers and removes their data.
    tokio::select! {
        outcome = benchmark => outcome,
        _ = interrupt.recv() => bail!("received SIGINT"),
        _ = terminate.recv() => bail!("received SIGTERM"),
    }
}
