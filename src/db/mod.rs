//! Access to PostgreSQL: connections, the schema, and batching. This layer has no locking logic.

mod address;
pub mod batch;
mod database;
mod error;
pub mod packed;
mod pool;
mod query;
mod round_trip;
pub mod schema;
mod shared_constants;
mod timeout;
mod warnings;

pub use address::Address;
pub use database::Database;
pub use error::{Error, Result};
pub use pool::Priority;
pub(crate) use query::bind_columns;
pub use query::{Query, build_call, decode_column};
pub use shared_constants::{MAX_STATEMENT_TIMEOUT, WAITER_TTL};
pub use timeout::{RESPONSE_TIMEOUT, run_with_timeout};
