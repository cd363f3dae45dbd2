//! Integration tests. They send HTTP requests to the real binary, which runs on real PostgreSQL.

mod cli;
mod contract;
mod faults;
mod manual;
mod observability;
mod openapi;
mod process;
mod sso;
mod support;
mod upgrade;
