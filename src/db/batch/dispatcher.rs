//! The task that sends one queue's statements, at the times that its `PipelinePolicy` chooses.

use std::{pin::pin, sync::Arc, time::Duration};

use foldhash::HashSet;
use futures_util::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use tokio::{
    runtime::Handle,
    sync::{Mutex, OwnedMutexGuard},
    task::yield_now,
    time::{Instant, sleep_until},
};

use super::{
    BatchItem, Batcher, Statement,
    pipeline_policy::{Action, MAX_PIPELINE_DEPTH, PipelinePolicy, PipelineState},
    queue::{QueueKind, Request},
};
use crate::{db::Priority, task};

/// A client's next request just misses the statement that follows its previous one. If that statement
/// is from the same queue, the request waits for one statement instead of two, which gives 25% more
/// acquires and releases per second.
const BATCHES_PER_SHARED_LOCK: usize = 2;
/// With two bulk statements in flight, the largest request cannot block all the others.
const MIN_BULK_DEPTH: usize = 2;
/// How many more statements a high-priority bulk queue may pipeline. With a round trip of 5 ms and 16
/// clients, this gives 15% more refreshes of 100 datasets per second.
const EXTRA_BULK_DEPTH: usize = 3;
/// Timers count whole milliseconds and fire about this late, so they are set this much earlier. With a
/// round trip of 1 ms and 8 clients, that gives 13% more reads per second.
const TIMER_LATENESS: Duration = Duration::from_micros(600);

/// Makes the small queues of several batchers alternate. If they sent statements concurrently, each
/// statement would carry fewer requests at the same fixed cost. A dispatcher holds the lock only while
/// its policy accumulates requests, so a slow statement does not block the other queue.
pub type SharedDispatchLock = Arc<Mutex<()>>;

pub struct Dispatcher<S: Statement> {
    batcher: Arc<Batcher<S>>,
    kind: QueueKind,
    policy: PipelinePolicy,
    shared_lock: Option<SharedDispatchLock>,
    shared_lock_guard: Option<OwnedMutexGuard<()>>,
    /// The number of batches sent since the shared lock was acquired.
    locked_batch_count: usize,
    /// When the newest statement was sent, or `None` once it has completed or its timer has fired.
    newest_sent_at: Option<Instant>,
    /// When the newest statement was sent, for as long as it is in flight, if it is contended.
    contended_sent_at: Option<Instant>,
    last_statement_duration: Duration,
}

impl<S: Statement> Dispatcher<S> {
    pub fn new(
        batcher: Arc<Batcher<S>>,
        kind: QueueKind,
        shared_lock: Option<SharedDispatchLock>,
    ) -> Self {
        let is_high_priority = batcher.priority == Priority::High;
        // Bulk statements are CPU-bound, so each bulk queue may use half of the cores.
        let bulk_depth = MIN_BULK_DEPTH.max(Handle::current().metrics().num_workers() / 2);
        let (base_depth, max_depth) = match kind {
            QueueKind::Small => (1, MAX_PIPELINE_DEPTH),
            QueueKind::Bulk if is_high_priority => (bulk_depth, bulk_depth + EXTRA_BULK_DEPTH),
            QueueKind::Bulk => (bulk_depth, bulk_depth),
            QueueKind::Slow => (1, 1),
        };
        let is_latency_sensitive = is_high_priority || shared_lock.is_some();
        Self {
            batcher,
            kind,
            policy: PipelinePolicy { base_depth, max_depth, is_latency_sensitive },
            shared_lock,
            shared_lock_guard: None,
            locked_batch_count: 0,
            newest_sent_at: None,
            contended_sent_at: None,
            last_statement_duration: Duration::ZERO,
        }
    }

