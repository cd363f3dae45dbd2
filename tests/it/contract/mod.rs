//! The documented behaviour of the API. These tests can also run through PgBouncer in transaction
//! mode, so none may rely on session state in an instance's connections.

mod common;
mod curation;
mod database;
mod features;
mod protect;
mod scoped;
