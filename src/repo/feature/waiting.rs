//! Manages this instance's waiters. The database stores their queue order. The tasks here send their
//! heartbeats, and wake each waiter when the entry that blocked it may be granted.
//!
//! If only one waiter can be next, a release returns its ticket, and that waiter retries its acquire.
//! In other cases, and periodically, one query finds the unblocked waiters. With polling alone, locks
//! would be handed off at a quarter of the rate.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::{sleep, timeout},
};

use super::{
    holder::Holder,
    waiter_table::{BlockedEntry, BlockedWaiter, WaiterState, WaiterTable},
};
use crate::{
    capacity::{self, Reservation, ResourceLimit},
    db::{
        Database, Priority, Result, WAITER_TTL, batch::MAX_SMALL_ITEM_ROWS, bind_columns,
        build_call, decode_column,
    },
    metrics::{GaugeGuard, METRICS},
    repo::notifications::{MAX_IDS_PER_NOTIFICATION, Notification, Notifier, Subscription},
    task,
};

static AWAITED_FEATURES: ResourceLimit =
    ResourceLimit::new("features in waiting requests", 500_000, 250);
/// Polling detects expired locks, and releases whose notifications were lost.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The interval while this instance receives no notifications.
const FAST_POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How often a poll checks every blocked waiter. The other polls check only the queue heads.
const FULL_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The delay after a poll, as a multiple of its duration. This limits polling to a quarter of one
/// connection's time, unless the delay would exceed `POLL_INTERVAL`.
const POLL_DELAY_FACTOR: u32 = 3;
/// Maximum waiters per query. A waiter that holds a lock needs a scan of that feature's queue.
const MAX_WAITERS_PER_QUERY: usize = 256;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
const MAX_UNPUBLISHED_WAKEUPS: usize = 16 * MAX_IDS_PER_NOTIFICATION;

/// The ticket of a waiter that may be unblocked, or `ANY_WAITER`.
type Wakeup = Option<i64>;
const ANY_WAITER: Wakeup = None;

pub(super) struct WaiterManager {
    database: Database,
    notifier: Arc<Notifier>,
    poll_requested: Notify,
    /// Wake-ups for other instances. If the channel is full, those instances' polls replace them.
    remote_wakeups: mpsc::Sender<Wakeup>,
    table: Mutex<WaiterTable>,
}

/// One request's position in the queue. Dropping it without `finish_waiting` cancels the ticket.
pub(super) struct Waiter {
    manager: Arc<WaiterManager>,
    ticket: i64,
    queued_at: Instant,
    is_queued: bool,
    reservation: Reservation,
    _gauge_guard: GaugeGuard,
}

impl Waiter {
    /// Returns when no heartbeat has succeeded for `WAITER_TTL`, so the queue position has expired.
    pub async fn wait_until_expired(&self) {
        loop {
            let last_heartbeat_at = self.manager.table.lock().last_heartbeat_at;
            let refreshed_at = last_heartbeat_at.unwrap_or(self.queued_at).max(self.queued_at);
            let Some(remaining) = WAITER_TTL.checked_sub(refreshed_at.elapsed()) else { return };
            sleep(remaining).await;
        }
    }

    /// Returns when `entry` may be granted, so the acquire should be retried.
    pub async fn wait_until_unblocked(&self, entry: BlockedEntry, holder: Holder) {
        let (_wake_on_drop, woken) = oneshot::channel();
        {
            let mut table = self.manager.table.lock();
            let blocked = Some(BlockedWaiter { entry, holder, _wake_on_drop });
            table.by_ticket.entry(self.ticket).and_modify(|state| state.blocked = blocked);
            // The conflicting lock may have been released since the refusal.
            if table.iter_queue_heads().any(|head| head.entry.ticket == self.ticket) {
                self.manager.poll_requested.notify_one();
            }
        }
        drop(woken.await);
    }

