//! `holdfast feature status`, `check` and `operations`.

use super::render::{STATUS_COLUMNS, format_status_row, render_verdict_table};
use crate::{
    cli::{
        client::Client,
        failure::FailureKind,
        ids::IdArgs,
        output::{OutputFormat, render_table},
    },
    domain::{FeatureId, Name, Operation, ProcessName},
    wire::{OperationsQuery, ReaderQuery},
};

#[derive(clap::Args)]
struct ReaderArg {
    /// Use this person's read permissions (application and admin tokens)
    #[arg(long = "for", value_name = "NAME")]
    on_behalf_of: Option<Name>,
}

#[derive(clap::Args)]
struct RequesterArgs {
    /// The process that would perform the operation; one that holds the feature exclusively is
    /// never blocked
    #[arg(short, long, env = "HOLDFAST_PROCESS", value_name = "NAME")]
    process: Option<ProcessName>,
    #[command(flatten)]
    reader: ReaderArg,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    ids: IdArgs,
    #[command(flatten)]
    reader: ReaderArg,
}

pub async fn show_status(
    args: StatusArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let reader = ReaderQuery { on_behalf_of: args.reader.on_behalf_of };
    let reply = client.get_feature_statuses(&args.ids.read_required_ids()?, &reader).await?;
    format.print_reply(&reply, |reply| {
        render_table(STATUS_COLUMNS, reply.data.values().map(format_status_row))
    })
}

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The operation, such as deleteFeature; `holdfast feature operations ID` lists them all
    operation: Operation,
    #[command(flatten)]
    ids: IdArgs,
    #[command(flatten)]
    requester: RequesterArgs,
}

pub async fn check_operation(
    args: CheckArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let CheckArgs { operation, ids, requester: RequesterArgs { process, reader } } = args;
    let reader = ReaderQuery { on_behalf_of: reader.on_behalf_of };
    let ids = ids.read_required_ids()?;
    let reply = client.check_operation(&ids, operation, process.as_ref(), &reader).await?;
    format.print_reply(&reply, |reply| render_verdict_table("FEATURE", reply.data.iter()))?;
    let blocked = reply.data.iter().filter(|(_, verdict)| !verdict.allowed);
    FailureKind::HeldByAnother
        .fail_if_any(blocked.map(|(id, _)| format!("{operation} is blocked on {id}")))
}

#[derive(clap::Args)]
pub struct OperationsArgs {
    /// The feature id
    id: FeatureId,
    #[command(flatten)]
    requester: RequesterArgs,
}

pub async fn show_operations(
    args: OperationsArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let RequesterArgs { process, reader: ReaderArg { on_behalf_of } } = args.requester;
    let reply = client.get_operations(&args.id, &OperationsQuery { process, on_behalf_of }).await?;
    format.print_reply(&reply, |reply| render_verdict_table("OPERATION", reply.operations.0.iter()))
}
