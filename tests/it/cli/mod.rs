//! The client subcommands, run as a person or a script runs them.

mod datasets;
mod features;
pub mod fixture;
mod ids;
mod run;
mod run_batches;
mod run_leases;
mod run_signals;
mod target;
