//! The responses to requests that match no handler.

use axum::{extract::Request, http::request::Parts};

use super::{App, error::ApiError};
use crate::{auth::roles::get_bearer_token, wire::Reason};

pub async fn reject_unknown_route(app: App, request: Request) -> ApiError {
    let error =
        ApiError::new(Reason::NotFound, "no route matches this path; see /docs for the list");
    authenticate_before_error(app, request.into_parts().0, error).await
}

pub async fn reject_unsupported_method(app: App, request: Request) -> ApiError {
    let message = format!(
        "this route does not support the method {:.20}; the Allow header lists its methods",
        request.method().as_str()
    );
    let error = ApiError::new(Reason::MethodNotAllowed, message);
    authenticate_before_error(app, request.into_parts().0, error).await
}

/// Every path under `/v1` requires a token, even one that has no handler. Returns the
/// authentication error if there is one, and otherwise `error`.
async fn authenticate_before_error(app: App, request: Parts, error: ApiError) -> ApiError {
    if !request.uri.path().starts_with("/v1/") {
        return error;
    }
    let identity = async { app.auth.authenticate(get_bearer_token(&request.headers)?).await };
    identity.await.map_or_else(ApiError::from, |_| error)
}
