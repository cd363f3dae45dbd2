//! `holdfast status`, `holdfast list` and `holdfast runs`.

use super::render::{print_locks, render_runs};
use crate::{
    cli::{client::Client, ids::IdArgs, output::OutputFormat},
    domain::{HolderKind, Name, RunId},
    wire::{ActiveLocksQuery, Lock},
};

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    ids: IdArgs,
}

pub async fn show_status(
    args: StatusArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let ids = args.ids.read_required_ids()?;
    let mut reply = client.get_held_datasets(&ids).await?;
    for id in ids {
        reply.data.entry(id).or_insert_with(|| Lock::new(id, None));
    }
    let rows = reply.data.values().map(|lock| (if lock.locked { "held" } else { "free" }, lock));
    print_locks(client, format, &reply, rows).await
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// List only this person's locks
    #[arg(long = "held-by", value_name = "NAME")]
    locked_by: Option<Name>,
    /// List only this run's locks
    #[arg(long = "run", value_name = "RUN_ID")]
    run_id: Option<RunId>,
    /// List only the locks that this program acquired
    #[arg(long = "agent", value_name = "NAME")]
    agent_name: Option<Name>,
    /// List only the locks held by people, or only those held by jobs
    #[arg(long, value_name = "person|job")]
    kind: Option<HolderKind>,
}

pub async fn list_locks(
    args: ListArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let ListArgs { locked_by, run_id, agent_name, kind } = args;
    let filter = ActiveLocksQuery { locked_by, run_id, agent_name, kind, limit: None, after: None };
    let reply = client.list_held_datasets(&filter).await?;
    print_locks(client, format, &reply, reply.data.iter().map(|lock| ("held", lock))).await
}

#[derive(clap::Args)]
pub struct RunsArgs {}

pub async fn list_runs(_: RunsArgs, client: &Client, format: OutputFormat) -> anyhow::Result<()> {
    let reply = client.list_runs().await?;
    let now = client.get_database_time().await?;
    format.print_reply(&reply, |reply| render_runs(&reply.data, now))
}
