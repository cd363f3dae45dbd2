//! Estimates the round-trip time to the database as the duration of the fastest recent statement.

use std::time::{Duration, Instant};

/// The estimate covers the current window and the previous one.
const WINDOW_DURATION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct RoundTripEstimator {
    /// The start of the current window, and the minimum duration in it so far.
    current_window: Option<(Instant, Duration)>,
    previous_minimum: Option<Duration>,
}

impl RoundTripEstimator {
    pub fn record_statement(&mut self, sent_at: Instant, duration: Duration) {
        match &mut self.current_window {
            Some((started_at, minimum)) if sent_at < *started_at + WINDOW_DURATION => {
                *minimum = duration.min(*minimum);
            }
            window => {
                let ended_window = window.replace((sent_at, duration));
                self.previous_minimum = ended_window.map(|(_, minimum)| minimum);
            }
        }
    }

    /// Returns zero until a statement has been recorded.
    pub fn estimate_round_trip(&self) -> Duration {
        let current_minimum = self.current_window.map(|(_, minimum)| minimum);
        current_minimum.into_iter().chain(self.previous_minimum).min().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_estimate_rises_only_after_the_fast_statement_leaves_both_windows() {
        let (mut estimator, start) = (RoundTripEstimator::default(), Instant::now());
        let estimates = [(0, 9), (1, 1), (2, 9), (31, 5), (62, 6)].map(|(seconds, millis)| {
            let sent_at = start + Duration::from_secs(seconds);
            estimator.record_statement(sent_at, Duration::from_millis(millis));
            estimator.estimate_round_trip().as_millis()
        });
        assert_eq!(estimates, [9, 1, 1, 1, 5]);
    }
}
