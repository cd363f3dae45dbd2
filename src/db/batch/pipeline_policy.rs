//! Decides when a dispatcher sends its next statement. This module does no I/O and reads no clock.
//!
//! By default a dispatcher waits for the response to its newest statement, because the requests that
//! arrive meanwhile make the next batch large. It pipelines (sends the next statement before that
//! response) in three cases: the queue has a backlog, the database is remote, or the queue is
//! latency-sensitive and the statement is taking long.

use std::time::Duration;

/// The maximum number of statements in flight for a small queue. Each occupies a connection, and six
/// already reduce a request's wait for the next statement to a sixth of a round trip.
pub const MAX_PIPELINE_DEPTH: usize = 6;
/// A batch of this many requests gains little from growing, so it is sent at once, and a second
/// PostgreSQL backend can use another core.
const BACKLOG_LENGTH: usize = 128;
/// With a shorter round trip, pipelining saves less time than the smaller batches cost.
const MIN_REMOTE_ROUND_TRIP: Duration = Duration::from_micros(700);
/// How long one statement may delay a latency-sensitive queue. A normal statement takes about 1 ms, so
/// only one that waits for a row lock or a slow flush reaches this.
const MAX_LATENCY_SENSITIVE_DELAY: Duration = Duration::from_millis(4);

/// The fixed settings of one queue.
#[derive(Clone, Copy)]
pub struct PipelinePolicy {
    /// While fewer statements are in flight, the next one is sent without any delay.
    pub base_depth: usize,
    /// The maximum number of statements in flight.
    pub max_depth: usize,
    /// Whether refreshes or releases wait for this queue's statements.
    pub is_latency_sensitive: bool,
}

/// A snapshot of one queue and its statements.
#[derive(Clone, Copy, Default)]
pub struct PipelineState {
    pub queue_length: usize,
    pub in_flight_count: usize,
    /// The time since the newest statement was sent. It is `None` if that statement has completed, or
    /// if the `timeout` of `Action::Accumulate` has elapsed.
    pub newest_statement_age: Option<Duration>,
    /// Whether the newest statement is in flight, and is an acquire in which several items write the
    /// same rows. Another statement would only wait for those rows, and take CPU time from heartbeats.
    /// With 2,500 clients on one feature, not sending it cuts their 99th percentile from 200 to 60 ms.
    pub is_newest_statement_contended: bool,
    /// The duration of the statement that completed last.
    pub last_statement_duration: Duration,
    pub round_trip: Duration,
}

/// What the dispatcher does next. The completion of a statement ends each of the waits too.
#[derive(Debug, PartialEq)]
pub enum Action {
    Send,
    /// The queue is empty.
    WaitForRequest,
    /// No further statement may be in flight.
    WaitForCompletion,
    /// Let requests accumulate, until `timeout` elapses or the queue reaches `queue_length`.
    Accumulate {
        timeout: Option<Duration>,
        queue_length: usize,
    },
}

impl PipelinePolicy {
    /// `Accumulate` is chosen even for an empty queue, because the dispatcher keeps its shared lock.
    pub fn choose_action(self, state: PipelineState) -> Action {
        if let Some(age) = state.newest_statement_age
            && (self.base_depth..self.max_depth).contains(&state.in_flight_count)
            && state.queue_length < BACKLOG_LENGTH
            && let interval = self.compute_send_interval(state)
            && interval.is_none_or(|interval| age < interval)
        {
            // Timers have a resolution of 1 ms, which is too coarse for a remote database's interval,
            // so there each new request causes another decision.
            let queue_length =
                if state.is_remote() { state.queue_length + 1 } else { BACKLOG_LENGTH };
            Action::Accumulate { timeout: interval.map(|interval| interval - age), queue_length }
        } else if state.in_flight_count >= self.max_depth
            || (state.is_newest_statement_contended && state.in_flight_count >= self.base_depth)
        {
            Action::WaitForCompletion
        } else if state.queue_length == 0 {
            Action::WaitForRequest
        } else {
            Action::Send
        }
    }

    /// Returns the time between two pipelined statements, or `None` to wait for the response.
    ///
    /// A remote database gets the next statement when it is about halfway through the previous one.
    /// With a round trip of 5 ms, that reduces the latency of concurrent requests by 40%.
    fn compute_send_interval(self, state: PipelineState) -> Option<Duration> {
        let execution_time = state.last_statement_duration.saturating_sub(state.round_trip);
        let min_interval = state.round_trip / MAX_PIPELINE_DEPTH as u32;
        let remote_interval = state.is_remote().then(|| min_interval.max(execution_time / 2));
        let max_interval = self.is_latency_sensitive.then_some(MAX_LATENCY_SENSITIVE_DELAY);
        remote_interval.into_iter().chain(max_interval).min()
    }
}

