//! The state that a watcher last reported to its client. It stores only enough to detect a change,
//! and to know when a hold expires.

use std::{collections::BTreeMap, hash::BuildHasher, ops::Bound};

use foldhash::fast::FixedState;

use crate::domain::{CurationLock, DatasetId, Timestamp};

pub(super) struct ReportedState {
    locks: BTreeMap<DatasetId, LockSummary>,
    /// A lower bound of every `expiry_millis` in `locks`.
    min_expiry_millis: i64,
    reports_refreshes: bool,
}

struct LockSummary {
    /// A hash of the fields whose changes are reported.
    fingerprint: u64,
    /// When the first of the lock's holds expires, in Unix milliseconds.
    expiry_millis: i64,
}

impl ReportedState {
    pub fn new(reports_refreshes: bool) -> Self {
        Self { locks: BTreeMap::new(), min_expiry_millis: 0, reports_refreshes }
    }

    /// Returns whether `lock` differs from the reported state.
    pub fn record_lock(&mut self, lock: &CurationLock) -> bool {
        let holders =
            (&lock.locked_by, &lock.stolen_from, lock.get_run(), lock.person_hold.is_some());
        let timestamps = (lock.person_hold, &lock.run_hold, lock.stolen_at);
        let fingerprint =
            FixedState::default().hash_one((holders, self.reports_refreshes.then_some(timestamps)));
        let expiries = lock.iter_holds().map(|hold| hold.expires_at.unix_millis());
        let expiry_millis = expiries.min().expect("a live lock has a hold");
        self.min_expiry_millis = self.min_expiry_millis.min(expiry_millis);
        let previous =
            self.locks.insert(lock.dataset_id, LockSummary { fingerprint, expiry_millis });
        previous.is_none_or(|previous| previous.fingerprint != fingerprint)
    }

    /// Returns whether the dataset was last reported as locked.
    pub fn record_unlocked(&mut self, dataset_id: DatasetId) -> bool {
        self.locks.remove(&dataset_id).is_some()
    }

    pub fn count_locks(&self) -> usize {
        self.locks.len()
    }

    /// Returns the locked datasets with `after < id <= last`. A bound of `None` is unbounded.
    pub fn list_locked_ids(
        &self,
        after: Option<DatasetId>,
        last: Option<DatasetId>,
    ) -> Vec<DatasetId> {
        let range = (
            after.map_or(Bound::Unbounded, Bound::Excluded),
            last.map_or(Bound::Unbounded, Bound::Included),
        );
        self.locks.range(range).map(|(&id, _)| id).collect()
    }

    /// Returns the datasets with a hold that has expired by `now`, unless it has been refreshed.
    pub fn find_expired_ids(&mut self, now: Timestamp) -> Vec<DatasetId> {
        let now_millis = now.unix_millis();
        if now_millis < self.min_expiry_millis {
            return Vec::new();
        }
        let expiries = self.locks.values().map(|summary| summary.expiry_millis);
        self.min_expiry_millis = expiries.min().unwrap_or(i64::MAX);
        let expired = self.locks.iter().filter(|(_, summary)| summary.expiry_millis <= now_millis);
        expired.map(|(&id, _)| id).collect()
    }
}