    /// Call it when the last attempt has removed the ticket from the database's queue.
    pub fn finish_waiting(mut self, was_granted: bool) {
        self.is_queued = false;
        if !was_granted {
            self.manager.deliver_wakeup(ANY_WAITER);
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let mut table = self.manager.table.lock();
        table.by_ticket.remove(&self.ticket);
        if self.is_queued {
            table.cancelled_tickets.push(self.ticket);
            self.manager.poll_requested.notify_one();
        }
    }
}

impl WaiterManager {
    pub fn start(database: &Database, notifier: &Arc<Notifier>) -> Arc<Self> {
        let (remote_wakeups, wakeup_receiver) = mpsc::channel(MAX_UNPUBLISHED_WAKEUPS);
        let manager = Arc::new(Self {
            database: database.clone(),
            notifier: notifier.clone(),
            poll_requested: Notify::new(),
            remote_wakeups,
            table: Mutex::default(),
        });
        task::spawn(manager.clone().poll_waiters());
        task::spawn(manager.clone().send_heartbeats());
        task::spawn(manager.clone().publish_wakeups(wakeup_receiver));
        task::spawn(manager.clone().receive_wakeups(notifier.subscribe()));
        manager
    }

    pub fn register_waiter(self: &Arc<Self>, ticket: i64, feature_count: usize) -> Result<Waiter> {
        let queued_at = Instant::now();
        // The waiter is created before the limit is checked, because dropping it cancels the ticket.
        let mut waiter = Waiter {
            manager: self.clone(),
            ticket,
            queued_at,
            is_queued: true,
            reservation: Reservation::default(),
            _gauge_guard: GaugeGuard::new(&METRICS.waiters),
        };
        AWAITED_FEATURES.resize_reservation(&mut waiter.reservation, feature_count)?;
        // That reservation replaces the request's share of `ITEM_BUDGET`, which must not be held
        // for minutes.
        drop(capacity::take_reservation());
        let state = WaiterState { queued_at, feature_count, blocked: None };
        self.table.lock().by_ticket.insert(ticket, state);
        Ok(waiter)
    }

    pub fn get_longest_wait(&self) -> Duration {
        let earliest = self.table.lock().by_ticket.values().map(|state| state.queued_at).min();
        earliest.map_or(Duration::ZERO, |queued_at| queued_at.elapsed())
    }

    /// Wakes a waiter, on whichever instance it is.
    pub fn deliver_wakeup(&self, wakeup: Wakeup) {
        if !self.deliver_local_wakeup(wakeup) {
            let _ = self.remote_wakeups.try_send(wakeup);
        }
    }

    /// Returns whether `wakeup` is the ticket of one of this instance's waiters.
    fn deliver_local_wakeup(&self, wakeup: Wakeup) -> bool {
        let mut table = self.table.lock();
        let local_state = wakeup.and_then(|ticket| table.by_ticket.get_mut(&ticket));
        let is_local = local_state.is_some();
        match local_state {
            Some(state) if state.feature_count <= MAX_SMALL_ITEM_ROWS => state.blocked = None,
            // Retrying a large acquire is expensive, and another of its features may still block it,
            // so it is polled first.
            _ if is_local || wakeup == ANY_WAITER => self.poll_requested.notify_one(),
            _ => {}
        }
        is_local
    }

    async fn publish_wakeups(self: Arc<Self>, mut receiver: mpsc::Receiver<Wakeup>) {
        let mut wakeups = Vec::new();
        while receiver.recv_many(&mut wakeups, MAX_IDS_PER_NOTIFICATION).await > 0 {
            wakeups.dedup();
            let notification = Notification::WakeWaiters(std::mem::take(&mut wakeups));
            let _ = self.notifier.send_notifications(&[notification]).await;
        }
    }

    async fn receive_wakeups(self: Arc<Self>, mut subscription: Subscription) {
        loop {
            if let Notification::WakeWaiters(wakeups) = subscription.receive_notification().await {
                for wakeup in wakeups {
                    self.deliver_local_wakeup(wakeup);
                }
            }
        }
    }

