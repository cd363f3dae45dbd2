//! A client for curation locks. It uses the single-dataset routes for one id, and the bulk routes
//! for more.

use std::fmt::{self, Display};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::envelope::{Envelope, expect_entries};
use crate::http::{Connection, Response};
use crate::lock::{self, Lock};

pub const CURATION_LOCKS_PATH: &str = "/v1/datasets/curation/locks";

pub fn format_lock_path(id: u64) -> impl Display {
    fmt::from_fn(move |formatter| write!(formatter, "/v1/datasets/{id}/curation/lock"))
}

pub fn encode_bulk_body(dataset_ids: &[u64]) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Body<'a> {
        dataset_ids: &'a [u64],
    }
    serde_json::to_vec(&Body { dataset_ids }).expect("serializing integers cannot fail")
}

pub struct Curator {
    pub http: Connection,
    pub name: String,
    /// The query string that identifies the holder in each write.
    pub holder_query: String,
}

/// The result for one dataset of a bulk acquire or refresh.
#[derive(Deserialize)]
struct BulkOutcome<'a> {
    #[serde(alias = "granted", alias = "refreshed")]
    succeeded: bool,
    #[serde(borrow)]
    lock: Lock<'a>,
}

#[derive(Deserialize)]
struct ReleaseOutcome {
    released: bool,
}

impl Curator {
    pub fn new(http: Connection, name: String) -> Self {
        let holder_query = format!("onBehalfOf={name}");
        Self { http, name, holder_query }
    }

    /// Makes this curator's locks belong to a run, whose id is the curator's name.
    pub fn with_run(mut self) -> Self {
        self.holder_query += &format!("&runId={}", self.name);
        self
    }

    pub async fn acquire_locks(&mut self, ids: &[u64]) -> Result<()> {
        self.acquire_or_refresh("", ids).await
    }

    pub async fn refresh_locks(&mut self, ids: &[u64]) -> Result<()> {
        self.acquire_or_refresh("/refresh", ids).await
    }

    pub async fn steal_lock(&mut self, id: u64) -> Result<()> {
        let target = format_args!("{}?{}&steal=true", format_lock_path(id), self.holder_query);
        self.http.post(target, b"").await?.expect_json::<Lock>(200)?.expect_held_by(id, &self.name)
    }

    /// Sends an acquire, which must be refused because `holder` has the lock.
    pub async fn expect_conflict(&mut self, id: u64, holder: &str) -> Result<()> {
        let target = format_args!("{}?{}", format_lock_path(id), self.holder_query);
        self.http.post(target, b"").await?.expect_json::<Lock>(409)?.expect_held_by(id, holder)
    }

    async fn acquire_or_refresh(&mut self, path_suffix: &str, ids: &[u64]) -> Result<()> {
        if let &[id] = ids {
            let target =
                format_args!("{}{path_suffix}?{}", format_lock_path(id), self.holder_query);
            let response = self.http.post(target, b"").await?;
            return response.expect_json::<Lock>(200)?.expect_held_by(id, &self.name);
        }
        let response = self.send_bulk_write(path_suffix, ids).await?;
        expect_entries(&response, ids, |id, outcome: &BulkOutcome| {
            ensure!(outcome.succeeded, "dataset {id} was not granted or refreshed");
            outcome.lock.expect_held_by(id, &self.name)
        })
    }

    pub async fn release_locks(&mut self, ids: &[u64]) -> Result<()> {
        let expect_released = |id, &is_released: &bool| {
            ensure!(is_released, "dataset {id} was not released");
            Ok(())
        };
        if let &[id] = ids {
            let target = format_args!("{}?{}", format_lock_path(id), self.holder_query);
            let response = self.http.send_request("DELETE", target, b"").await?;
            return expect_released(id, &response.expect_json::<ReleaseOutcome>(200)?.released);
        }
        expect_entries(&self.send_bulk_write("/release", ids).await?, ids, expect_released)
    }

    /// Refreshes this curator's run, which must hold exactly `sorted_ids`.
    pub async fn refresh_run(&mut self, sorted_ids: &[u64]) -> Result<()> {
        self.send_run_action("refresh", sorted_ids).await
    }

    /// Releases this curator's run, which must hold exactly `sorted_ids`.
    pub async fn release_run(&mut self, sorted_ids: &[u64]) -> Result<()> {
        self.send_run_action("release", sorted_ids).await
    }

    async fn send_run_action(&mut self, action: &str, sorted_ids: &[u64]) -> Result<()> {
        let run_id = &self.name;
        let response = self.http.post(format_args!("/v1/runs/{run_id}/{action}"), b"").await?;
        let mut affected_ids: Vec<u64> = response.expect_json::<Envelope<_>>(200)?.data;
        affected_ids.sort_unstable();
        ensure!(
            affected_ids == sorted_ids,
            "the {action} of run {run_id} affected {} datasets, which differ from its {}",
            affected_ids.len(),
            sorted_ids.len()
        );
        Ok(())
    }

    /// Reads the locks on `ids`, of which this curator must hold exactly `held_ids`.
    pub async fn read_locks(&mut self, ids: &[u64], held_ids: &[u64]) -> Result<()> {
        if let &[id] = ids {
            let response = self.http.get(format_lock_path(id)).await?;
            let lock: Lock = response.expect_json(200)?;
            let locks = lock.locked.then_some(Ok(lock)).into_iter();
            return lock::expect_locks(locks, held_ids, &self.name);
        }
        self.query_locks(&encode_bulk_body(ids), held_ids).await
    }

    /// Like `read_locks`, but takes the encoded request body.
    pub async fn query_locks(&mut self, body: &[u8], held_ids: &[u64]) -> Result<()> {
        let response = self.http.post(format_args!("{CURATION_LOCKS_PATH}/query"), body).await?;
        self.expect_own_locks(&response, held_ids)
    }

    /// Checks that `response` has this curator's locks on `held_ids`, and no other locks.
    pub fn expect_own_locks(&self, response: &Response, held_ids: &[u64]) -> Result<()> {
        expect_entries(response, held_ids, |id, lock: &Lock| lock.expect_held_by(id, &self.name))
    }

    /// Streams the list of active locks without storing it. It must have `expected_count` locks.
    pub async fn list_active_locks(&mut self, query: &str, expected_count: usize) -> Result<()> {
        let target = format_args!("{CURATION_LOCKS_PATH}/active?{query}");
        let mut stream = self.http.open_stream("GET", target, b"").await?.expect_ok().await?;
        // Counting braces counts objects, because a lock is flat and no name contains a brace.
        let mut object_count = 0;
        while let Some(chunk) = stream.read_chunk().await? {
            object_count += memchr::memchr_iter(b'}', &chunk).count();
        }
        self.http.reuse_socket(stream);
        ensure!(
            object_count == expected_count + 1,
            "expected {expected_count} locks and their envelope, got {object_count} JSON objects"
        );
        Ok(())
    }

    async fn send_bulk_write(&mut self, path_suffix: &str, ids: &[u64]) -> Result<Response> {
        let target = format_args!("{CURATION_LOCKS_PATH}{path_suffix}?{}", self.holder_query);
        self.http.post(target, &encode_bulk_body(ids)).await
    }
}
