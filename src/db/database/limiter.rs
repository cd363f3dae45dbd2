//! Limits the concurrency of low-priority statements, which no batcher limits.

use std::{sync::LazyLock, time::Instant};

use tokio::sync::Semaphore;

use super::circuit_breaker::CircuitBreaker;
use crate::{
    capacity::PerCallerSemaphores,
    db::{Error, RESPONSE_TIMEOUT, Result},
};

const MAX_CONCURRENT_STATEMENTS: usize = 4;
static LIMIT_DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    format!(
        "low-priority requests (limit {MAX_CONCURRENT_STATEMENTS} at a time; \
         this one waited over {RESPONSE_TIMEOUT:?})"
    )
});

pub struct LowPriorityLimiter {
    running: Semaphore,
    /// Limits each token name to `MAX_CONCURRENT_STATEMENTS` statements that hold or wait for
    /// `running`, so that one caller's backlog cannot fill that semaphore's queue.
    per_caller: PerCallerSemaphores,
}

impl LowPriorityLimiter {
    pub fn new() -> Self {
        Self {
            running: Semaphore::new(MAX_CONCURRENT_STATEMENTS),
            per_caller: PerCallerSemaphores::new(MAX_CONCURRENT_STATEMENTS),
        }
    }

    /// Runs `statement` once it has both semaphore permits, unless it has waited too long for them.
    ///
    /// The waiting time is checked only after a semaphore permit is acquired. Until the earlier
    /// statements end, `circuit_breaker` cannot distinguish overload from an outage.
    pub async fn run_statement<T>(
        &self,
        statement: impl Future<Output = Result<T>>,
        circuit_breaker: &CircuitBreaker,
    ) -> Result<T> {
        let requested_at = Instant::now();
        let check_waiting_time = || match requested_at.elapsed() <= RESPONSE_TIMEOUT {
            true => Ok(()),
            false => {
                Err(circuit_breaker.classify_timeout(Error::LimitExceeded(&LIMIT_DESCRIPTION)))
            }
        };
        // Neither semaphore is ever closed, so `acquire` cannot fail.
        let caller_semaphore = self.per_caller.get_caller_semaphore();
        let _caller_permit = caller_semaphore.acquire().await;
        check_waiting_time()?;
        let _running_permit = self.running.acquire().await;
        check_waiting_time()?;
        statement.await
    }
}
