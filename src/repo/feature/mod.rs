//! The repository for feature locks.

mod admin;
mod check;
mod holder;
mod hot_features;
mod read_rights;
mod status;
mod waiter_table;
mod waiting;
mod write;
mod write_item;
mod write_rows;

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use self::{
    check::{CheckOperations, OperationCheckRequest},
    holder::Holder,
    hot_features::HotFeatures,
    status::ReadStatus,
    waiter_table::BlockedEntry,
    waiting::WaiterManager,
    write::WriteLocks,
    write_item::{WriteItem, WriteOutcome},
};
pub use self::{read_rights::ReadRightsRepository, write_item::LockSelector};
use super::{Notifier, write_batchers::WriteBatchers};
use crate::{
    db::{Database, Error, Priority, Result, batch::Batcher},
    domain::{
        Acquisition, BlockedOperations, Cause, FeatureId, Lease, LockRefs, LockSet, Operation,
        Process, RefreshOutcome, Status, Timestamp, WaitSeconds,
    },
    metrics::METRICS,
};

/// The delay before a waiter retries an acquire that failed with an error.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// The maximum number of locks in the first chunk of `release_selected_locks`. Most selectors match
/// only a few locks, so this chunk fits the small queue. Later chunks go to the bulk queue.
const FIRST_CHUNK_LIMIT: i32 = 32;
const LATER_CHUNK_LIMIT: i32 = 4000;

pub struct FeatureLocks {
    database: Database,
    write_batchers: WriteBatchers<WriteLocks>,
    status_batcher: Arc<Batcher<ReadStatus>>,
    check_batcher: Arc<Batcher<CheckOperations>>,
    waiters: Arc<WaiterManager>,
}

impl FeatureLocks {
    pub fn start(database: &Database, notifier: &Arc<Notifier>) -> Self {
        let waiters = WaiterManager::start(database, notifier);
        let hot_features = Arc::<HotFeatures>::default();
        let names = ["acquire_features", "refresh_features", "release_features"];
        let write = WriteLocks { waiters: waiters.clone() };
        let read_status = ReadStatus { hot_features: hot_features.clone() };
        let check = CheckOperations { hot_features };
        Self {
            database: database.clone(),
            write_batchers: WriteBatchers::start(names, write, database),
            status_batcher: Batcher::start(
                "feature_status",
                read_status,
                Priority::Normal,
                database,
            ),
            check_batcher: Batcher::start("check_operations", check, Priority::Normal, database),
            waiters,
        }
    }

    /// Acquires all of `locks` or none, waiting in the queue for at most `wait`.
    ///
    /// `shutdown` ends the wait with an error. Dropping the future removes the waiter from the queue.
    pub async fn acquire_locks(
        &self,
        process: Process,
        locks: LockSet,
        lease: Lease,
        wait: WaitSeconds,
        may_refresh: bool,
        shutdown: &CancellationToken,
    ) -> Result<Acquisition> {
        let deadline = Instant::now() + wait.duration();
        let (holder, locks) = (Holder::new(process), Arc::new(locks));
        let try_acquire = |ticket| {
            self.submit_write(WriteItem::Acquire {
                holder: holder.clone(),
                locks: locks.clone(),
                lease,
                may_wait: Instant::now() < deadline,
                may_refresh,
                ticket,
            })
        };
        let mut outcome = try_acquire(None).await?;
        let Some(BlockedEntry { ticket, .. }) = outcome.blocked_entry else {
            return Ok(build_acquisition(&locks, outcome));
        };

        let waiter = self.waiters.register_waiter(ticket, locks.feature_count())?;
        // The error of the first attempt that failed but may have committed.
        let mut indeterminate_error = None;
        while let Some(blocked_entry) = outcome.blocked_entry {
            tokio::select! {
                () = waiter.wait_until_unblocked(blocked_entry, holder.clone()) => {}
                // The last attempt follows, which also removes the ticket from the queue.
                () = sleep_until(deadline) => {}
                () = waiter.wait_until_expired() => return Err(Error::Unavailable),
                () = shutdown.cancelled() => return Err(Error::ShuttingDown),
            }
            outcome = loop {
                match try_acquire(Some(ticket)).await {
                    Err(error) if error != Error::Internal && Instant::now() < deadline => {
                        // A request that was shed never reached the database.
                        if !matches!(error, Error::LimitExceeded(_)) {
                            indeterminate_error.get_or_insert(error);
                        }
                        tokio::select! {
                            () = sleep(RETRY_INTERVAL) => {}
                            () = waiter.wait_until_expired() => return Err(error),
                            () = shutdown.cancelled() => return Err(Error::ShuttingDown),
                        }
                    }
                    result => break result?,
                }
            };
        }
        waiter.finish_waiting(outcome.conflicts.is_empty());
        let is_already_held =
            outcome.conflicts.iter().any(|conflict| conflict.cause == Cause::Held);
        match indeterminate_error {
            // The process's lock may be from the attempt whose response was lost, or from another
            // execution with the same process name. Neither a grant nor a refusal would be certain.
            Some(error) if is_already_held => Err(error),
            _ => Ok(build_acquisition(&locks, outcome)),
        }
    }

