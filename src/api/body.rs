//! Reads a request's body and parses it as JSON, regardless of its `Content-Type`.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{
    error::{ApiError, ApiResult},
    query::get_field_names,
};
use crate::{
    capacity::{BODY_BYTE_BUDGET, Reservation},
    wire::Reason,
};

const MAX_BODY_BYTES: usize = 4 << 20;
/// Reserved for a body without a `Content-Length`. If it is larger, `MAX_BODY_BYTES` is reserved.
const INITIAL_RESERVATION_BYTES: usize = 64 << 10;
/// serde's errors quote the input, which can be megabytes long.
const MAX_ERROR_BYTES: usize = 600;

/// Returns the body and the reservation of its memory.
pub async fn read_body(
    mut body: Body,
    is_high_priority: bool,
    body_timeout: Duration,
) -> ApiResult<(Vec<u8>, Reservation)> {
    if body.is_end_stream() {
        return Ok(Default::default());
    }
    let reserve_memory = async |byte_count: usize| match byte_count {
        ..=MAX_BODY_BYTES => {
            Ok(BODY_BYTE_BUDGET.reserve_amount(byte_count, is_high_priority).await?)
        }
        _ => Err(ApiError::new(
            Reason::TooLarge,
            format!("the body has at least {byte_count} bytes (limit 4 MiB); split the request"),
        )),
    };
    let content_length = body.size_hint().exact();
    let mut reserved_bytes =
        content_length.map_or(INITIAL_RESERVATION_BYTES, |length| length as usize);
    let mut reservation = reserve_memory(reserved_bytes).await?;
    let mut bytes = Vec::with_capacity(reserved_bytes);
    let read_frames = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| {
                ApiError::invalid_argument("body", "was not received completely; send it again")
            })?;
            let chunk = frame.into_data().unwrap_or_default();
            if bytes.len() + chunk.len() > reserved_bytes {
                reserved_bytes = MAX_BODY_BYTES.max(bytes.len() + chunk.len());
                reservation = reserve_memory(reserved_bytes).await?;
            }
            bytes.extend_from_slice(&chunk);
        }
        ApiResult::Ok(())
    };
    timeout(body_timeout, read_frames).await.map_err(|_| {
        let seconds = body_timeout.as_secs_f64();
        let reason = format!("timed out after {seconds} s waiting for it to arrive; send it again");
        ApiError::invalid_argument("body", reason)
    })??;
    Ok((bytes, reservation))
}

/// `Query` is the route's query type, used to report a query parameter that was sent in the body.
pub fn parse_body<T: DeserializeOwned, Query: DeserializeOwned>(bytes: Vec<u8>) -> ApiResult<T> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(ApiError::invalid_argument("body", "must be encoded as UTF-8"));
    }
    let text = match text.trim_ascii() {
        "" | "null" => "{}",
        object if object.starts_with('{') => &text,
        _ => return Err(ApiError::invalid_argument("body", "must be a JSON object")),
    };
    serde_json::from_str(text).map_err(|error| describe_parse_error::<T, Query>(text, &error))
}

/// Parses `text` again to find the path of the invalid field. Tracking the path is slow, so the
/// first parse does not.
fn describe_parse_error<T: DeserializeOwned, Query: DeserializeOwned>(
    text: &str,
    error: &serde_json::Error,
) -> ApiError {
    if !error.is_data() {
        return ApiError::invalid_argument("body", format_args!("is not valid JSON: {error}"));
    }
    let reparsed =
        serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
    let path = reparsed.err().map(|error| error.path().to_string()).unwrap_or_default();
    let path = truncate_error_text(&path);
    let reason = error.to_string();
    let reason =
        truncate_error_text(reason.rsplit_once(" at line ").map_or(&reason, |(reason, _)| reason));
    if get_field_names::<Query>().contains(&path) {
        return ApiError::invalid_argument(path, "belongs in the query, not in the body");
    }
    // For a missing field, `path` is that of the enclosing object. The root's path is ".".
    let missing_field =
        reason.strip_prefix("missing field `").map(|name| name.trim_end_matches('`'));
    match (missing_field, path) {
        (Some(field), ".") => ApiError::invalid_argument(field, "is required"),
        (Some(field), _) => ApiError::invalid_argument(format!("{path}.{field}"), "is required"),
        (None, ".") => ApiError::invalid_argument("body", reason),
        (None, _) => ApiError::invalid_argument(path, reason),
    }
}

fn truncate_error_text(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_ERROR_BYTES)]
}
