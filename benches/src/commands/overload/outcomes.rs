//! Counting the outcomes of requests under overload.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::http::is_service_unavailable;
use crate::load::Latencies;

/// The service guarantees a response, which may be a 503, within this time.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Outcomes {
    /// `served` and `shed` count only responses that arrive in this window, which excludes the
    /// warm-up and the backlog that drains at the end.
    window: Range<Instant>,
    pub served: Latencies,
    pub shed: Latencies,
    /// Requests whose connection was refused or closed, at any time.
    pub connection_error_count: usize,
    /// Requests that exceeded `REQUEST_TIMEOUT`, at any time.
    pub timeout_count: usize,
}

impl Outcomes {
    /// The measurement window starts `warm_up` from now, and lasts for `duration`.
    pub fn new(warm_up: Duration, duration: Duration) -> Self {
        let window_start = Instant::now() + warm_up;
        Self {
            window: window_start..window_start + duration,
            served: Latencies::default(),
            shed: Latencies::default(),
            connection_error_count: 0,
            timeout_count: 0,
        }
    }

    /// Counts one request, whose `result` is `None` if it timed out. Returns whether it was served,
    /// or an error if its response was neither correct nor a 503.
    pub fn record_result(
        &mut self,
        started_at: Instant,
        result: Option<Result<()>>,
    ) -> Result<bool> {
        let is_served = matches!(result, Some(Ok(())));
        let now = Instant::now();
        match result {
            None => self.timeout_count += 1,
            Some(Err(error)) if error.is::<io::Error>() => self.connection_error_count += 1,
            Some(Err(error)) if !is_service_unavailable(&error) => return Err(error),
            Some(_) if !self.window.contains(&now) => {}
            Some(Ok(())) => self.served.record_latency(now - started_at),
            Some(Err(_)) => self.shed.record_latency(now - started_at),
        }
        Ok(is_served)
    }

    pub fn compute_shed_fraction(&self) -> f64 {
        self.shed.count() as f64 / (self.shed.count() + self.served.count()).max(1) as f64
    }
}
