//! The connection pool, which reserves some connections for high-priority statements.
//!
//! sqlx's pool is not used, because it pings each connection on release. That adds a round trip to
//! every statement, and has no timeout, so a dead socket can occupy a slot forever.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};
use tokio::{sync::oneshot, time::timeout};

use super::{
    Address,
    error::{TOO_MANY_CONNECTIONS, get_sqlstate},
    timeout::{RESPONSE_TIMEOUT, build_timeout_error, run_with_timeout},
};
use crate::task;

/// Used unless the address has a `connect_timeout`.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been idle for this long is pinged before it is used.
const PING_IDLE_TIME: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_millis(300);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// Refreshes, releases and waiter heartbeats. A quarter of the connections is reserved for them.
    High,
    Normal,
    /// Statements whose concurrency no batcher limits. Only a few run at a time.
    Low,
}

pub struct Pool {
    pub address: Address,
    max_connections: usize,
    state: Mutex<PoolState>,
    /// Held by the one connection attempt that continues although it is overdue.
    overdue_attempt_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct PoolState {
    /// Each with the time at which it became idle. The last one is reused first, so that a few
    /// connections stay in use and the others reach `IDLE_TIMEOUT`.
    idle_connections: Vec<(PgConnection, Instant)>,
    high_priority: PriorityClass,
    other_priorities: PriorityClass,
    connecting_count: usize,
    /// How many connections were open when the server last rejected another, and when that was.
    last_rejection: Option<(usize, Instant)>,
    last_connect_duration: Duration,
}

#[derive(Default)]
struct PriorityClass {
    in_use_count: usize,
    /// The tasks that wait for a connection. An error is the reason why none can be opened.
    requests: VecDeque<oneshot::Sender<Result<PooledConnection, String>>>,
}

impl PoolState {
    fn get_class(&mut self, priority: Priority) -> &mut PriorityClass {
        match priority {
            Priority::High => &mut self.high_priority,
            Priority::Normal | Priority::Low => &mut self.other_priorities,
        }
    }

    fn count_open_connections(&self) -> usize {
        self.idle_connections.len()
            + self.high_priority.in_use_count
            + self.other_priorities.in_use_count
    }
}

/// A connection in use. If it is dropped between `start_using` and `release_connection`, it is closed,
/// because its statement may be unfinished.
pub struct PooledConnection {
    pool: Arc<Pool>,
    priority: Priority,
    connection: Option<PgConnection>,
    idle_since: Instant,
    is_reusable: bool,
}

impl PooledConnection {
    pub fn start_using(&mut self) -> &mut PgConnection {
        self.is_reusable = false;
        self.connection.as_mut().expect("only `drop` takes the connection")
    }

    pub fn release_connection(mut self) {
        self.is_reusable = true;
        self.idle_since = Instant::now();
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        let reusable = self.connection.take().filter(|_| self.is_reusable);
        self.pool.update_state(|state| {
            state.get_class(self.priority).in_use_count -= 1;
            state.idle_connections.extend(reusable.map(|connection| (connection, self.idle_since)));
        });
    }
}

impl Pool {
    pub fn new(address: Address, max_connections: usize) -> Arc<Self> {
        Arc::new(Self {
            address,
            max_connections,
            state: Mutex::default(),
            overdue_attempt_lock: Default::default(),
        })
    }

    /// Waits for the first connection that is idle, newly opened or released.
    pub async fn acquire_connection(
        self: &Arc<Self>,
        priority: Priority,
    ) -> Result<PooledConnection, String> {
        loop {
            let (sender, receiver) = oneshot::channel();
            self.update_state(|state| state.get_class(priority).requests.push_back(sender));
            let mut pooled =
                receiver.await.expect("a sender is dropped only after its receiver")?;
            if pooled.idle_since.elapsed() < PING_IDLE_TIME
                || run_with_timeout(PING_TIMEOUT, pooled.start_using().ping()).await.is_ok()
            {
                return Ok(pooled);
            }
            self.close_idle_connections();
        }
    }

    /// Call it when one connection has failed: a restart or a failover has broken the others too.
    pub fn close_idle_connections(self: &Arc<Self>) {
        self.update_state(|state| {
            state.idle_connections.clear();
            state.last_rejection = None;
        });
    }

