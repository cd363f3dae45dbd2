//! The HTTP API. This is the only module that knows paths and status codes.

mod admin;
mod body;
mod curation;
mod error;
mod fallback;
mod features;
mod input;
mod openapi;
mod pages;
mod paging;
mod prelude;
mod priority;
mod query;
mod response;
mod response_size;
mod router;
mod scope;
mod scoped_tokens;
mod service;
mod state;
mod streaming;
mod telemetry;

use self::{router::Routes, state::App};
pub(crate) use self::{
    router::{Routers, build_routers},
    state::ApiSettings,
};
