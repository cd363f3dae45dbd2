//! The interface through which the rest of the program runs statements.

mod circuit_breaker;
mod executor;
mod failure_log;
mod limiter;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use sqlx::postgres::{PgListener, PgPoolOptions, PgRow};
use tokio::time::timeout;

use self::{
    executor::{Access, Executor},
    limiter::LowPriorityLimiter,
};
use super::{
    Address, Error, Priority, Query, Result, build_call, decode_column, run_with_timeout,
    schema::{self, Upgrade},
};
use crate::domain::Timestamp;

/// The maximum time that a request spends on one database call, including all queues and retries.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// How long `read_page` retries after lock timeouts.
const PAGE_RETRY_TIMEOUT: Duration = Duration::from_secs(1);

/// A handle that is cheap to clone. Each `row_count` parameter is an estimate of the number of rows
/// that the statement handles, and determines its timeout.
#[derive(Clone)]
pub struct Database {
    executor: Arc<Executor>,
    limiter: Arc<LowPriorityLimiter>,
}

impl Database {
    /// One of `max_connections` is reserved for `connect_listener`.
    pub fn new(address: Address, max_connections: usize) -> Self {
        Self {
            executor: Arc::new(Executor::new(address, max_connections - 1)),
            limiter: Arc::new(LowPriorityLimiter::new()),
        }
    }

    /// Opens the first connection, and installs or upgrades the schema.
    pub async fn prepare_schema(&self, upgrade: Upgrade) -> anyhow::Result<()> {
        let pool = &self.executor.pool;
        let mut connection = pool.connect().await.context("cannot connect to the database")?;
        schema::prepare(&mut connection, upgrade).await?;
        pool.add_connection(connection);
        Ok(())
    }

    /// Opens a connection for `LISTEN`, outside the pool.
    pub async fn connect_listener(&self) -> sqlx::Result<PgListener> {
        let pool = &self.executor.pool;
        let options = pool.address.build_connect_options();
        let listener_pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(options);
        run_with_timeout(pool.connect_timeout(), PgListener::connect_with(&listener_pool)).await
    }

    /// Stops logging connection failures. Call it before stopping the database on purpose.
    pub fn disable_failure_log(&self) {
        self.executor.circuit_breaker.failure_log.disable();
    }

    /// Reads the database's clock.
    pub async fn read_clock(&self, priority: Priority) -> Result<Timestamp> {
        let rows = self.read(build_call("SELECT holdfast.begin_read($1)"), 1, priority).await?;
        Ok(decode_column(&rows, 0)?)
    }

    pub async fn read(
        &self,
        query: Query,
        row_count: usize,
        priority: Priority,
    ) -> Result<Vec<PgRow>> {
        let read = self.executor.execute(query, row_count, priority, Access::Read);
        self.run_with_concurrency_limit(priority, read).await
    }

    /// Reads one page of a list. It retries after a lock timeout, since no batcher does that for it.
    pub async fn read_page(
        &self,
        build_query: impl Fn() -> Query,
        row_count: usize,
    ) -> Result<Vec<PgRow>> {
        let started_at = Instant::now();
        loop {
            match self.read(build_query(), row_count, Priority::Low).await {
                Err(Error::Busy) if started_at.elapsed() < PAGE_RETRY_TIMEOUT => {}
                result => return result,
            }
        }
    }

    /// Runs a write. While the circuit breaker is open, a probe must succeed first.
    pub async fn write(
        &self,
        query: Query,
        row_count: usize,
        priority: Priority,
    ) -> Result<Vec<PgRow>> {
        let write = async {
            if self.executor.circuit_breaker.is_open() {
                // Boxing keeps this rare path out of every write's future.
                Box::pin(self.probe_database()).await?;
            }
            self.executor.execute(query, row_count, priority, Access::Write).await
        };
        self.run_with_concurrency_limit(priority, write).await
    }

    /// Succeeds only if the database has this schema version, commits a durable write, and has free
    /// disk space.
    pub async fn check_ready(&self) -> Result<()> {
        let has_disk_space = timeout(REQUEST_TIMEOUT, self.probe_database()).await;
        has_disk_space.unwrap_or(Ok(false))?.then_some(()).ok_or(Error::Unavailable)
    }

    pub(super) fn estimate_round_trip(&self) -> Duration {
        self.executor.round_trip.lock().estimate_round_trip()
    }

    /// See `CircuitBreaker::classify_timeout`.
    pub(super) fn classify_timeout(&self, overload_error: Error) -> Error {
        self.executor.circuit_breaker.classify_timeout(overload_error)
    }

    /// Commits a test write, and returns whether the database has free disk space.
    async fn probe_database(&self) -> Result<bool> {
        let probe = async {
            let query = build_call("CALL holdfast.check_ready($1, NULL)");
            let rows = self.executor.execute(query, 1, Priority::High, Access::Write).await?;
            Ok(decode_column(&rows, 0)?)
        };
        self.executor.circuit_breaker.run_probe(probe).await
    }

    async fn run_with_concurrency_limit<T>(
        &self,
        priority: Priority,
        statement: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if priority != Priority::Low {
            return statement.await;
        }
        let limited = self.limiter.run_statement(statement, &self.executor.circuit_breaker);
        timeout(REQUEST_TIMEOUT, limited).await.unwrap_or(Err(Error::Unavailable))
    }
}
