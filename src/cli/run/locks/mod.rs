//! The locks of one `holdfast run`, held under a process name and run id that are unique to it.

mod acquire;
mod refresh;
mod release;

use std::{cell::Cell, path::Path, time::Duration};

use anyhow::Context;
use tempfile::NamedTempFile;
use tokio::time::{sleep, timeout};

use super::{
    Args,
    deadline::{BootInstant, Deadline, LeaseSchedule},
};
use crate::{
    cli::{
        client::{Client, FeatureLockKeys},
        failure::{FailureKind, is_outage},
        process_name::generate_process_name,
    },
    domain::{DatasetId, Lease, Mode, ProcessName},
    wire::{AcquireQuery, Lock},
};

/// The maximum time for which a release, or the refresh for `--hold-for`, is retried.
const MAX_RETRY_TIME: Duration = Duration::from_secs(10);

pub struct RunLocks {
    client: Client,
    schedule: LeaseSchedule,
    lease: Lease,
    /// Holds the feature locks. The datasets' run id has the same text.
    process: ProcessName,
    feature_keys: FeatureLockKeys,
    feature_mode: Mode,
    requested_datasets: Vec<DatasetId>,
    /// `requested_datasets` without those that `--skip-held` skipped.
    selected_datasets: Vec<DatasetId>,
    /// The file in which the command reads `selected_datasets`. Present only with `--skip-held`.
    dataset_file: Option<NamedTempFile>,
    /// The parameters for acquiring the datasets, which also identify their holder.
    dataset_query: AcquireQuery,
    /// When the latest acquire or refresh began. If it succeeded, no lease started before this.
    lease_requested_at: Cell<BootInstant>,
    /// These two are set before an acquire is sent, since it may be granted even if its reply is
    /// lost.
    may_hold_features: Cell<bool>,
    may_hold_datasets: Cell<bool>,
    /// An acquire was cancelled or got no reply, so the service may still be committing it.
    has_unconfirmed_acquire: Cell<bool>,
}

impl RunLocks {
    pub fn new(args: &Args, schedule: LeaseSchedule) -> anyhow::Result<Self> {
        let requested_datasets = args.read_dataset_ids()?;
        let feature_keys = args.read_feature_keys()?;
        if requested_datasets.is_empty() && feature_keys.is_empty() {
            return Err(
                FailureKind::BadInput.with_message("nothing to lock; pass --dataset or --feature")
            );
        }
        let process = generate_process_name("run")?;
        let dataset_file = args.skip_held.then(NamedTempFile::new).transpose();
        let parse_program_name = || Path::new(&args.command[0]).file_name()?.to_str()?.parse().ok();
        Ok(Self {
            client: args.target.build_client()?,
            schedule,
            lease: args.ttl,
            feature_keys,
            feature_mode: args.mode.to_mode(),
            requested_datasets,
            selected_datasets: Vec::new(),
            dataset_file: dataset_file.context("cannot create HOLDFAST_DATASET_FILE")?,
            dataset_query: AcquireQuery {
                on_behalf_of: args.on_behalf_of.clone(),
                run_id: Some(process.as_str().parse()?),
                ttl_minutes: None,
                ttl_seconds: args.ttl.seconds(),
                agent_name: args.agent.clone().or_else(parse_program_name),
                steal: Some(args.steal),
                if_held_by: None,
                seen_at: None,
            },
            process,
            lease_requested_at: Cell::new(BootInstant::now()),
            may_hold_features: Cell::new(false),
            may_hold_datasets: Cell::new(false),
            has_unconfirmed_acquire: Cell::new(false),
        })
    }

    /// Returns the command's deadline. Valid only directly after a successful acquire or refresh.
    pub fn compute_deadline(&self) -> Deadline {
        self.schedule.compute_deadline(self.lease_requested_at.get())
    }

    /// Returns the earliest expiry of the lease of `--ttl` that was last requested.
    pub fn compute_lease_expiry(&self) -> BootInstant {
        self.lease_requested_at.get() + self.lease.duration()
    }

    fn is_held_by_this_run(&self, lock: &Lock) -> bool {
        lock.run_id == self.dataset_query.run_id
    }

    /// Repeats `request` while it fails with an outage, for at most `MAX_RETRY_TIME` or one lease.
    async fn retry_until_timeout(
        &self,
        request: impl AsyncFn() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let retry_loop = async {
            loop {
                match request().await {
                    Err(error) if is_outage(&error) => sleep(self.schedule.retry_delay).await,
                    result => return result,
                }
            }
        };
        let retry_time = MAX_RETRY_TIME.min(self.lease.duration());
        timeout(retry_time, retry_loop).await.map_err(|_| {
            FailureKind::ServiceUnavailable
                .with_message(format!("the service was unavailable for {retry_time:?}"))
        })?
    }
}