impl PipelineState {
    fn is_remote(self) -> bool {
        self.round_trip >= MIN_REMOTE_ROUND_TRIP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: PipelinePolicy = PipelinePolicy {
        base_depth: 1,
        max_depth: MAX_PIPELINE_DEPTH,
        is_latency_sensitive: false,
    };
    const LATENCY_SENSITIVE: PipelinePolicy =
        PipelinePolicy { is_latency_sensitive: true, ..SMALL };

    /// Three queued requests, and one statement in flight. All arguments are in microseconds.
    fn build_state(round_trip: u64, last_duration: u64, newest_age: u64) -> PipelineState {
        PipelineState {
            queue_length: 3,
            in_flight_count: 1,
            newest_statement_age: Some(Duration::from_micros(newest_age)),
            is_newest_statement_contended: false,
            last_statement_duration: Duration::from_micros(last_duration),
            round_trip: Duration::from_micros(round_trip),
        }
    }

    fn build_accumulate_action(timeout_micros: Option<u64>, queue_length: usize) -> Action {
        Action::Accumulate { timeout: timeout_micros.map(Duration::from_micros), queue_length }
    }

    #[test]
    fn an_idle_queue_sends_its_first_request_at_once() {
        let idle = PipelineState::default();
        assert_eq!(SMALL.choose_action(idle), Action::WaitForRequest);
        assert_eq!(SMALL.choose_action(PipelineState { queue_length: 1, ..idle }), Action::Send);
    }

    #[test]
    fn with_a_local_database_requests_accumulate_until_the_response_or_a_backlog() {
        let state = build_state(100, 900, 1_000_000);
        assert_eq!(SMALL.choose_action(state), build_accumulate_action(None, BACKLOG_LENGTH));
        let backlog = PipelineState { queue_length: BACKLOG_LENGTH, ..state };
        assert_eq!(SMALL.choose_action(backlog), Action::Send);
    }

    #[test]
    fn with_a_remote_database_statements_are_half_an_execution_time_apart() {
        let choose = |age| SMALL.choose_action(build_state(6000, 9000, age));
        assert_eq!(choose(500), build_accumulate_action(Some(1000), 4));
        assert_eq!(choose(1500), Action::Send);
    }

    #[test]
    fn fast_statements_are_spread_over_the_round_trip() {
        let action = SMALL.choose_action(build_state(6000, 6100, 0));
        assert_eq!(action, build_accumulate_action(Some(1000), 4));
    }

    #[test]
    fn a_statement_delays_a_latency_sensitive_queue_for_at_most_4_ms() {
        let choose = |state| LATENCY_SENSITIVE.choose_action(state);
        let expected = build_accumulate_action(Some(3000), BACKLOG_LENGTH);
        assert_eq!(choose(build_state(100, 900, 1000)), expected);
        assert_eq!(choose(build_state(100, 900, 4000)), Action::Send);
        assert_eq!(choose(build_state(6000, 90_000, 4000)), Action::Send);
    }

    #[test]
    fn older_statements_do_not_delay_the_queue_after_the_newest_has_completed() {
        let state = PipelineState { newest_statement_age: None, ..build_state(100, 900, 0) };
        assert_eq!(SMALL.choose_action(state), Action::Send);
    }

    #[test]
    fn no_statement_overlaps_a_contended_one() {
        let state =
            PipelineState { is_newest_statement_contended: true, ..build_state(6000, 9000, 5000) };
        assert_eq!(SMALL.choose_action(state), Action::WaitForCompletion);
    }

    #[test]
    fn statements_up_to_the_base_depth_are_sent_without_delay() {
        let bulk = PipelinePolicy { base_depth: 2, max_depth: 2, ..SMALL };
        let state = build_state(100, 900, 0);
        assert_eq!(bulk.choose_action(state), Action::Send);
        let full = PipelineState { in_flight_count: 2, ..state };
        assert_eq!(bulk.choose_action(full), Action::WaitForCompletion);
    }

    #[test]
    fn a_backlog_does_not_exceed_the_maximum_depth() {
        let state = PipelineState {
            queue_length: 2000,
            in_flight_count: MAX_PIPELINE_DEPTH,
            ..build_state(6000, 9000, 1_000_000)
        };
        assert_eq!(LATENCY_SENSITIVE.choose_action(state), Action::WaitForCompletion);
    }
}
