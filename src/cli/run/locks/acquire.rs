//! Acquires a run's feature locks and then its dataset locks, all or none.

use std::{cell::Cell, collections::BTreeMap, io::Write, ops::Range, time::Duration};

use anyhow::{Context, ensure};
use tokio::time::{Instant, sleep};

use super::RunLocks;
use crate::{
    cli::{
        datasets::describe_lock,
        failure::{FailureKind, is_outage},
        output::print_diagnostic,
        run::{deadline::BootInstant, supervisor_handle::Environment},
    },
    domain::DatasetId,
    wire::Lock,
};

/// The delay between attempts is random, so that competing runs do not retry simultaneously.
const RETRY_DELAY_MILLIS: Range<u64> = 200..800;

impl RunLocks {
    /// Retries for up to `wait`, and returns the variables to add to the command's environment.
    /// After an error, some locks may be held, so the caller must still call `release_all`.
    pub async fn acquire_all(&mut self, wait: Duration) -> anyhow::Result<Environment> {
        let started_at = Instant::now();
        let get_remaining_wait = || wait.saturating_sub(started_at.elapsed());
        loop {
            let error = match self.try_acquire_all(get_remaining_wait()).await {
                Ok(environment) => return Ok(environment),
                Err(error) => error,
            };
            let is_retryable = matches!(
                FailureKind::from_error(&error),
                Some(
                    FailureKind::HeldByAnother
                        | FailureKind::NotHeld
                        | FailureKind::ServiceUnavailable
                )
            );
            if !is_retryable || get_remaining_wait().is_zero() {
                return Err(error);
            }
            // Holding some locks while waiting for others could deadlock with another run.
            self.release_all().await;
            let delay = Duration::from_millis(fastrand::u64(RETRY_DELAY_MILLIS));
            sleep(delay.min(get_remaining_wait())).await;
        }
    }

    async fn try_acquire_all(&mut self, wait: Duration) -> anyhow::Result<Environment> {
        self.lease_requested_at.set(BootInstant::now());
        let mut environment = Vec::new();
        if !self.feature_keys.is_empty() {
            self.find_available_datasets().await?;
            environment.push(("HOLDFAST_FENCING_TOKEN".into(), self.acquire_features(wait).await?));
            environment.push(("HOLDFAST_PROCESS".into(), self.process.to_string()));
        }
        if !self.requested_datasets.is_empty() {
            self.acquire_datasets().await?;
            environment.push(("HOLDFAST_RUN_ID".into(), self.process.to_string()));
        }
        // After a wait, the lease may have started at any time since `lease_requested_at`. A
        // refresh starts a lease whose start time is known.
        if self.lease_requested_at.get().elapsed() > self.schedule.refresh_interval {
            self.refresh_all().await.context("the command was not started")?;
        }
        if let Some(file) = &mut self.dataset_file {
            let lines =
                String::from_iter(self.selected_datasets.iter().map(|id| format!("{id}\n")));
            file.write_all(lines.as_bytes()).context("cannot write HOLDFAST_DATASET_FILE")?;
            environment.push(("HOLDFAST_DATASET_FILE".into(), file.path().display().to_string()));
            let requested_count = self.requested_datasets.len();
            let skipped_count = requested_count - self.selected_datasets.len();
            if skipped_count > 0 {
                print_diagnostic(format!(
                    "skipping {skipped_count} of {requested_count} datasets because they are held"
                ));
            }
        }
        Ok(environment)
    }

    /// Returns the fencing token.
    async fn acquire_features(&self, wait: Duration) -> anyhow::Result<String> {
        // The process name is unique, so any lock that it holds is from an earlier attempt.
        let renew = true;
        let request = self.client.acquire_features(
            &self.process,
            &self.feature_keys,
            self.feature_mode,
            self.lease,
            wait,
            renew,
        );
        let locks = self.track_acquire(&self.may_hold_features, request).await?.data;
        let fencing_token = locks.first().context("the service granted no locks")?.fencing_token;
        ensure!(
            locks.iter().all(|lock| lock.fencing_token == fencing_token),
            "the service granted the locks with different fencing tokens"
        );
        Ok(fencing_token.to_string())
    }

    async fn acquire_datasets(&mut self) -> anyhow::Result<()> {
        self.selected_datasets = self.find_available_datasets().await?;
        let request = self.client.acquire_datasets(&self.selected_datasets, &self.dataset_query);
        let outcomes = self.track_acquire(&self.may_hold_datasets, request).await?.data;
        let refused = outcomes.into_iter().filter(|(_, outcome)| !outcome.granted);
        let conflicts = refused.map(|(id, outcome)| (id, outcome.lock)).collect();
        self.selected_datasets = self.exclude_conflicts(&self.selected_datasets, &conflicts)?;
        Ok(())
    }

    /// Returns the requested datasets that this run can acquire, or fails if they are too few. It
    /// is called before each acquire, so that a run that is going to fail takes no locks.
    async fn find_available_datasets(&self) -> anyhow::Result<Vec<DatasetId>> {
        if self.dataset_query.steal == Some(true) {
            return Ok(self.requested_datasets.clone());
        }
        let mut conflicts = self.client.get_held_datasets(&self.requested_datasets).await?.data;
        conflicts.retain(|_, lock| !self.is_held_by_this_run(lock));
        self.exclude_conflicts(&self.requested_datasets, &conflicts)
    }

    /// Returns `datasets` without `conflicts`. Any conflict is an error, unless `--skip-held` is
    /// set and at least one dataset remains.
    fn exclude_conflicts(
        &self,
        datasets: &[DatasetId],
        conflicts: &BTreeMap<DatasetId, Lock>,
    ) -> anyhow::Result<Vec<DatasetId>> {
        let remaining =
            Vec::from_iter(datasets.iter().copied().filter(|id| !conflicts.contains_key(id)));
        let skip_held = self.dataset_file.is_some();
        if !skip_held || remaining.is_empty() {
            FailureKind::HeldByAnother.fail_if_any(conflicts.values().map(describe_lock))?;
        }
        Ok(remaining)
    }

    /// Awaits an acquire request, and records what `release_all` must do. `may_hold` is set unless
    /// the service refused the request. It stays set if this future is dropped.
    async fn track_acquire<T>(
        &self,
        may_hold: &Cell<bool>,
        request: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let previous_may_hold = may_hold.replace(true);
        self.has_unconfirmed_acquire.set(true);
        let result = request.await;
        self.has_unconfirmed_acquire.set(result.as_ref().is_err_and(is_outage));
        result.inspect_err(|error| may_hold.set(previous_may_hold || is_outage(error)))
    }
}
