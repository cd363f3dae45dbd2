//! Durations that both the Rust code and the SQL routines depend on.
//!
//! They are defined only here. The schema installer creates one SQL function for each.

use std::time::Duration;

/// The longest time that an instance waits for one statement. A write that takes longer is never
/// acknowledged, so a read need not wait for refreshes of locks that expired earlier than this.
pub const MAX_STATEMENT_TIMEOUT: Duration = Duration::from_millis(3500);

/// How long a waiter keeps its queue position after its instance's last heartbeat.
pub const WAITER_TTL: Duration = Duration::from_millis(4800);

/// Returns the `CREATE FUNCTION` statements that expose these constants to the SQL routines.
pub(super) fn build_function_definitions() -> String {
    [("get_max_statement_timeout", MAX_STATEMENT_TIMEOUT), ("get_waiter_ttl", WAITER_TTL)]
        .map(|(name, duration)| {
            format!(
                "CREATE FUNCTION holdfast.{name}() RETURNS interval
                 LANGUAGE sql IMMUTABLE RETURN interval '{} milliseconds';",
                duration.as_millis()
            )
        })
        .concat()
}
