//! Logs each distinct cause of a database outage once, however many statements fail.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// Bounds the memory used when the causes' messages keep changing.
const MAX_REMEMBERED_CAUSES: usize = 32;

#[derive(Default)]
pub struct FailureLog {
    /// The causes logged during the current outage, oldest first.
    logged_causes: Mutex<Vec<String>>,
    is_disabled: AtomicBool,
}

impl FailureLog {
    pub fn log_failure(&self, cause: impl ToString) {
        let cause = cause.to_string();
        let mut logged_causes = self.logged_causes.lock();
        if !self.is_disabled.load(Relaxed) && !logged_causes.contains(&cause) {
            tracing::error!(error = cause, "a database call failed");
            if logged_causes.len() == MAX_REMEMBERED_CAUSES {
                logged_causes.remove(0);
            }
            logged_causes.push(cause);
        }
    }

    /// Logs the end of the outage, if there was one. The next outage's causes are logged again.
    pub fn log_recovery(&self) {
        if !std::mem::take(&mut *self.logged_causes.lock()).is_empty() {
            tracing::info!("the database is ready again");
        }
    }

    pub fn disable(&self) {
        self.is_disabled.store(true, Relaxed);
    }
}
