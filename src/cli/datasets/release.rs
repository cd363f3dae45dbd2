//! `holdfast unlock`: releases the caller's locks, all locks of a run, or any holder's locks.

use std::collections::BTreeMap;

use anyhow::Context;
use serde::Serialize;

use super::{
    HoldKindArg, HolderArgs,
    render::{describe_lock, render_state_table},
};
use crate::{
    cli::{client::Client, failure::FailureKind, ids::IdArgs, output::OutputFormat},
    domain::{DatasetId, Name, Timestamp},
    wire::{Data, ForceReleaseQuery, ReleaseQuery},
};

#[derive(clap::Args)]
pub struct ReleaseArgs {
    #[command(flatten)]
    ids: IdArgs,
    #[command(flatten)]
    holder: HolderArgs,
    #[command(flatten)]
    hold: HoldKindArg,
    /// Release every lock of the run, for every person that it acts for (agent and admin tokens)
    #[arg(long, requires = "run", conflicts_with_all = ["ids", "file", "on_behalf_of"])]
    all: bool,
    /// Release the locks regardless of their holder (admin tokens); --for is then only logged
    #[arg(long, conflicts_with_all = ["all", "run", "kind"])]
    force: bool,
    /// With --force: release only the locks that this person still holds
    #[arg(long, value_name = "NAME", requires = "force")]
    #[arg(conflicts_with_all = ["all", "run", "kind"])]
    held_by: Option<Name>,
    /// With --force: do not release a lock that was acquired after this time
    #[arg(long, value_name = "TIME", requires = "force")]
    #[arg(conflicts_with_all = ["all", "run", "kind"])]
    seen_at: Option<Timestamp>,
}

pub async fn release_locks(
    args: ReleaseArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let query = ReleaseQuery {
        on_behalf_of: args.holder.on_behalf_of,
        run_id: args.holder.run,
        kind: args.hold.kind,
    };
    if args.all
        && let Some(run_id) = &query.run_id
    {
        return format.print_reply(&client.release_run(run_id).await?, |reply| {
            render_state_table(reply.data.iter().map(|id| (id, "released")))
        });
    }
    let ids = args.ids.read_required_ids()?;
    if args.force {
        let query = ForceReleaseQuery {
            locked_by: args.held_by,
            seen_at: args.seen_at,
            on_behalf_of: query.on_behalf_of,
        };
        let reply = client.force_release_datasets(&ids, &query).await?;
        return report_outcomes(client, format, &reply, |outcome| outcome.released).await;
    }
    let reply = client.release_datasets(&ids, &query).await?;
    report_outcomes(client, format, &reply, |outcome| outcome.0).await
}

/// Prints each dataset's outcome, and fails if one that was not released is still held. A dataset
/// that was already free is not an error.
async fn report_outcomes<Outcome: Serialize>(
    client: &Client,
    format: OutputFormat,
    reply: &Data<BTreeMap<DatasetId, Outcome>>,
    is_released: fn(&Outcome) -> bool,
) -> anyhow::Result<()> {
    let unreleased = reply.data.iter().filter(|(_, outcome)| !is_released(outcome));
    let unreleased_ids = Vec::from_iter(unreleased.map(|(&id, _)| id));
    let held_locks = client.get_held_datasets(&unreleased_ids).await?.data;
    let rows = reply.data.iter().map(|(id, outcome)| match is_released(outcome) {
        true => (id, "released"),
        false if held_locks.contains_key(id) => (id, "held"),
        false => (id, "free"),
    });
    format.print_reply(reply, |_| render_state_table(rows))?;
    let reasons = held_locks.values().map(describe_lock);
    FailureKind::HeldByAnother.fail_if_any(reasons).context("not released")
}
