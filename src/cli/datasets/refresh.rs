//! `holdfast refresh`.

use anyhow::Context;

use super::{
    HoldKindArg, HolderArgs,
    render::{describe_lock, print_locks, render_state_table},
};
use crate::{
    cli::{
        client::Client,
        failure::FailureKind,
        ids::IdArgs,
        output::OutputFormat,
        time::{TtlArg, parse_idle_time},
    },
    domain::IdleSeconds,
    wire::{LeaseQuery, RefreshQuery},
};

#[derive(clap::Args)]
pub struct RefreshArgs {
    #[command(flatten)]
    ids: IdArgs,
    #[command(flatten)]
    ttl: TtlArg,
    /// How long ago the holder was last active, such as 90s [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = parse_idle_time)]
    idle: Option<IdleSeconds>,
    #[command(flatten)]
    holder: HolderArgs,
    #[command(flatten)]
    hold: HoldKindArg,
    /// Refresh every lock of the run, for every person that it acts for (agent and admin tokens)
    #[arg(long, requires = "run", conflicts_with_all = ["ids", "file", "on_behalf_of"])]
    all: bool,
}

pub async fn refresh_locks(
    args: RefreshArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let HolderArgs { on_behalf_of, run: run_id } = args.holder;
    let (ttl_seconds, idle_seconds) = (args.ttl.to_lease().seconds(), args.idle);
    if args.all
        && let Some(run_id) = &run_id
    {
        let query = LeaseQuery { ttl_minutes: None, ttl_seconds, idle_seconds };
        let reply = client.refresh_run(run_id, &query).await?;
        format.print_reply(&reply, |reply| {
            render_state_table(reply.data.iter().map(|id| (id, "refreshed")))
        })?;
        if reply.data.is_empty() {
            return Err(FailureKind::NotHeld.with_message(format!("run {run_id} holds no locks")));
        }
        return Ok(());
    }
    let query = RefreshQuery {
        on_behalf_of,
        run_id,
        kind: args.hold.kind,
        ttl_seconds,
        idle_seconds,
        ttl_minutes: None,
    };
    let reply = client.refresh_datasets(&args.ids.read_required_ids()?, &query).await?;
    let outcomes = reply.data.values();
    let rows = outcomes
        .clone()
        .map(|outcome| (if outcome.refreshed { "refreshed" } else { "not-yours" }, &outcome.lock));
    print_locks(client, format, &reply, rows).await?;
    let lost = outcomes.filter(|outcome| !outcome.refreshed);
    FailureKind::NotHeld
        .fail_if_any(lost.map(|outcome| describe_lock(&outcome.lock)))
        .context("not refreshed")
}
