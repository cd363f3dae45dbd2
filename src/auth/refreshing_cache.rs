//! A cache of one value, which a background task reloads periodically.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::RwLock;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

/// Maximum time that a request waits for a load.
const LOAD_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct ReloadPolicy {
    /// Time between the starts of two scheduled loads.
    pub interval: Duration,
    /// Minimum time between the starts of two loads, however often `reload_now` is called.
    pub min_interval: Duration,
    /// The value is stale once this much time has passed since its load started.
    pub ttl: Duration,
}

pub(super) struct RefreshingCache<T> {
    policy: ReloadPolicy,
    /// The value, and when its load started.
    entry: RwLock<Option<(Arc<T>, Instant)>>,
    last_load: watch::Sender<Option<CompletedLoad>>,
    reload_requested: Notify,
}

#[derive(Clone, Copy)]
struct CompletedLoad {
    started_at: Instant,
    succeeded: bool,
}

impl<T: Send + Sync + 'static> RefreshingCache<T> {
    /// `load_value` takes the previous value, which it may reuse, and returns `None` on failure.
    pub fn start<F>(
        policy: ReloadPolicy,
        load_value: impl Fn(Option<Arc<T>>) -> F + Send + 'static,
    ) -> Arc<Self>
    where
        F: Future<Output = Option<Arc<T>>> + Send,
    {
        let cache = Arc::new(Self {
            policy,
            entry: RwLock::default(),
            last_load: watch::Sender::new(None),
            reload_requested: Notify::new(),
        });
        let handle = cache.clone();
        crate::task::spawn(async move {
            loop {
                let started_at = Instant::now();
                let value = load_value(cache.get_even_if_stale()).await;
                let succeeded = value.is_some();
                if let Some(value) = value {
                    *cache.entry.write() = Some((value, started_at));
                }
                cache.last_load.send_replace(Some(CompletedLoad { started_at, succeeded }));
                sleep(cache.policy.min_interval.saturating_sub(started_at.elapsed())).await;
                let remaining = cache.policy.interval.saturating_sub(started_at.elapsed());
                let _ = timeout(remaining, cache.reload_requested.notified()).await;
            }
        });
        handle
    }

    pub fn get_even_if_stale(&self) -> Option<Arc<T>> {
        self.entry.read().as_ref().map(|(value, _)| value.clone())
    }

    /// Applies `read` to the value. Returns `None` if the value is missing or stale.
    pub fn read_fresh<R>(&self, read: impl FnOnce(&Arc<T>) -> R) -> Option<R> {
        let entry = self.entry.read();
        let (value, load_started_at) = entry.as_ref()?;
        (load_started_at.elapsed() < self.policy.ttl).then(|| read(value))
    }

    /// Waits for a load that starts after this call. Returns false if it fails or times out.
    pub async fn wait_for_next_load(&self) -> bool {
        let requested_at = Instant::now();
        let mut loads = self.last_load.subscribe();
        let next_load =
            loads.wait_for(|load| load.is_some_and(|load| load.started_at >= requested_at));
        let result = timeout(LOAD_TIMEOUT, next_load).await;
        matches!(result, Ok(Ok(load)) if load.is_some_and(|load| load.succeeded))
    }

    /// Like `wait_for_next_load`, but starts the load as soon as `min_interval` allows.
    pub async fn reload_now(&self) -> bool {
        let next_load = self.wait_for_next_load();
        let request_reload = async { self.reload_requested.notify_one() };
        // `next_load` is polled first, so that it records its start time before the load begins.
        tokio::join!(biased; next_load, request_reload).0
    }
}
