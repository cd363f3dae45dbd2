//! The imports that the handler modules share.

pub use utoipa_axum::routes;

pub(super) use super::{
    App, Routes,
    error::{ApiError, ApiResult, RefusableResult},
    input::{Input, PathValue, merge_option, parse_lease},
    priority::HIGH_PRIORITY,
    response::{Json, TypedBody},
};
pub use crate::{auth::roles::*, domain::*, wire::*};
