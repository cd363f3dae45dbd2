//! The history of guarded transactions and of lock holders' reads, and its invariants.

use chrono::{DateTime, Utc};

use super::sql_session::SqlFailure;
use crate::faults::history::tenures::Tenure;

#[derive(Default)]
pub struct GuardHistory {
    /// The tenures of all the leases that the workers acquired.
    pub tenures: Vec<Tenure>,
    pub(super) observations: Vec<Observation>,
    pub(super) commits: Vec<CommitAttempt>,
}

/// Two counts of a feature's rows, by a process whose lock blocks inserts for that feature.
#[derive(Debug)]
pub(super) struct Observation {
    pub tenure: Tenure,
    /// This count was requested after the tenure had started.
    pub initial_row_count: i64,
    pub final_row_count: i64,
    pub final_count_received_at: DateTime<Utc>,
}

/// The `COMMIT` of a transaction whose statements had all passed the guard.
#[derive(Debug)]
pub(super) struct CommitAttempt {
    pub sent_at: DateTime<Utc>,
    /// `None` if the transaction passed no fencing token.
    pub token_lease_end: Option<LeaseEnd>,
    pub result: Result<(), SqlFailure>,
}

/// A time at which a lease has certainly ended, and the reason.
#[derive(Clone, Copy, Debug)]
pub(super) enum LeaseEnd {
    Expiry(DateTime<Utc>),
    /// The time at which the acknowledgement of the release was received.
    Release(DateTime<Utc>),
}

impl Observation {
    fn is_within_tenure(&self) -> bool {
        self.final_count_received_at <= self.tenure.end
    }
}

impl CommitAttempt {
    fn is_after_expiry(&self) -> bool {
        matches!(self.token_lease_end, Some(LeaseEnd::Expiry(time)) if time < self.sent_at)
    }

    fn is_after_release(&self) -> bool {
        matches!(self.token_lease_end, Some(LeaseEnd::Release(time)) if time <= self.sent_at)
    }
}

impl GuardHistory {
    /// Returns an error that counts the violations of each invariant and shows the first ones.
    ///
    /// A row count may decrease during a tenure, because the writers commit asynchronously and a
    /// crash or a failover can lose their rows.
    pub fn check_invariants(&self) -> Result<(), String> {
        let writes_under_lock = Vec::from_iter(self.observations.iter().filter(|observation| {
            observation.is_within_tenure()
                && observation.final_row_count > observation.initial_row_count
        }));
        let stale_commits = Vec::from_iter(self.commits.iter().filter(|commit| {
            commit.result.is_ok() && (commit.is_after_expiry() || commit.is_after_release())
        }));
        let mut errors = Vec::new();
        if let [first, ..] = writes_under_lock[..] {
            errors.push(format!(
                "a write committed under a blocking lock in {} of {} tenures; the first: {first:?}",
                writes_under_lock.len(),
                self.observations.len()
            ));
        }
        if let [first, ..] = stale_commits[..] {
            errors.push(format!(
                "{} transactions committed after their token's lease ended; the first: {first:?}",
                stale_commits.len()
            ));
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.join("\n")) }
    }

    /// Counts each kind of event. A history tests the invariants only if no count is zero.
    pub fn count_events(&self) -> [(&'static str, usize); 6] {
        let count_commits = |result, predicate: fn(&CommitAttempt) -> bool| {
            self.commits
                .iter()
                .filter(|commit| commit.result == result && predicate(commit))
                .count()
        };
        let observations = self.observations.iter();
        [
            (
                "tenures with two row counts",
                observations.filter(|observation| observation.is_within_tenure()).count(),
            ),
            (
                "commits without a token",
                count_commits(Ok(()), |commit| commit.token_lease_end.is_none()),
            ),
            (
                "commits with a token",
                count_commits(Ok(()), |commit| commit.token_lease_end.is_some()),
            ),
            ("HF001 at commit", count_commits(Err(SqlFailure::BlockedByLock), |_| true)),
            (
                "HF002 at commit, after expiry",
                count_commits(Err(SqlFailure::TokenNotLive), CommitAttempt::is_after_expiry),
            ),
            (
                "HF002 at commit, after release",
                count_commits(Err(SqlFailure::TokenNotLive), CommitAttempt::is_after_release),
            ),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::faults::history::tenures::{LeaseMode, Resource};

    fn build_time(seconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp_secs(seconds).unwrap()
    }

    #[test]
    fn checker_rejects_row_that_appears_during_tenure() {
        let check = |final_row_count, received_seconds| {
            let tenure = Tenure {
                resource: Resource::Feature(1),
                mode: LeaseMode::Shared,
                start: build_time(0),
                end: build_time(10),
                fencing_token: Some(1),
            };
            let observations = vec![Observation {
                tenure,
                initial_row_count: 5,
                final_row_count,
                final_count_received_at: build_time(received_seconds),
            }];
            GuardHistory { observations, ..GuardHistory::default() }.check_invariants()
        };
        assert_eq!(check(5, 9), Ok(()));
        assert_eq!(check(4, 9), Ok(()), "a crash may lose a row");
        assert_eq!(check(6, 11), Ok(()), "a row may appear after the lease has expired");
        assert!(check(6, 9).unwrap_err().contains("under a blocking lock"));
    }

    #[test]
    fn checker_rejects_commit_after_lease_of_token_has_ended() {
        for lease_end in [LeaseEnd::Expiry(build_time(10)), LeaseEnd::Release(build_time(10))] {
            let check = |sent_seconds, result| {
                let (sent_at, token_lease_end) = (build_time(sent_seconds), Some(lease_end));
                let commits = vec![CommitAttempt { sent_at, token_lease_end, result }];
                GuardHistory { commits, ..GuardHistory::default() }.check_invariants()
            };
            assert_eq!(check(9, Ok(())), Ok(()));
            assert_eq!(check(11, Err(SqlFailure::TokenNotLive)), Ok(()));
            assert!(check(11, Ok(())).unwrap_err().contains("after their token's lease ended"));
        }
    }
}
