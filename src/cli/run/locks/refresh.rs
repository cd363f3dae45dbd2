//! Refreshes a run's locks, and detects the loss of one.

use std::{mem, pin::pin, time::Duration};

use anyhow::Context;
use futures_util::StreamExt;
use tokio::{sync::mpsc::UnboundedSender, time::sleep};

use super::RunLocks;
use crate::{
    cli::{
        client::WatchEvent,
        datasets::describe_lock,
        failure::{FailureKind, is_outage},
        output::print_diagnostic,
        run::deadline::{BootInstant, Deadline, LeaseSchedule},
        time::round_up_to_lease,
    },
    domain::Lease,
    wire::{AcquireQuery, Lock, RefreshQuery},
};

impl RunLocks {
    /// Sends the command's new deadline to `deadlines` after each successful refresh, and returns
    /// when the service refuses one. Outages are retried without a limit, because the supervisor
    /// stops the command at the last deadline.
    pub async fn refresh_periodically(
        &self,
        deadlines: UnboundedSender<Deadline>,
    ) -> anyhow::Error {
        let LeaseSchedule { refresh_interval, retry_delay, .. } = self.schedule;
        let mut is_retrying = false;
        loop {
            sleep(if is_retrying { retry_delay } else { refresh_interval }).await;
            match self.refresh_all().await {
                Ok(()) => {
                    let _ = deadlines.send(self.compute_deadline());
                    if mem::take(&mut is_retrying) {
                        print_diagnostic("refreshed the locks after the outage");
                    }
                }
                Err(error) if is_outage(&error) => {
                    if !mem::replace(&mut is_retrying, true) {
                        print_diagnostic(format!("{error}; retrying"));
                    }
                }
                Err(refusal) => return refusal,
            }
        }
    }

    /// Refreshes every lock once, with the lease of `--ttl`.
    pub async fn refresh_all(&self) -> anyhow::Result<()> {
        self.lease_requested_at.set(BootInstant::now());
        self.refresh_with_lease(self.lease).await
    }

    /// Refreshes every lock so that it lasts until at least `expiry`. Retries a short outage.
    pub async fn refresh_with_expiry(&self, expiry: BootInstant) -> anyhow::Result<()> {
        self.retry_until_timeout(async || {
            let duration = expiry.duration_from_now().max(Duration::from_secs(1));
            self.refresh_with_lease(round_up_to_lease(duration)?).await
        })
        .await
    }

    async fn refresh_with_lease(&self, lease: Lease) -> anyhow::Result<()> {
        let client = self.client.with_timeout(self.schedule.refresh_timeout);
        let result = client.refresh_features(&self.process, &self.feature_keys, lease).await;
        result.map_err(|error| match FailureKind::from_error(&error) {
            Some(FailureKind::NotHeld) => error.context("a feature lock was lost"),
            _ => error,
        })?;
        let AcquireQuery { on_behalf_of, run_id, .. } = self.dataset_query.clone();
        let ttl_seconds = lease.seconds();
        let query = RefreshQuery {
            on_behalf_of,
            run_id,
            kind: None,
            ttl_seconds,
            ttl_minutes: None,
            idle_seconds: None,
        };
        let outcomes = client.refresh_datasets(&self.selected_datasets, &query).await?.data;
        self.require_held_by_this_run(outcomes.values().map(|outcome| &outcome.lock))
    }

    /// Watches the datasets, so that a steal or force-release is detected before the next refresh.
    /// Never returns if the run has no datasets.
    pub async fn wait_for_dataset_loss(&self) -> anyhow::Error {
        if self.selected_datasets.is_empty() {
            return std::future::pending().await;
        }
        loop {
            let mut events =
                pin!(self.client.watch_datasets(Some(&self.selected_datasets), None, false));
            while let Some(Ok(event)) = events.next().await {
                let locks = match event {
                    WatchEvent::Change(locks) => Vec::from_iter(locks.into_values()),
                    // A dataset that the snapshot omits is free.
                    WatchEvent::Snapshot(mut locks) => Vec::from_iter(
                        self.selected_datasets
                            .iter()
                            .map(|&id| locks.remove(&id).unwrap_or(Lock::new(id, None))),
                    ),
                };
                if let Err(error) = self.require_held_by_this_run(locks.iter()) {
                    return error;
                }
            }
            sleep(self.schedule.retry_delay).await;
        }
    }

    fn require_held_by_this_run<'a>(
        &self,
        locks: impl Iterator<Item = &'a Lock>,
    ) -> anyhow::Result<()> {
        let reasons = locks.filter(|lock| !self.is_held_by_this_run(lock)).map(describe_lock);
        FailureKind::NotHeld.fail_if_any(reasons).context("a dataset lock was lost")
    }
}
