//! Tracks whether the database is failing, so that writes are not sent during an outage.
//!
//! A write that has timed out here may wait on the server forever, as it does when a synchronous
//! standby is lost. Sending more writes would exhaust the server's connections. So a failure opens the
//! breaker, and writes then share one probe at a time. The first probe that succeeds closes it.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::{sync::Mutex, time::sleep};

use super::failure_log::FailureLog;
use crate::{
    db::{Error, Result},
    metrics::METRICS,
};

/// A probe writes, and `/readyz` lets anyone trigger one, so their rate is limited.
const MIN_PROBE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct CircuitBreaker {
    pub failure_log: FailureLog,
    is_open: AtomicBool,
    /// Locked while a probe runs.
    last_probe: Mutex<Option<CompletedProbe>>,
}

#[derive(Clone, Copy)]
struct CompletedProbe {
    started_at: Instant,
    ended_at: Instant,
    has_disk_space: Result<bool>,
}

impl CircuitBreaker {
    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Opens the breaker, and counts and logs the failure.
    pub fn record_failure(&self, cause: impl ToString) {
        METRICS.unavailable_errors.inc();
        self.is_open.store(true, Relaxed);
        self.failure_log.log_failure(cause);
    }

    /// Returns the error for a request that timed out or was shed: `Error::Unavailable` during an
    /// outage, and otherwise `overload_error`.
    pub fn classify_timeout(&self, overload_error: Error) -> Error {
        if self.is_open() { Error::Unavailable } else { overload_error }
    }

    /// Runs `probe`, which commits a write and returns whether the database has free disk space.
    ///
    /// The last probe's result is reused if that probe started after this call, or if it failed less
    /// than `MIN_PROBE_INTERVAL` ago.
    pub async fn run_probe(&self, probe: impl Future<Output = Result<bool>>) -> Result<bool> {
        let requested_at = Instant::now();
        let mut last_probe = self.last_probe.lock().await;
        if let Some(CompletedProbe { started_at, ended_at, has_disk_space }) = *last_probe {
            let delay = MIN_PROBE_INTERVAL.saturating_sub(ended_at.elapsed());
            if started_at >= requested_at || (has_disk_space.is_err() && !delay.is_zero()) {
                return has_disk_space;
            }
            sleep(delay).await;
        }
        let started_at = Instant::now();
        let has_disk_space = match probe.await {
            // The probe's row is locked by an earlier probe that has not finished its commit.
            Err(Error::Busy) => {
                self.record_failure("commits are blocked; a synchronous standby may be lost");
                Err(Error::Unavailable)
            }
            result => result,
        };
        if let Ok(has_disk_space) = has_disk_space {
            self.is_open.store(false, Relaxed);
            match has_disk_space {
                true => self.failure_log.log_recovery(),
                false => self.failure_log.log_failure("the database's disk is full"),
            }
        }
        *last_probe = Some(CompletedProbe { started_at, ended_at: Instant::now(), has_disk_space });
        has_disk_space
    }
}
