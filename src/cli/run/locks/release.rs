//! Releases the locks that a run holds or may hold.

use std::time::Duration;

use tokio::time::sleep;

use super::RunLocks;
use crate::{
    cli::output::print_diagnostic,
    wire::{AcquireQuery, ReleaseQuery},
};

/// The time allowed for an unconfirmed acquire to reach the database, so that the release does not
/// overtake it.
const UNCONFIRMED_ACQUIRE_DELAY: Duration = Duration::from_millis(500);

impl RunLocks {
    /// A failure only prints a warning, because locks that are not released expire.
    pub async fn release_all(&self) {
        if self.has_unconfirmed_acquire.get() {
            sleep(UNCONFIRMED_ACQUIRE_DELAY).await;
        }
        let _ = self.retry_until_timeout(async || self.try_release_all().await).await;
        if self.may_hold_features.get() || self.may_hold_datasets.get() {
            print_diagnostic("could not release the locks; any that are held will expire");
        }
    }

    async fn try_release_all(&self) -> anyhow::Result<()> {
        if self.may_hold_features.get() {
            // A release waits for an uncommitted acquire only if it lists the same locks.
            let keys = self.has_unconfirmed_acquire.get().then_some(&self.feature_keys);
            self.client.release_features(&self.process, keys).await?;
            self.may_hold_features.set(false);
        }
        if self.may_hold_datasets.get() {
            let AcquireQuery { on_behalf_of, run_id, .. } = self.dataset_query.clone();
            let query = ReleaseQuery { on_behalf_of, run_id, kind: None };
            self.client.release_datasets(&self.selected_datasets, &query).await?;
            self.may_hold_datasets.set(false);
        }
        Ok(())
    }
}
