//! The request id, log line and metrics of every request.

use std::time::Instant;

use axum::{
    body::HttpBody,
    extract::{MatchedPath, Request},
    http::{HeaderName, HeaderValue, Method, StatusCode, header::CONNECTION},
    middleware::Next,
    response::Response,
};
use compact_str::format_compact;
use strum::IntoEnumIterator;
use tracing::{Instrument, Level, Span};

use crate::{
    capacity,
    metrics::{METRICS, RequestLabels},
    wire::Reason,
};

/// A body of up to this size arrives with the headers, so hyper can always discard it unread.
const MAX_SMALL_BODY_BYTES: u64 = 1024;
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Creates each failure counter at 0. Prometheus computes no increase for a series whose first
/// sample is already 1.
pub fn initialize_failure_counters() {
    for reason in Reason::iter().filter(|reason| reason.to_status().is_server_error()) {
        METRICS.failures.get_or_create(&[("reason", reason.into())]).inc_by(0);
    }
}

pub async fn observe_request(request: Request, next: Next) -> Response {
    let started_at = Instant::now();
    let method = get_method_label(request.method());
    let path = request.extensions().get::<MatchedPath>().cloned();
    let route = path.as_ref().map_or("other", MatchedPath::as_str);
    let client_request_id =
        request.headers().get(REQUEST_ID).filter(|id| is_valid_request_id(id)).cloned();
    // A log line costs about as much as the request itself, so by default only admin writes and
    // requests that carry their own id are logged.
    let should_log = client_request_id.is_some()
        || (method != "GET" && route.starts_with("/v1/admin/"))
        || tracing::enabled!(Level::DEBUG);
    let has_large_body =
        request.body().size_hint().upper().is_none_or(|size| size > MAX_SMALL_BODY_BYTES);
    let id = client_request_id.unwrap_or_else(generate_request_id);
    let span = match should_log {
        true => tracing::info_span!("request", request_id = id.to_str().ok()),
        false => Span::none(),
    };

    let mut response =
        capacity::run_with_request_context(next.run(request)).instrument(span.clone()).await;

    let seconds = started_at.elapsed().as_secs_f64();
    let outcome = response.extensions().get::<Reason>().map_or("OK", Into::into);
    if should_log {
        let status = response.status().as_u16();
        span.in_scope(|| {
            tracing::info!(method, route, status, outcome, seconds, "request completed")
        });
    }
    METRICS
        .request_duration
        .get_or_create(&RequestLabels { method, route: route.into(), outcome })
        .observe(seconds);
    if response.status().is_server_error() {
        METRICS.failures.get_or_create(&[("reason", outcome)]).inc();
    }
    response.headers_mut().insert(REQUEST_ID, id);
    // An error other than a 409 may leave the body unread. hyper then closes the connection without
    // sending `Connection: close`, and the client's next request on it would fail.
    if has_large_body && outcome != "OK" && response.status() != StatusCode::CONFLICT {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Maps unknown methods to "other". Clients can send any method, and label values are never freed.
fn get_method_label(method: &Method) -> &'static str {
    let known_methods = ["GET", "POST", "DELETE", "HEAD", "OPTIONS"];
    known_methods.into_iter().find(|known| method == known).unwrap_or("other")
}

fn is_valid_request_id(id: &HeaderValue) -> bool {
    (1..=128).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
}

fn generate_request_id() -> HeaderValue {
    format_compact!("{:016x}", fastrand::u64(..))
        .parse()
        .expect("hex digits are a valid header value")
}
