//! A bounded queue of requests, from which one dispatcher takes batches.

use std::{sync::LazyLock, time::Duration};

use parking_lot::Mutex;
use prometheus_client::metrics::{gauge::Gauge, histogram::Histogram};
use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};

use super::{BatchItem, RowHash, batch_builder::BATCH_LIMITS, fair_queue::FairQueue};
use crate::{
    capacity,
    db::{Error, Result},
    metrics::{METRICS, QueueLabels},
};

/// Eight full batches. A longer queue would add latency and memory, but no throughput.
const MAX_QUEUE_LENGTH: usize = 2048;
/// A request that has waited longer is shed. This is half of `REQUEST_TIMEOUT`, which leaves the other
/// half for the statement.
const MAX_QUEUE_TIME: Duration = Duration::from_secs(2);

/// The names are the values of the `lane` label in the metrics.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum QueueKind {
    /// Items of at most `MAX_SMALL_ITEM_ROWS` rows.
    Small,
    /// Larger items.
    Bulk,
    /// Items that had a lock timeout, or for which `Statement::is_slow` is true.
    Slow,
}

impl QueueKind {
    pub const ALL: [Self; 3] = [Self::Small, Self::Bulk, Self::Slow];
}

/// An item and the channel for its outcome. Dropping a request without responding sheds it.
pub struct Request<Item, Outcome> {
    pub item: Item,
    caller_id: u64,
    queued_at: Instant,
    responder: oneshot::Sender<Result<Outcome>>,
}

impl<Item, Outcome> Request<Item, Outcome> {
    pub fn new(item: Item) -> (Self, oneshot::Receiver<Result<Outcome>>) {
        let (responder, response) = oneshot::channel();
        let caller_id = capacity::get_caller_id();
        (Self { item, caller_id, queued_at: Instant::now(), responder }, response)
    }

    pub fn respond(self, outcome: Result<Outcome>) {
        // Sending fails if the client has disconnected, which is not an error.
        let _ = self.responder.send(outcome);
    }
}

/// Returns the error for a request that was shed.
pub fn build_shed_error() -> Error {
    static DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
        let seconds = MAX_QUEUE_TIME.as_secs();
        format!("queued requests (limit {MAX_QUEUE_LENGTH}, each for at most {seconds} s)")
    });
    Error::LimitExceeded(&DESCRIPTION)
}

/// An entry of the `FairQueue`.
impl<Item: BatchItem, Outcome> BatchItem for (u64, Request<Item, Outcome>) {
    fn row_count(&self) -> usize {
        self.1.item.row_count()
    }

    fn conflict_keys(&self) -> impl Iterator<Item = RowHash> {
        self.1.item.conflict_keys()
    }
}

pub struct BatchQueue<Item, Outcome> {
    state: Mutex<QueueState<Item, Outcome>>,
    length_reached: Notify,
    length_gauge: Gauge,
    batch_size_histogram: Histogram,
}

struct QueueState<Item, Outcome> {
    requests: FairQueue<Request<Item, Outcome>>,
    /// The length that the dispatcher waits for. Requests that stay below it wake no task.
    awaited_length: usize,
    previous_batch_length: usize,
}

impl<Item: BatchItem, Outcome> BatchQueue<Item, Outcome> {
    pub fn new(statement: &'static str, kind: QueueKind) -> Self {
        let labels = QueueLabels { statement, lane: kind.into() };
        Self {
            state: Mutex::new(QueueState {
                requests: FairQueue::new(MAX_QUEUE_LENGTH),
                awaited_length: usize::MAX,
                previous_batch_length: 0,
            }),
            length_reached: Notify::new(),
            length_gauge: METRICS.queue_depth.get_or_create_owned(&labels),
            batch_size_histogram: METRICS.batch_size.get_or_create_owned(&labels),
        }
    }

    pub fn len(&self) -> usize {
        self.state.lock().requests.entries.len()
    }

    pub fn push(&self, request: Request<Item, Outcome>) {
        let mut state = self.state.lock();
        state.requests.push(request.caller_id, request.item.row_count(), request);
        let length = state.requests.entries.len();
        self.length_gauge.set(length as i64);
        if length >= state.awaited_length {
            state.awaited_length = usize::MAX;
            drop(state);
            self.length_reached.notify_one();
        }
    }

    /// Queues a request for another attempt. Retries continue until `Batcher::submit` times out.
    pub fn requeue(&self, request: Request<Item, Outcome>) {
        self.push(Request { queued_at: Instant::now(), ..request });
    }

    pub fn drain(&self) -> impl Iterator<Item = Request<Item, Outcome>> {
        self.length_gauge.set(0);
        let entries = std::mem::take(&mut self.state.lock().requests.entries);
        entries.into_iter().map(|(_, request)| request)
    }

    /// Waits until the queue has at least `length` requests. It may return earlier.
    ///
    /// No wake-up is lost: the length is checked under the mutex that `push` takes, and `notify_one`
    /// stores a notification that arrives before the `await`.
    pub async fn wait_for_length(&self, length: usize) {
        {
            let mut state = self.state.lock();
            if state.requests.entries.len() >= length {
                return;
            }
            state.awaited_length = length;
        }
        self.length_reached.notified().await;
    }

    /// Removes the next batch. It is empty if every queued request was cancelled or has been shed.
    pub fn take_batch(&self) -> Vec<Request<Item, Outcome>> {
        let now = Instant::now();
        let is_pending = |(_, request): &(u64, Request<Item, Outcome>)| {
            !request.responder.is_closed() && now - request.queued_at <= MAX_QUEUE_TIME
        };
        let state = &mut *self.state.lock();
        let entries = &mut state.requests.entries;
        let batch = BATCH_LIMITS.build_batch(entries, state.previous_batch_length, is_pending);
        self.length_gauge.set(entries.len() as i64);
        if !batch.is_empty() {
            self.batch_size_histogram.observe(batch.len() as f64);
            state.previous_batch_length = batch.len();
        }
        batch.into_iter().map(|(_, request)| request).collect()
    }
}
