//! Limits on the memory that requests may use in this instance, however many arrive at once.

mod budget;
mod limit;
mod per_caller;
mod request_context;

pub use budget::{BODY_BYTE_BUDGET, ITEM_BUDGET, reserve_items};
pub use limit::{LimitExceeded, Reservation, ResourceLimit};
pub use per_caller::PerCallerSemaphores;
pub use request_context::{get_caller_id, run_with_request_context, set_caller, take_reservation};
