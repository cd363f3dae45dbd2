//! `holdfast lock`.

use anyhow::Context;

use super::{
    HolderArgs,
    render::{describe_lock, print_locks},
};
use crate::{
    cli::{client::Client, failure::FailureKind, ids::IdArgs, output::OutputFormat, time::TtlArg},
    domain::{Name, Timestamp},
    wire::AcquireQuery,
};

#[derive(clap::Args)]
pub struct AcquireArgs {
    #[command(flatten)]
    ids: IdArgs,
    #[command(flatten)]
    ttl: TtlArg,
    /// Acquire the locks even if someone else holds them
    #[arg(long)]
    steal: bool,
    /// With --steal: steal only from this person
    #[arg(long, value_name = "NAME", requires = "steal")]
    if_held_by: Option<Name>,
    /// With --steal: do not steal a lock that was acquired after this time
    #[arg(long, value_name = "TIME", requires = "steal")]
    seen_at: Option<Timestamp>,
    #[command(flatten)]
    holder: HolderArgs,
    /// The name of the program that acquires the locks, which makes them a job's
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
}

pub async fn acquire_locks(
    args: AcquireArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let query = AcquireQuery {
        ttl_seconds: args.ttl.to_lease().seconds(),
        agent_name: args.agent,
        steal: Some(args.steal),
        if_held_by: args.if_held_by,
        seen_at: args.seen_at,
        on_behalf_of: args.holder.on_behalf_of,
        run_id: args.holder.run,
        ttl_minutes: None,
    };
    let reply = client.acquire_datasets(&args.ids.read_required_ids()?, &query).await?;
    let outcomes = reply.data.values();
    let rows = outcomes
        .clone()
        .map(|outcome| (if outcome.granted { "locked" } else { "refused" }, &outcome.lock));
    print_locks(client, format, &reply, rows).await?;
    let refused = outcomes.filter(|outcome| !outcome.granted);
    FailureKind::HeldByAnother
        .fail_if_any(refused.map(|outcome| describe_lock(&outcome.lock)))
        .context(match (&query.if_held_by, query.seen_at) {
            (None, None) => "refused without --steal",
            (Some(_), None) => "refused by --if-held-by",
            (None, Some(_)) => "refused by --seen-at",
            (Some(_), Some(_)) => "refused by --if-held-by or --seen-at",
        })
}
