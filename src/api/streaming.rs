//! Responses that are sent while they are still being read from the database.

use std::{mem, pin::pin};

use async_stream::try_stream;
use axum::body::{Body, Bytes};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{App, response::write_json};
use crate::{auth::AuthError, capacity, db, wire::Data};

/// A stream fails if its token stops being valid or, as `AuthError::Database`, if a read fails.
pub type StreamResult<T> = Result<T, AuthError>;

/// Waits for the first chunk, so that a failure to start is reported with an error status. A later
/// failure aborts the response, so that a client cannot mistake it for a complete, shorter list.
pub async fn start_streaming_body<Chunk: Into<Bytes> + Send + 'static>(
    chunks: impl Stream<Item = StreamResult<Chunk>> + Send + 'static,
) -> StreamResult<Body> {
    let mut chunks = Box::pin(chunks);
    let first_chunk = chunks.next().await.transpose()?;
    let remaining_chunks = chunks.map_err(|_| "the response was aborted");
    Ok(Body::from_stream(stream::iter(first_chunk.map(Ok)).chain(remaining_chunks)))
}

/// Authenticates `token` before reading each chunk, and charges the read to the token's name. A
/// stream outlives its handler, so the handler's authentication and request context do not apply.
pub fn authenticate_each_chunk<Chunk>(
    app: App,
    token: String,
    chunks: impl Stream<Item = db::Result<Chunk>>,
) -> impl Stream<Item = StreamResult<Chunk>> {
    try_stream! {
        let mut chunks = pin!(chunks);
        loop {
            let caller = app.auth.authenticate(&token).await?;
            let next_chunk = capacity::run_with_request_context(async {
                capacity::set_caller(&caller.name);
                chunks.next().await
            });
            let Some(chunk) = next_chunk.await else { break };
            yield chunk?;
        }
    }
}

/// Serializes the items of all `pages` as one `Data` object, between `prefix` and `suffix`.
pub fn serialize_pages<Collection: Serialize + Default>(
    prefix: &str,
    pages: impl Stream<Item = db::Result<Data<Collection>>>,
    suffix: &str,
) -> impl Stream<Item = db::Result<Vec<u8>>> {
    let mut opening = Vec::new();
    write_json(&mut opening, &Data::<Collection>::default());
    // The last two bytes close the collection and the `Data` object.
    let closing = opening.split_off(opening.len() - 2);
    try_stream! {
        let mut chunk = [prefix.as_bytes(), &opening].concat();
        let mut has_written_items = false;
        for await page in pages {
            let page_start = chunk.len();
            write_json(&mut chunk, &page?.data);
            // Remove the page's brackets. The opening one becomes a comma if items precede it.
            chunk.pop();
            let has_items = chunk.len() > page_start + 1;
            if has_items && has_written_items {
                chunk[page_start] = b',';
            } else {
                chunk.remove(page_start);
            }
            has_written_items |= has_items;
            // An empty page sends a space, so that many in a row do not trigger a read timeout.
            if chunk.is_empty() {
                chunk.push(b' ');
            }
            yield mem::take(&mut chunk);
        }
        yield [&closing, suffix.as_bytes()].concat();
    }
}
