//! Parses the command line and dispatches to the subcommands.

mod client;
mod datasets;
mod failure;
mod feature;
mod healthcheck;
mod ids;
mod migrate;
mod output;
mod process_name;
mod run;
mod serve;
mod sign_on;
mod storage;
mod time;
mod token;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use self::{
    client::{Client, TargetArgs},
    failure::FailureKind,
    output::OutputFormat,
};
use crate::embedded;

/// A lock service: REST, on PostgreSQL.
#[derive(Parser)]
#[command(name = "holdfast", version, after_help = failure::EXIT_CODES_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Serve(Box<serve::Args>),
    /// Install or upgrade the database schema, and exit
    Migrate(migrate::Args),
    #[command(flatten)]
    Datasets(datasets::Command),
    /// Acquire, release and inspect feature locks
    Feature(ClientCommand<feature::Args>),
    /// Hold dataset or feature locks while a command runs
    Run(run::Args),
    /// Create, list and revoke tokens, directly in the database
    Token(token::Args),
    /// Exit with 0 if the service on this machine is ready
    Healthcheck(healthcheck::Args),
    /// Print the completion script for a shell
    Completions { shell: Shell },
    #[command(hide = true)]
    Supervise(run::supervisor::Args),
    #[command(hide = true, name = embedded::WATCHDOG_SUBCOMMAND)]
    EphemeralWatchdog { data_dir: PathBuf },
}

/// The arguments of a subcommand that sends requests to the service and prints the reply.
#[derive(clap::Args)]
struct ClientCommand<Args: clap::Args> {
    #[command(flatten)]
    args: Args,
    #[command(flatten)]
    format: OutputFormat,
    #[command(flatten)]
    target: TargetArgs,
}

impl<Args: clap::Args> ClientCommand<Args> {
    async fn run_handler(
        self,
        handler: impl AsyncFnOnce(Args, &Client, OutputFormat) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        handler(self.args, &self.target.build_client()?, self.format).await
    }
}

pub async fn run() -> ExitCode {
    run_command(parse_command_line().command).await.unwrap_or_else(|error| {
        output::print_diagnostic(format_args!("{error:#}"));
        FailureKind::from_error(&error).map_or(ExitCode::FAILURE, Into::into)
    })
}

fn parse_command_line() -> Cli {
    let mut definition = Cli::command();
    // clap validates environment variables while it parses, so this flag is detected beforehand.
    if std::env::args_os().any(|argument| argument == "--ephemeral") {
        definition = definition.mut_subcommand("serve", serve::apply_ephemeral_defaults);
    }
    Cli::from_arg_matches(&definition.get_matches()).unwrap_or_else(|error| error.exit())
}

async fn run_command(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(args) => serve::run(*args).await?,
        Command::Migrate(args) => migrate::run(args).await?,
        Command::Datasets(command) => datasets::run_command(command).await?,
        Command::Feature(command) => command.run_handler(feature::run_command).await?,
        Command::Run(args) => return run::run_with_locks(args).await,
        Command::Token(args) => token::run_command(args).await?,
        Command::Healthcheck(args) => healthcheck::check_readiness(args).await?,
        Command::Completions { shell } => print_completions(shell)?,
        Command::Supervise(args) => return run::supervisor::run_supervisor(args).await,
        Command::EphemeralWatchdog { data_dir } => embedded::run_watchdog(&data_dir)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // `clap_complete` includes hidden subcommands, so it is given a copy without them.
    let full_cli = Cli::command();
    let mut visible_cli = clap::Command::new("holdfast")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(full_cli.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut visible_cli, "holdfast", &mut script);
    output::print_line(String::from_utf8(script)?.trim_end())
}
