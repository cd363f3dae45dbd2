//! The subcommands for curation locks on datasets, and the flags that they share.

mod acquire;
mod read;
mod refresh;
mod release;
mod render;
mod watch;

pub use self::render::describe_lock;
use super::ClientCommand;
use crate::domain::{HoldKind, Name, RunId};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Acquire locks on datasets
    Lock(ClientCommand<acquire::AcquireArgs>),
    /// Refresh your locks on datasets
    Refresh(ClientCommand<refresh::RefreshArgs>),
    /// Release your locks on datasets, or any holder's with --force
    Unlock(ClientCommand<release::ReleaseArgs>),
    /// Show who holds these datasets
    Status(ClientCommand<read::StatusArgs>),
    /// List the datasets that are held
    List(ClientCommand<read::ListArgs>),
    /// List the batch runs that hold datasets
    Runs(ClientCommand<read::RunsArgs>),
    /// Print changes to the locks on these datasets, or on all datasets
    Watch(ClientCommand<watch::WatchArgs>),
}

pub(super) async fn run_command(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Lock(command) => command.run_handler(acquire::acquire_locks).await,
        Command::Refresh(command) => command.run_handler(refresh::refresh_locks).await,
        Command::Unlock(command) => command.run_handler(release::release_locks).await,
        Command::Status(command) => command.run_handler(read::show_status).await,
        Command::List(command) => command.run_handler(read::list_locks).await,
        Command::Runs(command) => command.run_handler(read::list_runs).await,
        Command::Watch(command) => command.run_handler(watch::watch_locks).await,
    }
}

#[derive(clap::Args)]
struct HolderArgs {
    /// Act on behalf of this person (agent and admin tokens)
    #[arg(long = "for", value_name = "NAME")]
    on_behalf_of: Option<Name>,
    /// The batch run that the locks belong to
    #[arg(long, value_name = "RUN_ID")]
    run: Option<RunId>,
}

#[derive(clap::Args)]
struct HoldKindArg {
    /// Affect only the person's hold, or only the hold of a job that has no run id
    #[arg(long, value_name = "person|job", conflicts_with = "run")]
    kind: Option<HoldKind>,
}
