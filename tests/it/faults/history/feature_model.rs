//! The sequential model of the locks on a pair of features, for the linearizability check. A request
//! names one feature or both, and is granted atomically.

use fastrand::Rng;
use porcupine_rs::CheckResult::{Illegal, Ok};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::linearizability::{LockModel, check_sequential_history};
use crate::support::*;

const PROCESS_COUNT: usize = 3;
const BOTH_INDEXES: &[usize] = &[0, 1];

#[derive(Default, Clone, Debug, Hash, PartialEq, Eq)]
pub struct FeaturePairModel {
    features: [Feature; 2],
}

#[derive(Default, Clone, Debug, Hash, PartialEq, Eq)]
struct Feature {
    locks_by_process: [Option<Lock>; PROCESS_COUNT],
    highest_token: u64,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
struct Lock {
    is_exclusive: bool,
    token: FencingToken,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
enum FencingToken {
    Known(u64),
    /// No response has reported the token yet, so only this lower bound is known.
    GreaterThan(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// `indexes` selects features of the pair.
    Write {
        action: Action,
        process: usize,
        indexes: &'static [usize],
    },
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Acquire { is_exclusive: bool },
    Refresh,
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// The process's lock on each requested feature.
    Held(Vec<ReportedLock>),
    Refused,
    /// The number of locks that were released.
    Released(usize),
    /// The numbers of shared and of exclusive locks on each feature.
    Counts([[u64; 2]; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReportedLock {
    is_exclusive: bool,
    token: u64,
}

fn format_feature_id(pair_id: u64, index: usize) -> String {
    format!("pair-{pair_id}-{index}")
}

impl LockModel for FeaturePairModel {
    type Request = Request;
    type Response = Response;
    const READ: Request = Request::Read;

    fn generate_write(rng: &mut Rng) -> Request {
        let action = match rng.u8(..10) {
            0..4 => Action::Acquire { is_exclusive: rng.bool() },
            4 => Action::Refresh,
            _ => Action::Release,
        };
        let indexes = rng.choice([&[0], &[1], BOTH_INDEXES]).unwrap();
        Request::Write { action, process: rng.usize(..PROCESS_COUNT), indexes }
    }

    fn build_http_request(request: &Request, pair_id: u64, client: &Client) -> RequestBuilder {
        let format_ids = |indexes: &[usize]| {
            Vec::from_iter(indexes.iter().map(|&index| format_feature_id(pair_id, index)))
        };
        let (suffix, body) = match request {
            Request::Write { action, process, indexes } => {
                let (suffix, mode) = match action {
                    Action::Acquire { is_exclusive: true } => ("", "exclusive"),
                    Action::Acquire { is_exclusive: false } => ("", "shared"),
                    Action::Refresh => ("/refresh", "shared"),
                    Action::Release => ("/release", "shared"),
                };
                (suffix, build_locks_body(&process.to_string(), format_ids(indexes), mode))
            }
            Request::Read => ("/query", json!({"featureIds": format_ids(BOTH_INDEXES)})),
        };
        client.request(Method::POST, &format!("{FEATURE_LOCKS}{suffix}")).json(&body)
    }

    fn parse_response(request: &Request, pair_id: u64, reply: Reply) -> Response {
        let data = &reply.body["data"];
        match request {
            _ if reply.status == 409 => Response::Refused,
            Request::Write { action: Action::Release, .. } => {
                Response::Released(reply.body["released"].as_u64().unwrap() as usize)
            }
            Request::Write { indexes, .. } => {
                let locks = indexes.iter().map(|&index| {
                    let id = format_feature_id(pair_id, index);
                    let lock = as_array(data).iter().find(|lock| lock["featureId"] == id).unwrap();
                    let token = lock["fencingToken"].as_u64().unwrap();
                    ReportedLock { is_exclusive: lock["mode"] == "exclusive", token }
                });
                Response::Held(locks.collect())
            }
            Request::Read => Response::Counts([0, 1].map(|index| {
                let counts = &data[format_feature_id(pair_id, index)]["locks"]["featureData"];
                MODES.map(|mode| counts[mode].as_u64().unwrap())
            })),
        }
    }

    fn apply_request(&mut self, request: &Request, response: Option<&Response>) -> bool {
        let is_consistent_with = |expected| response.is_none_or(|response| *response == expected);
        let &Request::Write { action, process, indexes } = request else {
            let counts = self.features.each_ref().map(Feature::count_locks);
            return is_consistent_with(Response::Counts(counts));
        };
        // The indexes are always contiguous.
        let features = &mut self.features[indexes[0]..][..indexes.len()];
        match action {
            Action::Acquire { is_exclusive } => {
                if !features.iter().all(|feature| feature.can_grant(process, is_exclusive)) {
                    return is_consistent_with(Response::Refused);
                }
                features.iter_mut().for_each(|feature| feature.grant_lock(process, is_exclusive));
            }
            Action::Refresh => {
                if features.iter().any(|feature| feature.locks_by_process[process].is_none()) {
                    return is_consistent_with(Response::Refused);
                }
            }
            Action::Release => {
                let released_locks = features
                    .iter_mut()
                    .filter_map(|feature| feature.locks_by_process[process].take());
                return is_consistent_with(Response::Released(released_locks.count()));
            }
        }
        match response {
            None => true,
            Some(Response::Held(locks)) => features
                .iter_mut()
                .zip(locks)
                .all(|(feature, &lock)| feature.match_reported_lock(process, lock)),
            Some(_) => false,
        }
    }
}

impl Feature {
    /// Returns the numbers of shared and of exclusive locks.
    fn count_locks(&self) -> [u64; 2] {
        [false, true].map(|is_exclusive| {
            let locks = self.locks_by_process.iter().flatten();
            locks.filter(|lock| lock.is_exclusive == is_exclusive).count() as u64
        })
    }

    fn can_grant(&self, process: usize, is_exclusive: bool) -> bool {
        (0..PROCESS_COUNT)
            .filter(|&other_process| other_process != process)
            .filter_map(|other_process| self.locks_by_process[other_process])
            .all(|other_lock| !other_lock.is_exclusive && !is_exclusive)
    }

    /// A new lock or an upgrade gets a new token. Any other repeated acquire changes nothing.
    fn grant_lock(&mut self, process: usize, is_exclusive: bool) {
        let own_lock = &mut self.locks_by_process[process];
        if own_lock.is_none_or(|lock| is_exclusive && !lock.is_exclusive) {
            let token = FencingToken::GreaterThan(self.highest_token);
            *own_lock = Some(Lock { is_exclusive, token });
        }
    }

    /// Returns whether `reported` is consistent with the lock of `process`, and records its token.
    fn match_reported_lock(&mut self, process: usize, reported: ReportedLock) -> bool {
        let lock = self.locks_by_process[process].as_mut().unwrap();
        let is_token_valid = match lock.token {
            FencingToken::Known(token) => reported.token == token,
            FencingToken::GreaterThan(lower_bound) => reported.token > lower_bound,
        };
        lock.token = FencingToken::Known(reported.token);
        self.highest_token = self.highest_token.max(reported.token);
        is_token_valid && lock.is_exclusive == reported.is_exclusive
    }
}

#[test]
fn checker_rejects_known_bad_histories() {
    let write = |action, process, indexes| Request::Write { action, process, indexes };
    let grant = |process, is_exclusive, token| {
        let response = Response::Held(vec![ReportedLock { is_exclusive, token }]);
        (write(Action::Acquire { is_exclusive }, process, &[0]), Some(response))
    };
    let shared = |process, token| grant(process, false, token);
    let exclusive = |process, token| grant(process, true, token);
    let release = |process| (write(Action::Release, process, &[0]), Some(Response::Released(1)));
    let acquire_both =
        |response| (write(Action::Acquire { is_exclusive: true }, 1, BOTH_INDEXES), response);
    let read = |first_count, second_count| {
        (Request::Read, Some(Response::Counts([[0, first_count], [0, second_count]])))
    };

    let histories = [
        ("shared locks", Ok, vec![shared(0, 1), shared(1, 2), release(0), exclusive(1, 3)]),
        (
            "an unknown outcome that commits late",
            Ok,
            vec![acquire_both(None), read(0, 0), read(1, 1)],
        ),
        ("two exclusive holders", Illegal, vec![exclusive(0, 1), exclusive(1, 2)]),
        ("a shared and an exclusive holder", Illegal, vec![exclusive(0, 1), shared(1, 2)]),
        ("a reused token", Illegal, vec![exclusive(0, 1), release(0), exclusive(1, 1)]),
        ("an upgrade that keeps its token", Illegal, vec![shared(0, 1), exclusive(0, 1)]),
        ("a repeated acquire that changes its token", Illegal, vec![shared(0, 1), shared(0, 2)]),
        ("a held lock is read as free", Illegal, vec![exclusive(0, 1), read(0, 0)]),
        ("a partial grant", Illegal, vec![acquire_both(None), read(1, 0)]),
        ("a refusal without a conflict", Illegal, vec![acquire_both(Some(Response::Refused))]),
    ];
    for (description, expected, history) in histories {
        let result = check_sequential_history::<FeaturePairModel>(&history);
        assert_eq!(result, expected, "{description}");
    }
}
