//! The in-memory state of this instance's waiters.

use std::{collections::BTreeMap, time::Instant};

use foldhash::HashSet;
use tokio::sync::oneshot;

use super::holder::Holder;
use crate::domain::FeatureId;

/// One requested lock or write permit that was refused, of an acquire that is now queued.
pub(super) struct BlockedEntry {
    pub ticket: i64,
    pub feature_id: FeatureId,
    /// A lock's type, or a write permit's operation.
    pub kind: Option<&'static str>,
    pub is_exclusive: bool,
    pub is_permit: bool,
}

/// A waiter that is sleeping until `entry` may be granted.
pub(super) struct BlockedWaiter {
    pub entry: BlockedEntry,
    pub holder: Holder,
    /// Dropping this sender wakes the waiter.
    pub _wake_on_drop: oneshot::Sender<()>,
}

pub(super) struct WaiterState {
    pub queued_at: Instant,
    pub feature_count: usize,
    /// `None` while the waiter is retrying its acquire.
    pub blocked: Option<BlockedWaiter>,
}

#[derive(Default)]
pub(super) struct WaiterTable {
    pub by_ticket: BTreeMap<i64, WaiterState>,
    /// The tickets of cancelled waiters that are still in the database's queue.
    pub cancelled_tickets: Vec<i64>,
    /// When the last successful heartbeat was sent.
    pub last_heartbeat_at: Option<Instant>,
}

impl WaiterTable {
    /// Iterates over the blocked waiters in ticket order.
    pub fn iter_blocked(&self) -> impl Iterator<Item = &BlockedWaiter> {
        self.by_ticket.values().filter_map(|state| state.blocked.as_ref())
    }

    /// Like `iter_blocked`, but skips the lock requests that are behind an exclusive request for the
    /// same feature, which they can rarely overtake.
    pub fn iter_queue_heads(&self) -> impl Iterator<Item = &BlockedWaiter> {
        let mut exclusive_features = HashSet::default();
        self.iter_blocked().filter(move |BlockedWaiter { entry, .. }| match entry.is_exclusive {
            true => exclusive_features.insert(&entry.feature_id),
            false => entry.is_permit || !exclusive_features.contains(&entry.feature_id),
        })
    }

    pub fn wake_waiter(&mut self, ticket: i64) {
        self.by_ticket.entry(ticket).and_modify(|state| state.blocked = None);
    }
}
