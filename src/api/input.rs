//! The extractors for a request's path variable, query and body. Every handler under `/v1` takes
//! an `Input`, so each one rejects unknown parameters and fields, and none receives an id that is
//! outside the caller's scope.

use std::str::FromStr;

use axum::{
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use super::{
    App, body,
    error::{ApiError, ApiResult},
    query,
    response_size::EstimateResponseSize,
    scope::{CallerScope, EnforceScope},
};
use crate::{
    capacity,
    domain::{InvalidValue, Lease, TtlMinutes, TtlSeconds},
    task,
    wire::EmptyInput,
};

/// Parsing this many bytes takes about as long as serializing one item of a response.
const BODY_BYTES_PER_ITEM: usize = 32;

/// A validated query and body. Extracting it also reserves the memory for the response.
pub struct Input<Query = EmptyInput, Body = EmptyInput> {
    pub query: Query,
    pub body: Body,
}

impl<Query, Body> FromRequest<App> for Input<Query, Body>
where
    Query: DeserializeOwned + EnforceScope + EstimateResponseSize + Send,
    Body: DeserializeOwned + EnforceScope + EstimateResponseSize + Send,
{
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> ApiResult<Self> {
        let is_high_priority = app.high_priority_routes.contains(&request);
        let scope = CallerScope::from_extensions(request.extensions());
        let query = query::parse_query::<Query, Body>(request.uri().query().unwrap_or_default())?;
        let (bytes, _body_reservation) =
            body::read_body(request.into_body(), is_high_priority, app.settings.body_timeout)
                .await?;
        let query = scope.enforce_on(query)?;
        let body = task::block_if_large(bytes.len() / BODY_BYTES_PER_ITEM, || {
            ApiResult::Ok(scope.enforce_on(body::parse_body::<Body, Query>(bytes)?)?)
        })?;
        let item_count = query.estimate_item_count() + body.estimate_item_count();
        capacity::reserve_items(item_count, is_high_priority).await?;
        Ok(Self { query, body })
    }
}

/// Combines `ttlMinutes` and `ttlSeconds`, which are mutually exclusive.
pub fn parse_lease(minutes: Option<TtlMinutes>, seconds: Option<TtlSeconds>) -> ApiResult<Lease> {
    Lease::new(minutes, seconds).map_err(|error| ApiError::invalid_argument("ttlMinutes", error))
}

/// Returns the value of an option that may be in the query or in the body.
pub fn merge_option<T: PartialEq>(
    name: &str,
    in_query: Option<T>,
    in_body: Option<T>,
) -> ApiResult<Option<T>> {
    if in_query.is_some() && in_body.is_some() && in_query != in_body {
        return Err(ApiError::invalid_argument(
            name,
            "has different values in the query and the body",
        ));
    }
    Ok(in_query.or(in_body))
}

/// The value of the single variable in a route's path.
#[derive(Clone)]
pub struct PathValue<T>(pub T);

impl<T: FromStr<Err = InvalidValue> + EnforceScope> FromRequestParts<App> for PathValue<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, ApiError> {
        let variables = RawPathParams::from_request_parts(parts, app).await;
        let variables =
            variables.map_err(|_| ApiError::invalid_argument("path", query::NOT_UTF8))?;
        let (name, text) = variables.iter().next().expect("the route has a path variable");
        let value = text.parse().map_err(|error| ApiError::invalid_argument(name, error))?;
        Ok(Self(CallerScope::from_extensions(&parts.extensions).enforce_on(value)?))
    }
}