    /// Returns how long this instance's oldest waiter has been waiting.
    pub fn get_longest_wait(&self) -> Duration {
        self.waiters.get_longest_wait()
    }

    async fn submit_write(&self, item: WriteItem) -> Result<WriteOutcome> {
        self.write_batchers.get_batcher(item.get_write_kind()).submit(item).await
    }

    pub async fn refresh_locks(
        &self,
        process: Process,
        lock_refs: LockRefs,
        lease: Lease,
    ) -> Result<RefreshOutcome> {
        let (holder, lock_refs) = (Holder::new(process), Arc::new(lock_refs));
        let item = WriteItem::Refresh { holder, lock_refs: lock_refs.clone(), lease };
        Ok(lock_refs.partition_refreshed(self.submit_write(item).await?.held_locks))
    }

    /// Returns the number of live locks that were released.
    pub async fn release_locks(&self, process: Process, lock_refs: LockRefs) -> Result<i64> {
        let item = WriteItem::Release { holder: Holder::new(process), lock_refs };
        Ok(self.submit_write(item).await?.released_count)
    }

    /// Releases the locks that match `selector`, except those granted after `seen_at`, and returns the
    /// number of live ones. A large number of locks is released in several transactions.
    pub async fn release_selected_locks(
        &self,
        selector: LockSelector,
        seen_at: Option<Timestamp>,
    ) -> Result<i64> {
        let mut released_count = 0;
        let mut limit = FIRST_CHUNK_LIMIT;
        loop {
            let item = WriteItem::ReleaseSelected { selector: selector.clone(), seen_at, limit };
            let outcome = self.submit_write(item).await?;
            released_count += outcome.released_count;
            if outcome.selected_count < i64::from(limit) {
                return Ok(released_count);
            }
            limit = LATER_CHUNK_LIMIT;
        }
    }

    /// Returns the status of each of `feature_ids`, in order and from one snapshot.
    pub async fn get_statuses(&self, feature_ids: Vec<FeatureId>) -> Result<Vec<Status>> {
        self.status_batcher.submit(feature_ids).await
    }

    /// Returns the operations that are blocked for `process` on each of `feature_ids`, in order. It
    /// checks only `operation`, or every operation if that is `None`.
    pub async fn find_blocked_operations(
        &self,
        feature_ids: Vec<FeatureId>,
        operation: Option<Operation>,
        process: Option<Process>,
    ) -> Result<Vec<BlockedOperations>> {
        let requester = process.map(|process| Holder::new(process).key);
        self.check_batcher.submit(OperationCheckRequest { feature_ids, operation, requester }).await
    }
}

/// Sorts the granted locks or the conflicts in request order, and keeps one conflict per feature.
fn build_acquisition(requested: &LockSet, outcome: WriteOutcome) -> Acquisition {
    let WriteOutcome { mut held_locks, mut conflicts, .. } = outcome;
    if conflicts.is_empty() {
        held_locks.sort_by_cached_key(|lock| {
            (requested.get_feature_index(&lock.feature_id), lock.kind())
        });
        return Acquisition::Granted(held_locks);
    }
    METRICS.feature_refusals.inc();
    conflicts.sort_by_cached_key(|conflict| {
        (requested.get_feature_index(&conflict.status.feature_id), conflict.cause)
    });
    conflicts.dedup_by(|later, earlier| later.status.feature_id == earlier.status.feature_id);
    Acquisition::Refused(conflicts)
}
