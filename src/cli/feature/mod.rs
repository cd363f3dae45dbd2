//! `holdfast feature`: the subcommands for feature locks, and the flags that they share.

mod acquire;
mod admin;
mod read;
mod refresh;
mod release;
mod render;

use std::collections::BTreeSet;

use super::{client::Client, output::OutputFormat};
use crate::domain::{LockKind, LockType, Mode, Operation};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Acquire locks or write permits on features, all or none
    Lock(acquire::AcquireArgs),
    /// Refresh a process's locks
    Refresh(refresh::RefreshArgs),
    /// Release a process's locks, or any holder's with --force
    Unlock(release::ReleaseArgs),
    /// Show how these features are locked
    Status(read::StatusArgs),
    /// List the locked features (admin tokens)
    List,
    /// List the processes that hold locks or write permits (admin tokens)
    Processes,
    /// Check whether an operation is allowed on these features
    Check(read::CheckArgs),
    /// Show which operations are allowed on a feature
    Operations(read::OperationsArgs),
}

pub async fn run_command(args: Args, client: &Client, format: OutputFormat) -> anyhow::Result<()> {
    match args.command {
        Command::Lock(args) => acquire::acquire_locks(args, client, format).await,
        Command::Refresh(args) => refresh::refresh_locks(args, client, format).await,
        Command::Unlock(args) => release::release_locks(args, client, format).await,
        Command::Status(args) => read::show_status(args, client, format).await,
        Command::List => admin::list_locked_features(client, format).await,
        Command::Processes => admin::list_processes(client, format).await,
        Command::Check(args) => read::check_operation(args, client, format).await,
        Command::Operations(args) => read::show_operations(args, client, format).await,
    }
}

#[derive(clap::Args)]
pub struct LockKindArgs {
    /// featureData, observationModification, observationDeletion or observationCreation; repeat
    /// the flag, or separate with commas [default: all four, or none with --write]
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<LockType>,
    /// A write permit for this operation, such as createObservation; repeat the flag, or separate
    /// with commas
    #[arg(long = "write", value_name = "OPERATION", value_delimiter = ',')]
    permits: Vec<Operation>,
}

impl LockKindArgs {
    /// Returns the requested lock types and write permits, or all lock types if there are none.
    pub fn to_kinds(&self) -> Vec<LockKind> {
        let locks = self.types.iter().copied().map(LockKind::Lock);
        let permits = self.permits.iter().copied().map(LockKind::Permit);
        let kinds = BTreeSet::from_iter(locks.chain(permits));
        if kinds.is_empty() { vec![LockKind::AllLocks] } else { kinds.into_iter().collect() }
    }
}

#[derive(clap::Args)]
pub struct LockModeArgs {
    /// Acquire shared locks, which other processes can hold at the same time
    #[arg(short, long)]
    shared: bool,
    /// Acquire exclusive locks; this is the default
    #[arg(short = 'x', long, conflicts_with = "shared")]
    exclusive: bool,
}

impl LockModeArgs {
    pub fn to_mode(&self) -> Mode {
        if self.shared { Mode::Shared } else { Mode::Exclusive }
    }
}
