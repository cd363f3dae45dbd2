//! Maps every failure to an HTTP status and the JSON error body.

use std::fmt::Display;

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;

use super::response::Json;
use crate::{
    auth::AuthError,
    capacity::LimitExceeded,
    db,
    wire::{ErrorDetail, ErrorReply, Problem, Reason},
};

pub type ApiResult<T> = Result<T, ApiError>;
/// The result of a handler that can refuse a lock with a 409, whose `Body` has fields besides
/// `error`.
pub type RefusableResult<T, Body> = ApiResult<Result<Json<T>, Refusal<Body>>>;

/// An error response with a route-specific body.
pub struct Refusal<Body>(Reason, Body);

#[derive(Debug)]
pub struct ApiError(ErrorDetail);

impl Reason {
    pub(super) fn to_status(self) -> StatusCode {
        match self {
            Self::InvalidArgument | Self::UnknownQueryParameter => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::HeldByAnother | Self::NotHeld | Self::FeatureLocked | Self::LockLost => {
                StatusCode::CONFLICT
            }
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Overloaded | Self::DatabaseUnavailable | Self::IssuerUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        }
    }
}

impl ApiError {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self(ErrorDetail { reason, message: message.into(), location: None })
    }

    /// Builds a 400 for the parameter or field named `location`.
    pub fn invalid_argument(location: impl Display, reason: impl Display) -> Self {
        Self::new(Reason::InvalidArgument, format!("{location}: {reason}")).with_location(location)
    }

    pub fn with_location(mut self, location: impl Display) -> Self {
        self.0.location = Some(location.to_string());
        self
    }

    pub fn into_problem(self) -> Problem {
        let code = self.0.reason.to_status().as_u16();
        Problem { code, message: self.0.message.clone(), errors: vec![self.0] }
    }

    /// `build_body` embeds the error in the route's refusal body.
    pub fn into_refusal<T, Body>(
        self,
        build_body: impl FnOnce(Problem) -> Body,
    ) -> RefusableResult<T, Body> {
        Ok(Err(Refusal(self.0.reason, build_body(self.into_problem()))))
    }
}

impl<Body: Serialize> IntoResponse for Refusal<Body> {
    fn into_response(self) -> Response {
        let Self(reason, body) = self;
        let mut response = Json(body).into_response();
        *response.status_mut() = reason.to_status();
        response.extensions_mut().insert(reason);
        let (name, value) = match reason.to_status() {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer realm=\"holdfast\""),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        Refusal(self.0.reason, ErrorReply { error: self.into_problem() }).into_response()
    }
}

impl From<db::Error> for ApiError {
    fn from(error: db::Error) -> Self {
        let reason = match error {
            db::Error::Internal => return Self::new(Reason::Internal, error.to_string()),
            db::Error::Unavailable | db::Error::SchemaMismatch => Reason::DatabaseUnavailable,
            db::Error::Busy | db::Error::LimitExceeded(_) | db::Error::ShuttingDown => {
                Reason::Overloaded
            }
        };
        Self::new(reason, format!("{error}; try again shortly"))
    }
}

impl From<LimitExceeded> for ApiError {
    fn from(error: LimitExceeded) -> Self {
        db::Error::from(error).into()
    }
}

impl From<AuthError> for ApiError {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::Unauthenticated(message) => Self::new(Reason::Unauthenticated, message),
            AuthError::Forbidden(message) => Self::new(Reason::Forbidden, message),
            AuthError::HolderMissing => Self::invalid_argument(
                "onBehalfOf",
                "an agent token must pass onBehalfOf, or runId for a batch job",
            ),
            AuthError::Database(error) => error.into(),
            AuthError::IssuerUnavailable => Self::new(
                Reason::IssuerUnavailable,
                "the sign-on issuer's keys cannot be fetched; try again shortly, or use an API token",
            ),
            AuthError::IssuerMisconfigured => Self::new(
                Reason::IssuerUnavailable,
                "the sign-on issuer's URL returns no usable keys; an admin must correct the single \
                 sign-on configuration (the service's log has the cause)",
            ),
        }
    }
}

impl IntoResponse for AuthError {
    fn into_response(self) -> Response {
        ApiError::from(self).into_response()
    }
}
