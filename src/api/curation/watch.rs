//! The event stream of curation locks.

use std::time::{Duration, Instant};

use async_stream::try_stream;
use axum::http::HeaderMap;
use futures_util::{Stream, StreamExt, TryStreamExt};

use crate::{
    api::{
        prelude::*,
        response::write_json,
        streaming::{StreamResult, authenticate_each_chunk, serialize_pages, start_streaming_body},
    },
    repo::Watcher,
};

/// How often an open stream checks that its token has not expired or been revoked.
const TOKEN_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub fn build_routes() -> Routes {
    Routes::new().routes(routes!(watch_locks))
}

/// Watch locks for changes
///
/// The first event is `snapshot`, with the held locks. Each `change` event has the datasets whose
/// lock differs from the last one sent; a dataset that became free has `locked: false`. The data of
/// both events is a `LocksById`. A keep-alive comment is sent every 15 s. When the stream ends,
/// reconnect to get a new snapshot.
#[utoipa::path(
    post, path = "/v1/datasets/curation/locks/watch", tag = "curation",
    params(WatchQuery), request_body = WatchedDatasets,
    responses((
        status = 200, description = "Server-sent events, in UTF-8",
        headers(
            ("Cache-Control" = String, description = "`no-store, no-transform`, so that no proxy compresses it"),
            ("X-Accel-Buffering" = String, description = "`no`, so that nginx does not buffer events"),
        ),
        content(("text/event-stream", example = "event: snapshot\ndata: {\"data\":{}}\n\n"))
    ))
)]
async fn watch_locks(
    app: App,
    Viewer(caller): Viewer,
    headers: HeaderMap,
    Input { query, body }: Input<WatchQuery, WatchedDatasets>,
) -> ApiResult<([(&'static str, &'static str); 2], TypedBody)> {
    let kind = merge_option("kind", query.kind, body.kind)?;
    let watcher =
        app.curation.watch_datasets(body.dataset_ids, kind, body.renewals.unwrap_or(true))?;
    let events =
        stream_events(app, watcher, get_bearer_token(&headers)?.to_owned(), caller.scope.is_some());
    let body = start_streaming_body(events.take_until(app.shutdown.cancelled())).await?;
    let no_buffering_headers =
        [("cache-control", "no-store, no-transform"), ("x-accel-buffering", "no")];
    Ok((no_buffering_headers, TypedBody("text/event-stream", body)))
}

fn stream_events(
    app: App,
    mut watcher: Watcher<'static>,
    token: String,
    is_scoped: bool,
) -> impl Stream<Item = StreamResult<Vec<u8>>> {
    try_stream! {
        // The snapshot may hold a million locks, so each page is sent as soon as it is read.
        let pages = watcher.stream_snapshot().map_ok(|locks| {
            LocksById::from_iter(locks.into_iter().map(|lock| (lock.dataset_id, lock.into())))
        });
        let snapshot = serialize_pages("event: snapshot\ndata: ", pages, "\n\n");
        for await chunk in authenticate_each_chunk(app, token.clone(), snapshot) {
            yield chunk?;
        }

        let (mut keepalive_sent_at, mut token_checked_at) = (Instant::now(), Instant::now());
        while let Ok(differences) = watcher.wait_for_differences().await {
            // A scoped token is cheap to check, so it is checked before every event too.
            if token_checked_at.elapsed() >= TOKEN_CHECK_INTERVAL || is_scoped && !differences.is_empty() {
                token_checked_at = Instant::now();
                if app.auth.authenticate(&token).await.is_err() {
                    break;
                }
            }
            if !differences.is_empty() {
                let data = differences.into_iter().map(|(id, lock)| (id, Lock::new(id, lock)));
                let mut event = b"event: change\ndata: ".to_vec();
                write_json(&mut event, &LocksById::from_iter(data));
                event.extend(b"\n\n");
                yield event;
            }
            if keepalive_sent_at.elapsed() >= app.settings.watch_keepalive_interval {
                keepalive_sent_at += app.settings.watch_keepalive_interval;
                yield b": keep-alive\n\n".to_vec();
            }
        }
    }
}
