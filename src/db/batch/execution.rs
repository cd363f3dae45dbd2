//! Executes one batch and responds to its requests. A failure is confined to the items that cause it.

use sqlx::postgres::PgRow;

use super::{
    BatchItem, Batcher, Statement,
    bisector::BatchBisector,
    queue::{QueueKind, Request},
};
use crate::{
    db::{Error, Result},
    task,
};

/// How long a statement waits for a row lock. This outlasts another batch's commit, and is short
/// because the rest of the batch waits too.
const LOCK_TIMEOUT_MS: i32 = 10;
/// The same in the slow queue, where waiting delays only items that are slow themselves.
const SLOW_LOCK_TIMEOUT_MS: i32 = 50;
/// The same during bisection, which only has to find out whether a row is still locked.
const BISECTION_LOCK_TIMEOUT_MS: i32 = 1;

impl<S: Statement> Batcher<S> {
    /// Responds to each request of `batch`, which is from the queue `kind`, or moves it to the slow queue.
    pub(super) async fn execute_batch(
        &self,
        batch: Vec<Request<S::Item, S::Outcome>>,
        kind: QueueKind,
    ) {
        let mut lock_timeout_ms =
            if kind == QueueKind::Slow { SLOW_LOCK_TIMEOUT_MS } else { LOCK_TIMEOUT_MS };
        let mut bisector = BatchBisector::new(batch);
        while let Some(requests) = bisector.next() {
            match self.execute_statement(&requests, lock_timeout_ms).await {
                Ok(rows) => self.respond_with_outcomes(requests, &rows),
                Err(Error::Busy) => {
                    lock_timeout_ms = BISECTION_LOCK_TIMEOUT_MS;
                    for request in bisector.bisect(requests, |request| request.item.row_set_hash())
                    {
                        self.get_queue(QueueKind::Slow).requeue(request);
                    }
                }
                Err(Error::Internal) => {
                    // Any single item may trigger a bug, so each item is a group of its own.
                    let mut group_numbers = 0..;
                    let failed = bisector.bisect(requests, |_| group_numbers.next());
                    respond_with_error(failed, Error::Internal);
                }
                // The remaining and the queued requests would each wait for the same failure.
                Err(error) => {
                    let remaining = bisector.by_ref().flatten().chain(self.get_queue(kind).drain());
                    respond_with_error(requests.into_iter().chain(remaining), error);
                }
            }
        }
    }

    async fn execute_statement(
        &self,
        requests: &[Request<S::Item, S::Outcome>],
        lock_timeout_ms: i32,
    ) -> Result<Vec<PgRow>> {
        let (items, row_count) = collect_items(requests);
        let query = task::block_if_large(row_count, || S::build_query(&items, lock_timeout_ms));
        match S::IS_WRITE {
            true => self.database.write(query, row_count, self.priority).await,
            false => self.database.read(query, row_count, self.priority).await,
        }
    }

    /// The statement has committed, so it is not retried if `rows` cannot be decoded.
    fn respond_with_outcomes(&self, requests: Vec<Request<S::Item, S::Outcome>>, rows: &[PgRow]) {
        let (items, row_count) = collect_items(&requests);
        match task::block_if_large(row_count, || self.statement.decode_outcomes(&items, rows)) {
            Ok(outcomes) => {
                for (request, outcome) in requests.into_iter().zip(outcomes) {
                    request.respond(Ok(outcome));
                }
            }
            Err(error) => respond_with_error(requests, error.into()),
        }
    }
}

fn respond_with_error<Item, Outcome>(
    requests: impl IntoIterator<Item = Request<Item, Outcome>>,
    error: Error,
) {
    requests.into_iter().for_each(|request| request.respond(Err(error)));
}

/// Returns the requests' items and their total row count.
fn collect_items<Item: BatchItem, Outcome>(
    requests: &[Request<Item, Outcome>],
) -> (Vec<&Item>, usize) {
    let items = Vec::from_iter(requests.iter().map(|request| &request.item));
    let row_count = items.iter().map(|item| item.row_count()).sum();
    (items, row_count)
}