    /// Dispatches until the process exits.
    pub async fn run(mut self) {
        let batcher = self.batcher.clone();
        let queue = batcher.get_queue(self.kind);
        let mut in_flight = FuturesUnordered::new();
        loop {
            let action = self.policy.choose_action(self.read_state(in_flight.len()));
            if !self.should_keep_shared_lock(&action) {
                self.shared_lock_guard = None;
            }
            let (timeout, queue_length) = match action {
                Action::Send => {
                    self.acquire_shared_lock(&mut in_flight).await;
                    // Under load, yielding sends the previous statement's responses first, and lets the
                    // requests that have arrived join this batch. With 64 clients, that gives 20% more
                    // acquires and releases per second.
                    if self.shared_lock.is_some() && in_flight.is_empty() && queue.len() > 1 {
                        yield_now().await;
                    }
                    let batch = queue.take_batch();
                    if !batch.is_empty() {
                        let sent_at = self.record_send(&batch);
                        in_flight.push(run_batch(&batcher, batch, self.kind, sent_at));
                    }
                    continue;
                }
                Action::WaitForRequest => (None, 1),
                Action::WaitForCompletion => (None, usize::MAX),
                Action::Accumulate { timeout, queue_length } => (timeout, queue_length),
            };
            let timer =
                timeout.map(|timeout| sleep_until(Instant::now() + timeout - TIMER_LATENESS));
            tokio::select! {
                biased;
                Some(sent_at) = in_flight.next() => self.record_completion(sent_at),
                () = queue.wait_for_length(queue_length) => {}
                Some(()) = OptionFuture::from(timer) => {
                    self.newest_sent_at = None;
                    self.shared_lock_guard = None;
                }
            }
        }
    }

    fn read_state(&self, in_flight_count: usize) -> PipelineState {
        PipelineState {
            queue_length: self.batcher.get_queue(self.kind).len(),
            in_flight_count,
            newest_statement_age: self.newest_sent_at.map(|sent_at| sent_at.elapsed()),
            is_newest_statement_contended: self.contended_sent_at.is_some(),
            last_statement_duration: self.last_statement_duration,
            round_trip: self.batcher.database.estimate_round_trip(),
        }
    }

    /// The lock is kept while requests accumulate, and for a batch that directly follows a response.
    fn should_keep_shared_lock(&self, action: &Action) -> bool {
        match action {
            Action::Accumulate { .. } => true,
            Action::Send => {
                self.newest_sent_at.is_none() && self.locked_batch_count < BATCHES_PER_SHARED_LOCK
            }
            Action::WaitForRequest | Action::WaitForCompletion => false,
        }
    }

    /// Acquires the shared lock, if there is one. Statements in flight make progress meanwhile.
    async fn acquire_shared_lock(
        &mut self,
        in_flight: &mut FuturesUnordered<impl Future<Output = Instant>>,
    ) {
        let (Some(shared_lock), None) = (&self.shared_lock, &self.shared_lock_guard) else {
            return;
        };
        let mut locking = pin!(shared_lock.clone().lock_owned());
        self.locked_batch_count = 0;
        while self.shared_lock_guard.is_none() {
            tokio::select! {
                biased;
                guard = &mut locking => self.shared_lock_guard = Some(guard),
                Some(sent_at) = in_flight.next() => self.record_completion(sent_at),
            }
        }
    }

    /// Returns the current time, which identifies the statement when it completes.
    fn record_send(&mut self, batch: &[Request<S::Item, S::Outcome>]) -> Instant {
        let sent_at = Instant::now();
        let is_acquire = S::IS_WRITE && self.batcher.priority != Priority::High;
        self.locked_batch_count += 1;
        self.newest_sent_at = Some(sent_at);
        self.contended_sent_at = (is_acquire && has_duplicate_row_set(batch)).then_some(sent_at);
        sent_at
    }

    fn record_completion(&mut self, sent_at: Instant) {
        self.last_statement_duration = sent_at.elapsed();
        self.newest_sent_at.take_if(|newest_sent_at| *newest_sent_at == sent_at);
        self.contended_sent_at.take_if(|contended_sent_at| *contended_sent_at == sent_at);
    }
}

/// Executes `batch`, and then returns `sent_at`.
///
/// A small or slow batch runs in the dispatcher's task, which saves two task switches. A bulk batch
/// gets its own task, so that several are encoded and decoded in parallel.
async fn run_batch<S: Statement>(
    batcher: &Arc<Batcher<S>>,
    batch: Vec<Request<S::Item, S::Outcome>>,
    kind: QueueKind,
    sent_at: Instant,
) -> Instant {
    if kind == QueueKind::Bulk {
        let batcher = batcher.clone();
        let handle = task::spawn(async move { batcher.execute_batch(batch, kind).await });
        // `task::spawn` handles panics, so this fails only while the runtime shuts down.
        let _ = handle.await;
    } else {
        batcher.execute_batch(batch, kind).await;
    }
    sent_at
}

fn has_duplicate_row_set<Item: BatchItem, Outcome>(batch: &[Request<Item, Outcome>]) -> bool {
    let mut row_sets = HashSet::default();
    batch.len() > 1 && !batch.iter().all(|request| row_sets.insert(request.item.row_set_hash()))
}
