//! Runs one statement on a pooled connection, with a timeout, and classifies its failure.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::postgres::PgRow;
use tokio::time::timeout;

use super::circuit_breaker::CircuitBreaker;
use crate::{
    db::{
        Address, Error, MAX_STATEMENT_TIMEOUT, Priority, Query, RESPONSE_TIMEOUT, Result,
        build_call, pool::Pool, round_trip::RoundTripEstimator, run_with_timeout,
        warnings::fail_on_warning,
    },
    metrics::METRICS,
};

/// Added to `RESPONSE_TIMEOUT` for each row, so that 10,000 rows get `MAX_STATEMENT_TIMEOUT`.
const TIMEOUT_PER_ROW: Duration = Duration::from_micros(230);
/// How long a statement waits for a pooled connection.
const POOL_TIMEOUT: Duration = Duration::from_secs(3);
static POOL_TIMEOUT_DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    format!("concurrent requests (no database connection was free for {POOL_TIMEOUT:?})")
});

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

pub struct Executor {
    pub pool: Arc<Pool>,
    pub circuit_breaker: CircuitBreaker,
    pub round_trip: Mutex<RoundTripEstimator>,
}

impl Executor {
    pub fn new(address: Address, max_connections: usize) -> Self {
        Self {
            pool: Pool::new(address, max_connections),
            circuit_breaker: CircuitBreaker::default(),
            round_trip: Mutex::default(),
        }
    }

    pub async fn execute(
        &self,
        query: Query,
        row_count: usize,
        priority: Priority,
        access: Access,
    ) -> Result<Vec<PgRow>> {
        match self.fetch_rows(query, row_count, priority, access).await {
            // A schema upgrade drops routines, which looks like a bug until the version is checked.
            Err(Error::Internal) => {
                Box::pin(self.check_schema_version(priority)).await?;
                METRICS.internal_errors.inc();
                Err(Error::Internal)
            }
            result => result,
        }
    }

    async fn check_schema_version(&self, priority: Priority) -> Result<()> {
        let query = build_call("SELECT holdfast.begin_read($1)");
        match self.fetch_rows(query, 1, priority, Access::Read).await {
            Err(Error::Internal) => Err(Error::SchemaMismatch),
            result => result.map(drop),
        }
    }

    /// A statement that times out is aborted by closing its connection, which the server polls for.
    /// Unlike a cancel request, that never ends a commit's wait for its synchronous standby.
    async fn fetch_rows(
        &self,
        query: Query,
        row_count: usize,
        priority: Priority,
        access: Access,
    ) -> Result<Vec<PgRow>> {
        let breaker = &self.circuit_breaker;
        let mut pooled = match timeout(POOL_TIMEOUT, self.pool.acquire_connection(priority)).await {
            Ok(Ok(pooled)) => pooled,
            Ok(Err(cause)) => {
                breaker.record_failure(cause);
                return Err(Error::Unavailable);
            }
            Err(_elapsed) => {
                return Err(
                    breaker.classify_timeout(Error::LimitExceeded(&POOL_TIMEOUT_DESCRIPTION))
                );
            }
        };
        let statement_timeout =
            MAX_STATEMENT_TIMEOUT.min(RESPONSE_TIMEOUT + TIMEOUT_PER_ROW * row_count as u32);
        let sent_at = Instant::now();
        let statement = run_with_timeout(statement_timeout, query.fetch_all(pooled.start_using()));
        let result = match access {
            Access::Read => statement.await,
            Access::Write => fail_on_warning(statement).await,
        };
        let cause = match result {
            Ok(rows) => {
                self.round_trip.lock().record_statement(sent_at, sent_at.elapsed());
                pooled.release_connection();
                return Ok(rows);
            }
            Err(cause) => cause,
        };
        let error = Error::from_statement_error(&cause);
        match error {
            Error::Busy => _ = METRICS.busy_errors.inc(),
            Error::Internal => tracing::error!(error = cause.to_string(), "a routine failed"),
            _ => {
                self.pool.close_idle_connections();
                breaker.record_failure(cause);
                return Err(error);
            }
        }
        pooled.release_connection();
        Err(error)
    }
}
