//! `holdfast feature refresh`.

use super::{LockKindArgs, render::render_lock_table};
use crate::{
    cli::{
        client::{Client, FeatureLockKeys},
        ids::IdArgs,
        output::OutputFormat,
        time::TtlArg,
    },
    domain::ProcessName,
};

#[derive(clap::Args)]
pub struct RefreshArgs {
    #[command(flatten)]
    ids: IdArgs,
    /// The process that holds the locks
    #[arg(short, long, env = "HOLDFAST_PROCESS", value_name = "NAME")]
    process: ProcessName,
    #[command(flatten)]
    kinds: LockKindArgs,
    #[command(flatten)]
    ttl: TtlArg,
}

pub async fn refresh_locks(
    args: RefreshArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let keys = FeatureLockKeys::new(args.ids.read_required_ids()?, &args.kinds.to_kinds());
    let locks = client.refresh_features(&args.process, &keys, args.ttl.to_lease()).await?;
    format.print_reply(&locks, render_lock_table)
}
