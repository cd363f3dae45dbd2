//! Task-local state of the request that the current task is handling.
//!
//! Authentication sets the caller, and the queues and limits read it to be fair among token names. The
//! input extractor stores a reservation, and the response takes it. Handlers pass neither along.

use std::{cell::Cell, hash::BuildHasher};

use foldhash::fast::FixedState;

use super::Reservation;
use crate::domain::Name;

tokio::task_local! {
    static REQUEST_CONTEXT: RequestContext;
}

#[derive(Default)]
struct RequestContext {
    /// A hash of the token name, or 0 before authentication.
    caller_id: Cell<u64>,
    /// The reservation for the items of the request and its response.
    reservation: Cell<Reservation>,
}

/// Runs `handler` with a new, empty request context.
pub fn run_with_request_context<F: Future>(handler: F) -> impl Future<Output = F::Output> {
    REQUEST_CONTEXT.scope(RequestContext::default(), handler)
}

/// Makes `token_name` the caller of the current request. Panics outside a request context.
pub fn set_caller(token_name: &Name) {
    let caller_id = FixedState::default().hash_one(token_name);
    REQUEST_CONTEXT.with(|context| context.caller_id.set(caller_id));
}

/// Returns the id of the current request's caller. All background tasks share the id 0.
pub fn get_caller_id() -> u64 {
    REQUEST_CONTEXT.try_with(|context| context.caller_id.get()).unwrap_or_default()
}

pub(super) fn store_reservation(reservation: Reservation) {
    REQUEST_CONTEXT.with(|context| context.reservation.set(reservation));
}

/// Removes the current request's reservation. The result is empty if there is none.
pub fn take_reservation() -> Reservation {
    REQUEST_CONTEXT.try_with(|context| context.reservation.take()).unwrap_or_default()
}