    /// Opens a connection that does not belong to the pool until it is passed to `add_connection`.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let started_at = Instant::now();
        let connection = run_with_timeout(self.connect_timeout(), self.address.connect()).await?;
        self.state.lock().last_connect_duration = started_at.elapsed();
        Ok(connection)
    }

    pub fn connect_timeout(&self) -> Duration {
        self.address.connect_timeout().unwrap_or(DEFAULT_CONNECT_TIMEOUT)
    }

    /// Adds `connection` to the idle connections, or closes it if the pool is full.
    pub fn add_connection(self: &Arc<Self>, connection: PgConnection) {
        self.update_state(|state| {
            if state.count_open_connections() < self.max_connections {
                state.idle_connections.push((connection, Instant::now()));
            }
        });
    }

    /// Applies `change`, assigns idle connections to requests, and starts to open the missing ones.
    fn update_state(self: &Arc<Self>, change: impl FnOnce(&mut PoolState)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.idle_connections.retain(|(_, idle_since)| idle_since.elapsed() < IDLE_TIMEOUT);
        // After a rejection, the limit is the number that was open, and it rises by one each second.
        let limit =
            state.last_rejection.map_or(self.max_connections, |(open_count, rejected_at)| {
                self.max_connections.min(open_count + rejected_at.elapsed().as_secs() as usize)
            });
        let (mut assignments, mut missing_count) = (Vec::new(), 0);
        // Each class leaves some connections for the other.
        for (priority, excluded_count) in
            [(Priority::High, 1), (Priority::Normal, limit.div_ceil(4))]
        {
            let class = state.get_class(priority);
            class.requests.retain(|request| !request.is_closed());
            let class_limit = limit.saturating_sub(excluded_count).max(1);
            for _ in 0..class_limit.saturating_sub(class.in_use_count).min(class.requests.len()) {
                let Some((connection, idle_since)) = state.idle_connections.pop() else {
                    missing_count += 1;
                    continue;
                };
                let pooled = PooledConnection {
                    pool: self.clone(),
                    priority,
                    connection: Some(connection),
                    idle_since,
                    is_reusable: true,
                };
                let class = state.get_class(priority);
                class.in_use_count += 1;
                assignments.extend(class.requests.pop_front().zip(Some(pooled)));
            }
        }
        while state.connecting_count < missing_count
            && state.count_open_connections() + state.connecting_count < limit
        {
            state.connecting_count += 1;
            task::spawn(self.clone().open_connection());
        }
        // If a request was cancelled, its connection is dropped below, which locks the state again.
        drop(state);
        for (request, pooled) in assignments {
            drop(request.send(Ok(pooled)));
        }
    }

    /// Opens one connection for the pool.
    ///
    /// An attempt that takes much longer than the previous one has probably hit a network failure, and
    /// counts as failed so that it does not delay the recovery. But connecting may just have become
    /// slow, so one overdue attempt at a time continues.
    async fn open_connection(self: Arc<Self>) {
        let expected_duration = RESPONSE_TIMEOUT.max(2 * self.state.lock().last_connect_duration);
        let mut attempt = pin!(self.connect());
        let result = timeout(expected_duration, &mut attempt).await;
        let is_overdue = result.is_err();
        self.update_state(|state| {
            state.connecting_count -= 1;
            let open_count = state.count_open_connections();
            match result.unwrap_or_else(|_| Err(build_timeout_error())) {
                Ok(connection) => state.idle_connections.push((connection, Instant::now())),
                Err(error) if open_count > 0 || is_too_many_connections(&error) => {
                    if state.last_rejection.replace((open_count, Instant::now())).is_none() {
                        tracing::warn!(error = error.to_string(), "cannot open another connection");
                    }
                }
                Err(error) => {
                    let requests = state.high_priority.requests.drain(..);
                    for request in requests.chain(state.other_priorities.requests.drain(..)) {
                        drop(request.send(Err(error.to_string())));
                    }
                }
            }
        });
        if is_overdue
            && let Ok(_guard) = self.overdue_attempt_lock.try_lock()
            && let Ok(connection) = attempt.await
        {
            self.add_connection(connection);
        }
    }
}

fn is_too_many_connections(error: &sqlx::Error) -> bool {
    get_sqlstate(error).as_deref() == Some(TOO_MANY_CONNECTIONS)
}
