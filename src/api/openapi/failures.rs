//! The error responses that any authenticated route can return, with an example of each reason.

use axum::http::StatusCode;
use serde_json::json;
use utoipa::openapi::{
    ContentBuilder, Ref, Response, ResponseBuilder, Type, example::ExampleBuilder,
};

use super::build_header;
use crate::{
    api::error::ApiError,
    wire::{ErrorReply, Reason},
};

/// Sorted by status, so that the reasons of one status are adjacent.
const EXAMPLES: &[(Reason, &str)] = &[
    (Reason::InvalidArgument, "ttlMinutes: pass ttlMinutes or ttlSeconds, not both"),
    (
        Reason::UnknownQueryParameter,
        "unknown query parameter \"ttl\"; this route has no query parameters",
    ),
    (Reason::Unauthenticated, "the header `Authorization: Bearer TOKEN` is required"),
    (Reason::Forbidden, "this token's role is viewer; this route requires admin"),
    (Reason::NotFound, "no route matches this path; see /docs for the list"),
    (Reason::MethodNotAllowed, "this route does not support the method PUT"),
    (Reason::TooLarge, "the body has at least 5000000 bytes (limit 4 MiB); split the request"),
    (Reason::Internal, "internal error; the service's log has the details"),
    (Reason::Overloaded, "too many queued requests (limit 2048, each for at most 2 s)"),
    (Reason::DatabaseUnavailable, "the database is unreachable or does not accept writes"),
    (Reason::IssuerUnavailable, "the sign-on issuer's keys cannot be fetched"),
];

pub struct Failure {
    pub status: StatusCode,
    /// The response's key among the spec's shared responses.
    pub name: String,
    pub response: Response,
}

pub fn build_all_failures() -> Vec<Failure> {
    EXAMPLES
        .chunk_by(|(left, _), (right, _)| left.to_status() == right.to_status())
        .map(build_failure)
        .collect()
}

fn build_failure(reasons: &[(Reason, &str)]) -> Failure {
    let status = reasons[0].0.to_status();
    let examples = reasons.iter().map(|&(reason, message)| {
        let body = ErrorReply { error: ApiError::new(reason, message).into_problem() };
        (<&str>::from(reason), ExampleBuilder::new().value(Some(json!(body))))
    });
    let content = ContentBuilder::new()
        .schema(Some(Ref::from_schema_name("ErrorReply")))
        .examples_from_iter(examples);
    let codes: Vec<_> =
        reasons.iter().map(|(reason, _)| format!("`{}`", <&str>::from(reason))).collect();
    let response = ResponseBuilder::new()
        .description(codes.join(" or "))
        .content("application/json", content.build());
    let response = match status.as_u16() {
        401 => {
            response.header("WWW-Authenticate", build_header(Type::String, "A `Bearer` challenge"))
        }
        405 => response
            .header("Allow", build_header(Type::String, "The methods that the route supports")),
        503 => response
            .header("Retry-After", build_header(Type::Integer, "Seconds to wait before retrying")),
        _ => response,
    };
    let name = status.canonical_reason().unwrap_or_default().replace(' ', "");
    Failure { status, name, response: response.build() }
}
