//! Sends hints to the other instances with `NOTIFY`, and receives theirs.
//!
//! A notification is sent after its write has committed. Losing one only delays a watcher or a waiter
//! until its next poll.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};
use sqlx::{Executor, postgres::PgListener};
use tokio::{
    sync::broadcast,
    time::{sleep, timeout},
};

use crate::{
    db::{
        Database, Priority, RESPONSE_TIMEOUT, Result, build_call, decode_column, run_with_timeout,
    },
    domain::DatasetId,
    task,
};

const CHANNEL: &str = "holdfast";
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
/// How often to check whether the connection still goes through a pooler.
const POOLER_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// A dead socket looks like an idle one, so the connection is pinged after this long without traffic.
const PING_INTERVAL: Duration = Duration::from_secs(3);
/// A subscriber that falls further behind receives `Notification::ListenerInterrupted`.
const MAX_UNREAD_NOTIFICATIONS: usize = 1024;
/// This many dataset ids or tickets of the maximum length fit in the 8,000 bytes of a `NOTIFY` payload.
pub const MAX_IDS_PER_NOTIFICATION: usize = 380;

#[derive(Clone, Serialize, Deserialize)]
pub enum Notification {
    /// The sender has watchers.
    WatchersPresent,
    DatasetsChanged(Vec<DatasetId>),
    /// The sender has changed datasets without sending their ids.
    ResyncRequired,
    /// The tickets of waiters that may be unblocked. `None` stands for any waiter.
    WakeWaiters(Vec<Option<i64>>),
    /// This instance may have missed notifications. It is generated locally, and never sent.
    #[serde(skip)]
    ListenerInterrupted,
}

pub struct Notifier {
    database: Database,
    /// Distinguishes this instance's notifications from those of other instances.
    instance_id: u64,
    subscribers: broadcast::Sender<Notification>,
    is_listening: AtomicBool,
}

/// Receives the notifications of other instances.
pub struct Subscription(broadcast::Receiver<Notification>);

impl Subscription {
    pub async fn receive_notification(&mut self) -> Notification {
        self.0.recv().await.unwrap_or(Notification::ListenerInterrupted)
    }
}

impl Notifier {
    pub fn start(database: &Database) -> Arc<Self> {
        let notifier = Arc::new(Self {
            database: database.clone(),
            instance_id: fastrand::u64(..),
            subscribers: broadcast::Sender::new(MAX_UNREAD_NOTIFICATIONS),
            is_listening: AtomicBool::new(false),
        });
        task::spawn(notifier.clone().run_listener());
        notifier
    }

    pub fn subscribe(&self) -> Subscription {
        Subscription(self.subscribers.subscribe())
    }

    /// Whether notifications are being received. It is always false behind a pooler.
    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Relaxed)
    }

    pub async fn send_notifications(&self, notifications: &[Notification]) -> Result<()> {
        let encode_payload =
            |notification| serde_json::json!([self.instance_id, notification]).to_string();
        let query = build_call("SELECT holdfast.send_notifications($1, $2, $3)")
            .bind(CHANNEL)
            .bind(Vec::from_iter(notifications.iter().map(encode_payload)));
        self.database.read(query, notifications.len(), Priority::Normal).await.map(drop)
    }

    async fn run_listener(self: Arc<Self>) {
        loop {
            if let Err(error) = self.listen_until_disconnected().await {
                tracing::debug!(error = error.to_string(), "cannot listen for notifications");
            }
            self.is_listening.store(false, Relaxed);
            sleep(RECONNECT_INTERVAL).await;
        }
    }

    async fn listen_until_disconnected(&self) -> anyhow::Result<()> {
        let mut listener = self.database.connect_listener().await?;
        listener.eager_reconnect(false);
        if self.is_behind_pooler(&mut listener).await? {
            drop(listener);
            sleep(POOLER_CHECK_INTERVAL).await;
            return Ok(());
        }
        run_with_timeout(RESPONSE_TIMEOUT, listener.listen(CHANNEL)).await?;
        self.is_listening.store(true, Relaxed);
        let _ = self.subscribers.send(Notification::ListenerInterrupted);
        loop {
            let Ok(received) = timeout(PING_INTERVAL, listener.try_recv()).await else {
                run_with_timeout(RESPONSE_TIMEOUT, listener.execute("SELECT")).await?;
                continue;
            };
            let Some(message) = received? else { return Ok(()) };
            if let Ok((sender_id, notification)) =
                serde_json::from_str::<(u64, Notification)>(message.payload())
                && sender_id != self.instance_id
            {
                let _ = self.subscribers.send(notification);
            }
        }
    }

    /// Whether a pooler changes the listener's backend, or shares it with other connections. `LISTEN`
    /// would then stay active on a backend that serves other clients.
    ///
    /// Two of every three queries use the listener, and must see the same backend. The third uses the
    /// pool, and must see a different one.
    async fn is_behind_pooler(&self, listener: &mut PgListener) -> anyhow::Result<bool> {
        let mut listener_pid = None;
        for query_index in 0..9 {
            let query = sqlx::query("SELECT pg_catalog.pg_backend_pid()");
            let uses_listener = query_index % 3 != 2;
            let rows = match uses_listener {
                true => run_with_timeout(RESPONSE_TIMEOUT, query.fetch_all(&mut *listener)).await?,
                false => self.database.read(query, 1, Priority::Normal).await?,
            };
            let pid: i32 = decode_column(&rows, 0)?;
            if (pid == *listener_pid.get_or_insert(pid)) != uses_listener {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
