//! Collects the ids of changed datasets, and broadcasts them to this instance's watchers on each tick.
//!
//! The ids are hints, never state: losing one only delays a watcher until its next resync. They are
//! sent to other instances only while one of those announces that it has watchers.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::{OnceCell, broadcast},
    time::sleep,
};

use super::sample::LockSample;
use crate::{
    db::{Database, Priority, Result},
    domain::{DatasetId, Timestamp},
    repo::notifications::{MAX_IDS_PER_NOTIFICATION, Notification, Notifier, Subscription},
    task,
};

const TICK_INTERVAL: Duration = Duration::from_millis(100);
/// A watcher that falls further behind must resync.
const MAX_UNREAD_TICKS: usize = 16;
/// How often hints are sent to other instances.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(25);
/// How often an instance that has watchers sends `Notification::WatchersPresent`.
const ANNOUNCEMENT_INTERVAL: Duration = Duration::from_secs(1);
const ANNOUNCEMENT_TTL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct ChangeHints {
    pub dataset_ids: Vec<DatasetId>,
    /// Whether some changed datasets may be missing from `dataset_ids`.
    pub needs_resync: bool,
    /// The state of `dataset_ids`. The first watcher that needs it reads it for all.
    pub sample: OnceCell<Result<LockSample>>,
}

/// The database's time, and the hints since the last tick, with their ids ascending and distinct.
pub(super) type Tick = Result<(Timestamp, Arc<ChangeHints>)>;

pub struct ChangeFeed {
    database: Database,
    notifier: Arc<Notifier>,
    ticks: broadcast::Sender<Tick>,
    pending: Mutex<PendingHints>,
}

#[derive(Default)]
struct PendingHints {
    /// For this instance's watchers.
    local: ChangeHints,
    /// For other instances.
    remote: ChangeHints,
    /// When the last announcement of another instance expires.
    announcement_expires_at: Option<Instant>,
}

impl PendingHints {
    fn has_remote_watchers(&self) -> bool {
        self.announcement_expires_at.is_some_and(|expires_at| Instant::now() < expires_at)
    }
}

impl ChangeFeed {
    pub fn start(database: &Database, notifier: &Arc<Notifier>) -> Arc<Self> {
        let feed = Arc::new(Self {
            database: database.clone(),
            notifier: notifier.clone(),
            ticks: broadcast::Sender::new(MAX_UNREAD_TICKS),
            pending: Mutex::default(),
        });
        task::spawn(feed.clone().broadcast_ticks());
        task::spawn(feed.clone().publish_hints());
        task::spawn(feed.clone().receive_notifications(notifier.subscribe()));
        feed
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Tick> {
        self.ticks.subscribe()
    }

    /// Records that writes to `dataset_ids` have committed.
    pub fn record_changes(&self, dataset_ids: impl Iterator<Item = DatasetId> + Clone) {
        let mut pending = self.pending.lock();
        if self.has_local_watchers() {
            pending.local.dataset_ids.extend(dataset_ids.clone());
        }
        if pending.has_remote_watchers() {
            pending.remote.dataset_ids.extend(dataset_ids);
        }
    }

    fn has_local_watchers(&self) -> bool {
        self.ticks.receiver_count() > 0
    }

    async fn broadcast_ticks(self: Arc<Self>) {
        loop {
            sleep(TICK_INTERVAL).await;
            let mut hints = std::mem::take(&mut self.pending.lock().local);
            if !self.has_local_watchers() {
                continue;
            }
            hints.dataset_ids.sort_unstable();
            hints.dataset_ids.dedup();
            let now = self.database.read_clock(Priority::Normal).await;
            // Sending fails if the last watcher has disconnected meanwhile.
            let _ = self.ticks.send(now.map(|now| (now, Arc::new(hints))));
        }
    }

    async fn publish_hints(self: Arc<Self>) {
        let mut next_announcement_at = Instant::now();
        loop {
            sleep(PUBLISH_INTERVAL).await;
            let ChangeHints { mut dataset_ids, needs_resync, .. } =
                std::mem::take(&mut self.pending.lock().remote);
            dataset_ids.sort_unstable();
            dataset_ids.dedup();
            let chunks = dataset_ids.chunks(MAX_IDS_PER_NOTIFICATION).map(<[_]>::to_vec);
            let mut notifications = Vec::from_iter(chunks.map(Notification::DatasetsChanged));
            if needs_resync {
                notifications.push(Notification::ResyncRequired);
            }
            if self.has_local_watchers() && Instant::now() >= next_announcement_at {
                next_announcement_at = Instant::now() + ANNOUNCEMENT_INTERVAL;
                notifications.push(Notification::WatchersPresent);
            }
            if !notifications.is_empty()
                && self.notifier.send_notifications(&notifications).await.is_err()
            {
                let mut pending = self.pending.lock();
                pending.remote.needs_resync = pending.has_remote_watchers();
            }
        }
    }

    async fn receive_notifications(self: Arc<Self>, mut subscription: Subscription) {
        loop {
            self.handle_notification(subscription.receive_notification().await);
        }
    }

    fn handle_notification(&self, notification: Notification) {
        let mut pending = self.pending.lock();
        match notification {
            Notification::WatchersPresent => {
                // No hints were sent between that watcher's snapshot and its first announcement.
                pending.remote.needs_resync |= !pending.has_remote_watchers();
                pending.announcement_expires_at = Some(Instant::now() + ANNOUNCEMENT_TTL);
            }
            Notification::DatasetsChanged(ids) => pending.local.dataset_ids.extend(ids),
            Notification::ResyncRequired => pending.local.needs_resync = true,
            Notification::ListenerInterrupted => {
                // Both hints and announcements may have been missed.
                pending.local.needs_resync = true;
                pending.announcement_expires_at = Some(Instant::now() + ANNOUNCEMENT_TTL);
            }
            Notification::WakeWaiters(_) => {}
        }
    }
}
