//! One request's write to the feature locks, as the batcher sees it, and its outcome.

use std::sync::Arc;

use super::{holder::Holder, waiter_table::BlockedEntry};
use crate::{
    db::batch::{BatchItem, RowHash},
    domain::{
        Conflict, FeatureId, FeatureLock, FeaturePrefix, Lease, LockRefs, LockSet, Mode, Name,
        ProcessName, Timestamp,
    },
    repo::write_batchers::WriteKind,
};

/// The number of lock types. Other items count features, so a selector's limit is divided by this.
const LOCKS_PER_FEATURE: usize = 4;

/// Selects locks by their feature or their holder, instead of listing them.
#[derive(Debug, Clone, Hash)]
pub enum LockSelector {
    OnFeature(FeatureId),
    HeldBy { token_name: Name, process: Option<ProcessName>, prefix: Option<FeaturePrefix> },
}

impl LockSelector {
    pub(super) fn get_prefix(&self) -> Option<&FeaturePrefix> {
        if let Self::HeldBy { prefix, .. } = self { prefix.as_ref() } else { None }
    }
}

pub(super) enum WriteItem {
    Acquire {
        holder: Holder,
        locks: Arc<LockSet>,
        lease: Lease,
        may_wait: bool,
        /// Whether a lock that `holder` already has is refreshed. Otherwise it is a conflict.
        may_refresh: bool,
        /// The waiter's ticket, if this is a retry.
        ticket: Option<i64>,
    },
    Refresh {
        holder: Holder,
        lock_refs: Arc<LockRefs>,
        lease: Lease,
    },
    Release {
        holder: Holder,
        lock_refs: LockRefs,
    },
    ReleaseSelected {
        selector: LockSelector,
        seen_at: Option<Timestamp>,
        /// The maximum number of rows to select.
        limit: i32,
    },
}

#[derive(Default)]
pub(super) struct WriteOutcome {
    /// The locks that were granted or refreshed.
    pub held_locks: Vec<FeatureLock>,
    /// The reasons for a final refusal.
    pub conflicts: Vec<Conflict>,
    /// Set if the acquire was refused and is now queued.
    pub blocked_entry: Option<BlockedEntry>,
    pub released_count: i64,
    /// The number of rows that a selector matched, including expired ones.
    pub selected_count: i64,
}

impl WriteItem {
    pub fn get_write_kind(&self) -> WriteKind {
        match self {
            Self::Acquire { .. } => WriteKind::Acquire,
            Self::Refresh { .. } => WriteKind::Refresh,
            Self::Release { .. } | Self::ReleaseSelected { .. } => WriteKind::Release,
        }
    }

    /// Iterates over the features that an acquire or a refresh names. Only an acquire has a mode.
    pub fn iter_features(&self) -> impl Iterator<Item = (&Holder, &FeatureId, Option<Mode>)> {
        let (acquire, refresh) = match self {
            Self::Acquire { holder, locks, .. } => (Some((holder, locks)), None),
            Self::Refresh { holder, lock_refs, .. } => (None, Some((holder, lock_refs))),
            Self::Release { .. } | Self::ReleaseSelected { .. } => (None, None),
        };
        let acquired = acquire.into_iter().flat_map(|(holder, locks)| {
            locks.iter_features().map(move |(feature_id, mode)| (holder, feature_id, Some(mode)))
        });
        let refreshed = refresh.into_iter().flat_map(|(holder, lock_refs)| {
            lock_refs.iter_features().map(move |feature_id| (holder, feature_id, None))
        });
        acquired.chain(refreshed)
    }
}

impl BatchItem for WriteItem {
    fn row_count(&self) -> usize {
        match self {
            Self::Acquire { locks, .. } => locks.feature_count(),
            Self::Refresh { lock_refs, .. } => lock_refs.as_slice().len(),
            Self::Release { lock_refs, .. } => lock_refs.as_slice().len(),
            Self::ReleaseSelected { limit, .. } => *limit as usize / LOCKS_PER_FEATURE,
        }
    }

    /// Different holders' requests for one feature may share a statement, which resolves their conflict.
    fn conflict_keys(&self) -> impl Iterator<Item = RowHash> {
        self.iter_features().map(|(holder, feature_id, _)| RowHash::new((holder.key, feature_id)))
    }

    fn row_set_hash(&self) -> RowHash {
        match self {
            Self::Acquire { locks, .. } => RowHash::new(Vec::from_iter(locks.iter_features())),
            Self::Refresh { .. } => RowHash::new(Vec::from_iter(self.conflict_keys())),
            Self::Release { lock_refs, .. } => {
                RowHash::new(Vec::from_iter(lock_refs.iter_features()))
            }
            Self::ReleaseSelected { selector, .. } => RowHash::new(selector),
        }
    }
}
