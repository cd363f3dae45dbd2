//! Checks that no guarded write commits under another process's lock that blocks it, and that no
//! transaction commits after the lease of its fencing token has ended.
//!
//! Writers insert into a protected table, and keep their transactions open while other processes
//! acquire locks. Lock holders count the table's rows at the start and at the end of their tenures.

mod checker;
mod sql_session;
mod workers;

pub use self::workers::GuardWorkload;
