//! The flags of `holdfast run`.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use crate::{
    cli::{
        client::{FeatureLockKeys, TargetArgs},
        feature::{LockKindArgs, LockModeArgs},
        ids::IdArgs,
        time::{parse_duration, parse_lease},
    },
    domain::{DatasetId, Lease, Name},
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("any_dataset").args(["dataset", "dataset_file"]).multiple(true))]
#[command(after_help = "The command's environment contains:\n  \
    HOLDFAST_FENCING_TOKEN  The fencing token of the feature locks.\n  \
    HOLDFAST_PROCESS        The process name that holds the feature locks.\n  \
    HOLDFAST_RUN_ID         The run id that holds the dataset locks.\n  \
    HOLDFAST_DATASET_FILE   With --skip-held: a file that lists the acquired datasets.\n\n\
    The exit code is the command's, or 128 plus the signal that ended it. It is 75 if another \
    holder has a lock, 76 if a lock was lost, and 69 if the service was unavailable.")]
pub struct Args {
    /// Datasets to lock; repeat the flag, or separate with commas
    #[arg(short, long, visible_alias = "datasets", value_name = "ID")]
    dataset: Vec<String>,
    /// Features to lock; repeat the flag, or separate with commas
    #[arg(short = 'F', long, visible_alias = "features", value_name = "ID")]
    feature: Vec<String>,
    /// Read dataset ids from this file
    #[arg(long, value_name = "FILE")]
    dataset_file: Vec<PathBuf>,
    /// Read feature ids from this file
    #[arg(long, value_name = "FILE")]
    feature_file: Vec<PathBuf>,
    /// Read each feature argument or line as one id, including its spaces, commas and quotes
    #[arg(long)]
    literal: bool,
    #[command(flatten)]
    pub mode: LockModeArgs,
    #[command(flatten)]
    kinds: LockKindArgs,
    /// Acquire the datasets even if they are held
    #[arg(long)]
    pub steal: bool,
    /// Continue without the datasets that are held, provided that at least one is free
    #[arg(long, conflicts_with = "steal", requires = "any_dataset")]
    pub skip_held: bool,
    /// Hold the datasets on behalf of this person (agent and admin tokens)
    #[arg(long = "for", value_name = "NAME")]
    pub on_behalf_of: Option<Name>,
    /// The program name to show with the datasets' holder [default: the command's name]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<Name>,
    /// How long to wait for conflicting locks to be released
    #[arg(short, long, value_name = "DURATION", value_parser = parse_duration, default_value = "0s")]
    pub wait: Duration,
    /// The exit code if another holder has a lock, instead of 75; with 0, no message is printed
    #[arg(short = 'E', long, value_name = "CODE")]
    pub conflict_exit_code: Option<u8>,
    /// If the command succeeds, keep the locks until this long after its start
    #[arg(long, value_name = "DURATION", value_parser = parse_lease)]
    pub hold_for: Option<Lease>,
    /// The lease, which is refreshed while the command runs; a longer one tolerates longer outages
    #[arg(long, value_name = "DURATION", value_parser = parse_lease, default_value = "1m")]
    pub ttl: Lease,
    /// The time between TERM and KILL [default: a quarter of the lease, at most 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub grace: Option<Duration>,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub target: TargetArgs,
}

impl Args {
    pub fn read_dataset_ids(&self) -> anyhow::Result<Vec<DatasetId>> {
        let (ids, file) = (self.dataset.clone(), self.dataset_file.clone());
        Ok(IdArgs { ids, file, literal: false }.read_optional_ids()?.unwrap_or_default())
    }

    pub fn read_feature_keys(&self) -> anyhow::Result<FeatureLockKeys> {
        let (ids, file) = (self.feature.clone(), self.feature_file.clone());
        let ids = IdArgs { ids, file, literal: self.literal }.read_optional_ids()?;
        Ok(FeatureLockKeys::new(ids.unwrap_or_default(), &self.kinds.to_kinds()))
    }
}
