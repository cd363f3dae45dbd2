//! Reads the server-sent events of one watch connection for curation locks.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, time::Duration};

use anyhow::anyhow;
use async_stream::{stream, try_stream};
use eventsource_stream::Eventsource;
use futures_util::{Stream, StreamExt};
use reqwest::Response;
use serde::Serialize;
use tokio::time::timeout;

use super::Client;
use crate::{
    domain::{DatasetId, HolderKind},
    wire::{Lock, LocksById, WatchedDatasets},
};

/// The service sends a keep-alive comment every 15 s, so a connection that is idle for this long
/// is broken.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Serialize)]
#[serde(tag = "event", content = "data", rename_all = "camelCase")]
pub enum WatchEvent {
    /// All watched datasets that are held.
    Snapshot(BTreeMap<DatasetId, Lock>),
    /// The new state of the watched datasets that changed.
    Change(BTreeMap<DatasetId, Lock>),
}

impl Client {
    /// Watches `ids`, which must be in ascending order, or all datasets if `ids` is `None`. The
    /// stream always ends with an error, because the caller misses any later change.
    pub fn watch_datasets(
        &self,
        ids: Option<&[DatasetId]>,
        kind: Option<HolderKind>,
        include_refreshes: bool,
    ) -> impl Stream<Item = anyhow::Result<WatchEvent>> {
        // If `ids` exceeds the API's limit, all datasets are watched, and filtered below.
        let body = WatchedDatasets {
            dataset_ids: ids.and_then(|ids| ids.to_vec().try_into().ok()),
            renewals: Some(include_refreshes),
            kind,
        };
        let request = self.http.post(self.build_url(&["datasets", "curation", "locks", "watch"]));
        try_stream! {
            let connect = async { self.require_success(request.json(&body).send().await).await };
            let response = timeout(IDLE_TIMEOUT, connect).await;
            let response = response.map_err(|error| self.build_outage_error(error))??;
            let mut events = pin!(read_line_chunks(response).eventsource());
            while let Some(Ok(event)) = events.next().await {
                let LocksById { mut data } = serde_json::from_str(&event.data)
                    .map_err(|error| self.build_outage_error(error))?;
                data.retain(|id, _| ids.is_none_or(|ids| ids.binary_search(id).is_ok()));
                if event.event == "snapshot" {
                    yield WatchEvent::Snapshot(data);
                } else if !data.is_empty() {
                    yield WatchEvent::Change(data);
                }
            }
            Err(self.build_outage_error(anyhow!("the stream ended")))?;
        }
    }
}

/// Yields the body in chunks that each contain a newline, until it ends, fails or is idle for
/// `IDLE_TIMEOUT`.
///
/// The event parser rescans an incomplete line for every chunk, which would take quadratic time
/// for a snapshot, since that is one long line.
fn read_line_chunks(mut response: Response) -> impl Stream<Item = Result<Vec<u8>, Infallible>> {
    stream! {
        let mut buffer = Vec::new();
        while let Ok(Ok(Some(chunk))) = timeout(IDLE_TIMEOUT, response.chunk()).await {
            buffer.extend_from_slice(&chunk);
            if chunk.contains(&b'\n') {
                yield Ok(std::mem::take(&mut buffer));
            }
        }
    }
}
