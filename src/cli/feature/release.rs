//! `holdfast feature unlock`.

use super::LockKindArgs;
use crate::{
    cli::{
        client::{Client, FeatureLockKeys},
        failure::FailureKind,
        ids::IdArgs,
        output::OutputFormat,
    },
    domain::{Name, ProcessName, Timestamp},
    wire::DeadJob,
};

#[derive(clap::Args)]
pub struct ReleaseArgs {
    #[command(flatten)]
    ids: IdArgs,
    /// The process that holds the locks
    #[arg(short, long, env = "HOLDFAST_PROCESS", value_name = "NAME")]
    process: Option<ProcessName>,
    #[command(flatten)]
    kinds: LockKindArgs,
    /// Release every lock and write permit of the process
    #[arg(long, conflicts_with_all = ["ids", "file", "types", "permits", "force"])]
    all: bool,
    /// Release every lock on these features, regardless of its holder (admin tokens)
    #[arg(long, conflicts_with_all = ["types", "permits"])]
    force: bool,
    /// With --force, instead of ids: release the locks of this token name, or of one --process of
    /// it
    #[arg(long, value_name = "NAME", requires = "force")]
    #[arg(conflicts_with_all = ["ids", "file", "types", "permits", "all"])]
    token_name: Option<Name>,
    /// With --force: release only the locks granted at or before this time, from the output of
    /// `list` or `processes`
    #[arg(long, value_name = "TIME", requires = "force")]
    seen_at: Option<Timestamp>,
}

pub async fn release_locks(
    args: ReleaseArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let reply = match (args.token_name, args.force, args.process) {
        (Some(token_name), _, process) => {
            client
                .force_release_job(&DeadJob { token_name, process, seen_at: args.seen_at })
                .await?
        }
        (None, true, None) => {
            client.force_release_features(&args.ids.read_required_ids()?, args.seen_at).await?
        }
        (None, false, Some(process)) if args.all => client.release_features(&process, None).await?,
        (None, false, Some(process)) => {
            let keys = FeatureLockKeys::new(args.ids.read_required_ids()?, &args.kinds.to_kinds());
            client.release_features(&process, Some(&keys)).await?
        }
        (None, true, Some(_)) => {
            return Err(FailureKind::BadInput.with_message(
                "--force with ids releases the locks of every process; omit --process and unset \
                 HOLDFAST_PROCESS, or pass the process's --token-name instead of the ids",
            ));
        }
        (None, false, None) => {
            return Err(FailureKind::BadInput.with_message("--process or --force is required"));
        }
    };
    format.print_reply(&reply, |reply| format!("{} released", reply.released))
}
