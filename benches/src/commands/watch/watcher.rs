//! A reader of the watch route's server-sent events.

use anyhow::{Context, Result, ensure};
use bytes::BytesMut;
use foldhash::HashMap;
use memchr::memmem;

use crate::http::StreamingResponse;
use crate::lock::Lock;
use crate::systems::holdfast::curator::{CURATION_LOCKS_PATH, encode_bulk_body};
use crate::systems::holdfast::{Holdfast, envelope::Envelope};

const FRAME_TERMINATOR: &[u8] = b"\n\n";

pub struct Watcher {
    stream: StreamingResponse,
    buffer: BytesMut,
}

impl Watcher {
    /// Watches `ids`, or all datasets for `None`. The snapshot must have `expected_count` locks.
    pub async fn open(
        service: &Holdfast,
        ids: Option<&[u64]>,
        expected_count: usize,
    ) -> Result<Self> {
        let body = ids.map(encode_bulk_body).unwrap_or_default();
        let mut http = service.create_curator().http;
        let stream =
            http.open_stream("POST", format_args!("{CURATION_LOCKS_PATH}/watch"), &body).await?;
        let mut watcher = Self { stream: stream.expect_ok().await?, buffer: BytesMut::new() };
        let lock_count = watcher.read_event("snapshot", |locks| locks.len()).await?;
        ensure!(
            lock_count == expected_count,
            "expected a snapshot of {expected_count} locks, got {lock_count}"
        );
        Ok(watcher)
    }

    /// Waits for the next change, in which `locked` for dataset `id` must equal `is_locked`.
    pub async fn expect_change(&mut self, id: u64, is_locked: bool) -> Result<()> {
        let actual =
            self.read_event("change", |locks| locks.get(&id).map(|lock| lock.locked)).await?;
        ensure!(
            actual == Some(is_locked),
            "expected a change of dataset {id} to locked={is_locked}, got {actual:?}"
        );
        Ok(())
    }

    /// Reads until the stream ends, which is an error. It decodes nothing, because that would take
    /// CPU time from the writers that are being measured.
    pub async fn discard_events(&mut self) -> Result<()> {
        loop {
            self.read_chunk().await?;
        }
    }

    /// Reads the next event, which must be named `expected_name`, and maps its locks to a result.
    async fn read_event<T>(
        &mut self,
        expected_name: &str,
        map_locks: impl Fn(HashMap<u64, Lock>) -> T,
    ) -> Result<T> {
        loop {
            let frame = self.read_frame().await?;
            let frame = str::from_utf8(&frame)?;
            let find_field = |prefix| frame.lines().find_map(|line| line.strip_prefix(prefix));
            // A frame without data is a keep-alive comment.
            if let Some(data) = find_field("data:") {
                let name = find_field("event:").map(str::trim);
                ensure!(
                    name == Some(expected_name),
                    "expected a {expected_name} event, got {name:?}"
                );
                return Ok(map_locks(serde_json::from_str::<Envelope<_>>(data)?.data));
            }
        }
    }

    async fn read_frame(&mut self) -> Result<BytesMut> {
        loop {
            if let Some(index) = memmem::find(&self.buffer, FRAME_TERMINATOR) {
                return Ok(self.buffer.split_to(index + FRAME_TERMINATOR.len()));
            }
            let chunk = self.read_chunk().await?;
            self.buffer.unsplit(chunk);
        }
    }

    async fn read_chunk(&mut self) -> Result<BytesMut> {
        self.stream.read_chunk().await?.context("the service closed a watch stream")
    }
}
