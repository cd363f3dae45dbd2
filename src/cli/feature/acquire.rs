//! `holdfast feature lock`.

use std::time::Duration;

use serde::Serialize;

use super::{LockKindArgs, LockModeArgs, render::render_lock_table};
use crate::{
    cli::{
        client::{Client, FeatureLockKeys},
        ids::IdArgs,
        output::{OutputFormat, print_diagnostic},
        process_name::generate_process_name,
        time::{TtlArg, parse_duration},
    },
    domain::ProcessName,
    wire::FeatureLockList,
};

#[derive(clap::Args)]
pub struct AcquireArgs {
    #[command(flatten)]
    ids: IdArgs,
    /// A name for this execution of your job [default: a generated name, which is printed]
    #[arg(short, long, env = "HOLDFAST_PROCESS", value_name = "NAME")]
    process: Option<ProcessName>,
    #[command(flatten)]
    kinds: LockKindArgs,
    #[command(flatten)]
    mode: LockModeArgs,
    #[command(flatten)]
    ttl: TtlArg,
    /// How long to wait for conflicting locks to be released
    #[arg(short, long, value_name = "DURATION", value_parser = parse_duration, default_value = "0s")]
    wait: Duration,
    /// Refresh or upgrade locks that the process already holds, instead of exiting with 75
    #[arg(long, requires = "process")]
    renew: bool,
}

/// The output of `--json`: the service's reply and the process name.
#[derive(Serialize)]
struct AcquireOutput {
    process: ProcessName,
    #[serde(flatten)]
    locks: FeatureLockList,
}

pub async fn acquire_locks(
    args: AcquireArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let keys = FeatureLockKeys::new(args.ids.read_required_ids()?, &args.kinds.to_kinds());
    let process = match args.process {
        Some(process) => process,
        // The name is printed before the request, so that the user can release the locks even if
        // the reply is lost.
        None => generate_process_name("lock")
            .inspect(|process| print_diagnostic(format!("the process name is {process}")))?,
    };
    let (mode, lease) = (args.mode.to_mode(), args.ttl.to_lease());
    let locks =
        client.acquire_features(&process, &keys, mode, lease, args.wait, args.renew).await?;
    format.print_reply(&AcquireOutput { process, locks }, |output| render_lock_table(&output.locks))
}
