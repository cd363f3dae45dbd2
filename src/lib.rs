//! A lock service: REST, on PostgreSQL. `ARCHITECTURE.md` is the map of these modules.

mod api;
mod auth;
mod capacity;
pub mod cli;
mod db;
mod domain;
pub mod embedded;
mod metrics;
mod repo;
mod server;
mod task;
mod url;
mod wire;
