//! Feature locks, write permits and the guard.

mod admin;
mod blocking;
mod commit;
mod contention;
mod granting;
mod guard;
mod ingest;
mod manual;
mod model;
mod permits;
mod refreshing;
mod rights;
mod waiting;
