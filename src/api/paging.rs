//! List responses: one page with a link to the next or, without `limit`, the whole list as a
//! stream.

use std::fmt::Display;

use async_stream::try_stream;
use axum::{
    body::Body,
    http::{HeaderValue, Uri, header::LINK, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use super::{
    App,
    error::ApiResult,
    response::{Json, TypedBody, attach_reservation},
    streaming::{authenticate_each_chunk, serialize_pages, start_streaming_body},
};
use crate::{
    auth::roles::get_bearer_token,
    capacity::{self, ITEM_BUDGET},
    db,
    domain::Page,
    wire::{Data, Limit},
};

const ITEMS_PER_READ: usize = 1000;

pub enum List<T> {
    /// The items, and the `Link` header if there is a next page.
    Page(Data<Vec<T>>, Option<HeaderValue>),
    Stream(Body),
}

impl<T: Serialize> IntoResponse for List<T> {
    fn into_response(self) -> Response {
        match self {
            Self::Page(page, next) => (next.map(|link| [(LINK, link)]), Json(page)).into_response(),
            Self::Stream(body) => TypedBody("application/json", body).into_response(),
        }
    }
}

/// `read_page` takes the key to start after and the maximum number of items to return.
pub async fn list_items<T, Key, PageFuture>(
    app: App,
    request: Parts,
    after: Option<Key>,
    limit: Option<Limit>,
    read_page: impl Fn(Option<Key>, usize) -> PageFuture + Send + 'static,
    get_key: fn(&T) -> Key,
) -> ApiResult<List<T>>
where
    T: Serialize + Send + 'static,
    Key: Display + Send + 'static,
    PageFuture: Future<Output = db::Result<Page<T, Key>>> + Send + 'static,
{
    let limit = limit.map(|Limit(limit)| limit as usize);
    let mut pages = Box::pin(try_stream! {
        // The outer `None` means that the list has ended; the inner one, its beginning.
        let mut cursor = Some(after);
        while let Some(after) = cursor {
            let page = read_page(after, limit.map_or(ITEMS_PER_READ, |limit| limit + 1)).await?;
            cursor = page.next.map(Some);
            yield Data { data: page.items };
        }
    });
    let Some(limit) = limit else {
        let mut chunks = Box::pin(serialize_pages("", pages, ""));
        let reserved_chunks = try_stream! {
            while let (reservation, Some(chunk)) = (ITEM_BUDGET.reserve_amount(ITEMS_PER_READ, false).await?, chunks.next().await) {
                yield attach_reservation(chunk?, reservation);
            }
        };
        let token = get_bearer_token(&request.headers)?.to_owned();
        return Ok(List::Stream(
            start_streaming_body(authenticate_each_chunk(app, token, reserved_chunks)).await?,
        ));
    };
    capacity::reserve_items(limit, false).await?;
    // One item beyond `limit` shows whether there is a next page.
    let mut data = Vec::new();
    while data.len() <= limit
        && let Some(page) = pages.next().await
    {
        data.append(&mut page?.data);
    }
    let next =
        (data.len() > limit).then(|| build_next_link(&request.uri, get_key(&data[limit - 1])));
    data.truncate(limit);
    Ok(List::Page(Data { data }, next))
}

fn build_next_link(uri: &Uri, last_key: impl Display) -> HeaderValue {
    let pairs = uri.query().unwrap_or_default().split('&');
    let other_pairs: Vec<_> =
        pairs.filter(|pair| pair.split('=').next() != Some("after")).collect();
    let last_key = last_key.to_string();
    let after = utf8_percent_encode(&last_key, NON_ALPHANUMERIC);
    // The link is relative, so that it preserves a proxy's path prefix.
    let last_segment = uri.path().rsplit('/').next().unwrap_or_default();
    let link = format!("<{last_segment}?{}&after={after}>; rel=\"next\"", other_pairs.join("&"));
    link.try_into().expect("a URI has no control characters")
}
