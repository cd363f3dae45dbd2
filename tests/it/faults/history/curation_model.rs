//! The sequential model of one dataset's curation lock, for the linearizability check.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use porcupine_rs::CheckResult::{Illegal, Ok};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::linearizability::{LockModel, check_sequential_history};
use crate::support::*;

/// The number that a request sends as `onBehalfOf`.
type UserId = u32;

#[derive(Default, Clone, Debug, Hash, PartialEq, Eq)]
pub struct CurationModel {
    holds: Option<Holds>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Acquire { user: UserId, run: Option<u32>, steal: bool },
    Refresh { user: UserId, selector: HoldSelector },
    Release { user: UserId, selector: HoldSelector },
    Read,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    succeeded: bool,
    /// The lock that the response reports. A release reports none.
    holds: Option<Holds>,
}

impl LockModel for CurationModel {
    type Request = Request;
    type Response = Response;
    const READ: Request = Request::Read;

    fn generate_write(rng: &mut Rng) -> Request {
        let (user, run) = (rng.choice([0, 0, 1, 2]).unwrap(), rng.u32(..2));
        match rng.u8(..10) {
            0 => Request::Acquire { user, run: choose_acquired_hold(rng, run), steal: true },
            1..5 => Request::Acquire { user, run: choose_acquired_hold(rng, run), steal: false },
            5 => Request::Refresh { user, selector: HoldSelector::choose_random(rng, run) },
            _ => Request::Release { user, selector: HoldSelector::choose_random(rng, run) },
        }
    }

    fn build_http_request(request: &Request, dataset_id: u64, client: &Client) -> RequestBuilder {
        static REQUEST_COUNT: AtomicU64 = AtomicU64::new(0);
        let request_number = REQUEST_COUNT.fetch_add(1, Relaxed);
        let build_query = |user: UserId, selector: HoldSelector| {
            format!("?onBehalfOf={user}{}", selector.to_query_suffix())
        };
        let (method, single_suffix, bulk_suffix, query) = match *request {
            Request::Acquire { user, run, steal } => {
                // A steal whose `seenAt` spares every lock must behave like a plain acquire.
                let steal_query = match steal {
                    false if request_number.is_multiple_of(2) => {
                        format!("true&seenAt={DISTANT_PAST}")
                    }
                    _ => steal.to_string(),
                };
                let run_suffix = build_acquire_suffix(run);
                (
                    Method::POST,
                    "",
                    "",
                    format!("?onBehalfOf={user}{run_suffix}&steal={steal_query}"),
                )
            }
            Request::Refresh { user, selector } => {
                (Method::POST, "/refresh", "/refresh", build_query(user, selector))
            }
            Request::Release { user, selector } => {
                (Method::DELETE, "", "/release", build_query(user, selector))
            }
            Request::Read => (Method::GET, "", "/query", String::new()),
        };
        // Every third request adds 40 datasets that all such requests contend for, which also moves
        // it to the bulk queue.
        if request_number.is_multiple_of(3) {
            let dataset_ids = Vec::from_iter((500..540).chain([dataset_id]));
            return client
                .request(Method::POST, &(build_bulk_path(bulk_suffix) + &query))
                .json(&json!({"datasetIds": dataset_ids}));
        }
        client.request(method, &(build_lock_path(dataset_id) + single_suffix + &query))
    }

    fn parse_response(_: &Request, dataset_id: u64, Reply { status, body, .. }: Reply) -> Response {
        let bulk_result = body.get("data").map(|data| &data[dataset_id.to_string()]);
        let (succeeded, lock) = match bulk_result {
            None => (body["released"].as_bool().unwrap_or(status == 200), &body),
            Some(&Value::Bool(released)) => (released, &Value::Null),
            Some(result) => (
                result["granted"] != false && result["refreshed"] != false,
                result.get("lock").unwrap_or(result),
            ),
        };
        Response { succeeded, holds: Holds::parse_lock(lock) }
    }

    fn apply_request(&mut self, request: &Request, response: Option<&Response>) -> bool {
        let previous = self.holds;
        let owns_hold =
            |user, selector| previous.is_some_and(|holds| holds.is_owned_by(user, selector));
        let (succeeded, reported_holds) = match *request {
            Request::Acquire { user, run, steal } => {
                let granted = Holds::acquire(previous, user, run, steal);
                self.holds = granted.or(previous);
                (granted.is_some(), self.holds)
            }
            Request::Refresh { user, selector } => (owns_hold(user, selector), previous),
            Request::Release { user, selector } => {
                if owns_hold(user, selector) {
                    self.holds = previous.and_then(|holds| holds.remove_hold(selector));
                }
                (owns_hold(user, selector), None)
            }
            Request::Read => (true, previous),
        };
        let expected = Response { succeeded, holds: reported_holds.map(Holds::strip_hidden_state) };
        response.is_none_or(|response| *response == expected)
    }
}

#[test]
fn checker_rejects_known_bad_histories() {
    let report_run_of = |holder: Option<UserId>| {
        let holds = holder.map(|holder| Holds::new(holder, Some(holder)));
        Some(Response { succeeded: true, holds })
    };
    let acquire = |user| Request::Acquire { user, run: Some(user), steal: false };
    let grant = |user| (acquire(user), report_run_of(Some(user)));
    let lose_response = |user| (acquire(user), None);
    let read = |holder| (Request::Read, report_run_of(holder));
    let release =
        |user| (Request::Release { user, selector: HoldSelector::ByName }, report_run_of(None));
    let add_person_hold = |user| {
        let mut holds = Holds::new(user, Some(user));
        holds.in_person = true;
        let response = Response { succeeded: true, holds: Some(holds) };
        (Request::Acquire { user, run: None, steal: false }, Some(response))
    };

    let histories = [
        ("successive holders", Ok, vec![grant(1), release(1), grant(2), read(Some(2))]),
        ("an unknown outcome that never commits", Ok, vec![lose_response(1), read(None)]),
        (
            "an unknown outcome that commits late",
            Ok,
            vec![lose_response(1), read(None), read(Some(1))],
        ),
        (
            "releasing the person's hold keeps the run's",
            Ok,
            vec![grant(1), add_person_hold(1), release(1), read(Some(1))],
        ),
        (
            "releasing the person's hold also releases the run's",
            Illegal,
            vec![grant(1), add_person_hold(1), release(1), read(None)],
        ),
        (
            "a repeated release falls back to the run's hold",
            Illegal,
            vec![grant(1), add_person_hold(1), release(1), release(1)],
        ),
        ("two holders", Illegal, vec![grant(1), grant(2)]),
        ("a held lock is read as free", Illegal, vec![grant(1), read(None)]),
        ("a release by another user", Illegal, vec![grant(1), release(2)]),
        ("a release that is undone", Illegal, vec![grant(1), release(1), read(Some(1))]),
        ("a lock is read, then lost", Illegal, vec![lose_response(1), read(Some(1)), read(None)]),
    ];
    for (description, expected, history) in histories {
        assert_eq!(check_sequential_history::<CurationModel>(&history), expected, "{description}");
    }
}
