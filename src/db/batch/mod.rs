//! Combines concurrent requests into one SQL statement.
//!
//! A `Batcher` has three queues for one kind of statement: small, bulk and slow. Each queue has one
//! dispatcher task, which takes a batch, executes it and responds to each request. A request that
//! finds its queue idle is sent at once, and no request joins a statement that has already started.

mod batch_builder;
mod bisector;
mod dispatcher;
mod execution;
mod fair_queue;
mod item;
mod pipeline_policy;
mod queue;

use std::sync::Arc;

use sqlx::postgres::PgRow;
use tokio::time::timeout;

pub use self::{
    batch_builder::MAX_BATCH_ROWS,
    dispatcher::SharedDispatchLock,
    item::{BatchItem, RowHash},
};
use self::{
    dispatcher::Dispatcher,
    queue::{BatchQueue, QueueKind, Request, build_shed_error},
};
use super::{Database, Error, Priority, Query, Result, database::REQUEST_TIMEOUT};
use crate::task;

/// Items with more rows go to the bulk queue, so that they never delay single-lock requests.
pub const MAX_SMALL_ITEM_ROWS: usize = 32;

/// One SQL statement that handles any number of items.
pub trait Statement: Send + Sync + 'static {
    type Item: BatchItem + Send + Sync;
    type Outcome: Send;
    const IS_WRITE: bool = false;

    /// Whether `item` is known to take long, so that it must not share a statement with fast items.
    fn is_slow(&self, _item: &Self::Item) -> bool {
        false
    }

    /// Builds the statement for `items`. A write waits at most `lock_timeout_ms` for a row lock.
    fn build_query(items: &[&Self::Item], lock_timeout_ms: i32) -> Query;

    /// Returns one outcome for each item, in order. It runs even if the clients have disconnected.
    fn decode_outcomes(
        &self,
        items: &[&Self::Item],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>>;
}

pub struct Batcher<S: Statement> {
    statement: S,
    database: Database,
    priority: Priority,
    /// Indexed by `QueueKind`.
    queues: [BatchQueue<S::Item, S::Outcome>; 3],
}

impl<S: Statement> Batcher<S> {
    /// Starts the dispatchers. `name` is the `statement` label of the queues' metrics.
    pub fn start(
        name: &'static str,
        statement: S,
        priority: Priority,
        database: &Database,
    ) -> Arc<Self> {
        Self::start_with_shared_lock(name, statement, priority, database, None)
    }

    /// Like `start`, but the small queue sends statements only while it holds `shared_lock`.
    pub fn start_with_shared_lock(
        name: &'static str,
        statement: S,
        priority: Priority,
        database: &Database,
        shared_lock: Option<SharedDispatchLock>,
    ) -> Arc<Self> {
        let queues = QueueKind::ALL.map(|kind| BatchQueue::new(name, kind));
        let batcher = Arc::new(Self { statement, database: database.clone(), priority, queues });
        for kind in QueueKind::ALL {
            let shared_lock = shared_lock.clone().filter(|_| kind == QueueKind::Small);
            task::spawn(Dispatcher::new(batcher.clone(), kind, shared_lock).run());
        }
        batcher
    }

    /// Queues `item` and waits for its outcome, for at most `REQUEST_TIMEOUT`.
    pub async fn submit(&self, item: S::Item) -> Result<S::Outcome> {
        let kind = match item.row_count() {
            _ if self.statement.is_slow(&item) => QueueKind::Slow,
            ..=MAX_SMALL_ITEM_ROWS => QueueKind::Small,
            _ => QueueKind::Bulk,
        };
        let (request, response) = Request::new(item);
        self.get_queue(kind).push(request);
        match timeout(REQUEST_TIMEOUT, response).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_dropped)) => Err(self.database.classify_timeout(build_shed_error())),
            Err(_elapsed) => Err(self.database.classify_timeout(Error::Busy)),
        }
    }

    fn get_queue(&self, kind: QueueKind) -> &BatchQueue<S::Item, S::Outcome> {
        &self.queues[kind as usize]
    }
}