    /// Removes cancelled tickets from the queue, and wakes the unblocked waiters.
    ///
    /// A failed poll wakes no waiter. A queue position survives a short outage, and after a long one
    /// `Waiter::wait_until_expired` returns.
    async fn poll_waiters(self: Arc<Self>) {
        let mut last_full_poll_at = Instant::now();
        loop {
            let needs_fast_polls =
                !self.notifier.is_listening() && !self.table.lock().by_ticket.is_empty();
            let interval = if needs_fast_polls { FAST_POLL_INTERVAL } else { POLL_INTERVAL };
            let _ = timeout(interval, self.poll_requested.notified()).await;
            let started_at = Instant::now();
            let cancelled = std::mem::take(&mut self.table.lock().cancelled_tickets);
            if !cancelled.is_empty() && self.update_tickets(Vec::new(), cancelled).await.is_ok() {
                let _ = self.remote_wakeups.try_send(ANY_WAITER);
            }
            let is_full_poll = last_full_poll_at.elapsed() >= FULL_POLL_INTERVAL;
            if is_full_poll {
                last_full_poll_at = started_at;
            }
            let delay = match self.wake_unblocked_waiters(is_full_poll).await {
                Ok(()) => POLL_INTERVAL.min(started_at.elapsed() * POLL_DELAY_FACTOR),
                Err(_) => POLL_INTERVAL,
            };
            sleep(delay).await;
        }
    }

    /// One more heartbeat is sent after the last waiter has left, because a heartbeat also deletes the
    /// expired waiters that it may have overtaken.
    async fn send_heartbeats(self: Arc<Self>) {
        let mut had_waiters = false;
        loop {
            let sent_at = Instant::now();
            let live_tickets = Vec::from_iter(self.table.lock().by_ticket.keys().copied());
            let is_idle = live_tickets.is_empty() && !had_waiters;
            had_waiters = !live_tickets.is_empty();
            if is_idle || self.update_tickets(live_tickets, Vec::new()).await.is_ok() {
                self.table.lock().last_heartbeat_at = Some(sent_at);
                sleep(HEARTBEAT_INTERVAL).await;
            } else {
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Refreshes the `live` tickets in the database, and deletes the `cancelled` and expired ones.
    async fn update_tickets(&self, live: Vec<i64>, cancelled: Vec<i64>) -> Result<()> {
        let row_count = live.len() + cancelled.len();
        let query = build_call("CALL holdfast.heartbeat_waiters($1, $2, $3)");
        let query = query.bind(live).bind(cancelled);
        self.database.write(query, row_count, Priority::High).await.map(drop)
    }

    async fn wake_unblocked_waiters(&self, is_full_poll: bool) -> Result<()> {
        let queries = {
            let table = self.table.lock();
            let waiters: Vec<_> = match is_full_poll {
                true => table.iter_blocked().collect(),
                false => table.iter_queue_heads().collect(),
            };
            Vec::from_iter(waiters.chunks(MAX_WAITERS_PER_QUERY).map(|chunk| {
                let query = build_call(
                    "SELECT holdfast.find_unblocked_waiters($1, $2, $3, $4, $5, $6, $7, $8)",
                );
                let query = bind_columns!(query, chunk;
                    entry.ticket, entry.feature_id, entry.kind, entry.is_exclusive,
                    holder.key, holder.process.token_name, holder.process.name);
                (query, chunk.len())
            }))
        };
        for (query, row_count) in queries {
            let rows = self.database.read(query, row_count, Priority::Normal).await?;
            let unblocked_tickets: Vec<i64> = decode_column(&rows, 0)?;
            let mut table = self.table.lock();
            unblocked_tickets.into_iter().for_each(|ticket| table.wake_waiter(ticket));
        }
        Ok(())
    }
}
