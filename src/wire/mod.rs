//! The requests and responses of the HTTP API, which the handlers, the spec and the CLI share.

mod curation {
    pub mod requests;
    pub mod responses;
}
mod feature {
    pub mod requests;
    pub mod responses;
}
mod data;
mod empty;
mod error;
mod service;

pub use curation::{requests::*, responses::*};
pub use data::*;
pub use empty::*;
pub use error::*;
pub use feature::{requests::*, responses::*};
pub use service::*;
