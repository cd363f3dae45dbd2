//! A client for the watch stream of curation locks.

use eventsource_stream::{Event, Eventsource};
use futures_util::{StreamExt, future::ready, stream::BoxStream};
use reqwest::{Method, Response};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Client, Instance, TEST_TIMEOUT};

pub const WATCH_PATH: &str = "/v1/datasets/curation/locks/watch";

/// Opens a watch stream, and returns the response with its body unread.
pub async fn open_stream(client: &Client, body: Value) -> Response {
    let request = client.request(Method::POST, WATCH_PATH).json(&body);
    let response = await_with_timeout(request.send()).await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    response
}

/// Awaits `future`. Panics after [`TEST_TIMEOUT`].
pub async fn await_with_timeout<T>(future: impl Future<Output = T>) -> T {
    timeout(TEST_TIMEOUT, future).await.expect("the future should complete within TEST_TIMEOUT")
}

/// An open watch stream whose first event, the snapshot, has been read.
pub struct Watch {
    pub snapshot: Value,
    events: BoxStream<'static, Event>,
}

impl Watch {
    pub async fn open(client: &Client, body: Value) -> Self {
        let events = open_stream(client, body).await.bytes_stream().eventsource();
        let mut watch = Self {
            snapshot: Value::Null,
            events: events.take_while(|event| ready(event.is_ok())).map(Result::unwrap).boxed(),
        };
        watch.snapshot =
            watch.read_event("snapshot").await.expect("the first event should be a snapshot");
        watch
    }

    pub async fn open_for_dataset(instance: &Instance, dataset_id: u64) -> Self {
        Self::open(&instance.admin(), json!({"datasetIds": [dataset_id]})).await
    }

    /// Reads change events until the JSON of one contains `expected_text`.
    pub async fn read_until(&mut self, expected_text: &str) {
        while !self
            .next_change()
            .await
            .expect("the stream should stay open")
            .to_string()
            .contains(expected_text)
        {}
    }

    pub async fn expect_end_of_stream(mut self) {
        assert_eq!(self.next_change().await, None);
    }

    /// Returns the `data` of the next change event, or `None` if the stream has ended.
    pub async fn next_change(&mut self) -> Option<Value> {
        self.read_event("change").await
    }

    async fn read_event(&mut self, expected_type: &str) -> Option<Value> {
        let event = await_with_timeout(self.events.next()).await?;
        assert_eq!(event.event, expected_type);
        Some(serde_json::from_str::<Value>(&event.data).unwrap()["data"].take())
    }
}
