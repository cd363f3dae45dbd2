//! A client for feature locks, which acts as one process. Its feature ids are decimal numbers.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use super::envelope::{Envelope, expect_entries};
use crate::http::{Connection, Response};
use crate::load::retry_until_ok;

const FEATURE_LOCKS_PATH: &str = "/v1/feature-locks";
const LOCK_TYPE_COUNT: usize = 4;
const MAX_WAIT_SECONDS: u32 = 300;
/// An operation that every lock type blocks.
const BLOCKED_OPERATION: &str = "deleteFeature";

/// One element of a request's `locks`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LockEntry {
    feature_id: u64,
    /// `None` requests one lock of every type.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    lock_type: Option<&'static str>,
    mode: &'static str,
}

impl LockEntry {
    pub fn exclusive(feature_id: u64) -> Self {
        Self { feature_id, lock_type: Some("featureData"), mode: "exclusive" }
    }

    pub fn shared(feature_id: u64) -> Self {
        Self { mode: "shared", ..Self::exclusive(feature_id) }
    }

    pub fn exclusive_all_types(feature_id: u64) -> Self {
        Self { lock_type: None, ..Self::exclusive(feature_id) }
    }

    pub fn with_type(self, lock_type: &'static str) -> Self {
        Self { lock_type: Some(lock_type), ..self }
    }

    pub fn build_list(ids: &[u64], build_entry: fn(u64) -> Self) -> Vec<Self> {
        ids.iter().copied().map(build_entry).collect()
    }
}

fn count_locks(entries: &[LockEntry]) -> usize {
    entries.iter().map(|entry| entry.lock_type.map_or(LOCK_TYPE_COUNT, |_| 1)).sum()
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AcquireOptions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds: Option<u32>,
}

#[derive(Serialize)]
struct WriteRequest<'a> {
    process: &'a str,
    locks: &'a [LockEntry],
    #[serde(flatten)]
    options: AcquireOptions,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeatureLock<'a> {
    feature_id: &'a str,
    mode: &'a str,
    pub expires_at: &'a str,
    pub fencing_token: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeatureStatus<'a> {
    feature_id: &'a str,
    locked: bool,
    waiting: usize,
}

impl FeatureStatus<'_> {
    pub fn expect_locked(&self) -> Result<()> {
        ensure!(self.locked, "feature {} is locked, but has locked=false", self.feature_id);
        Ok(())
    }
}

#[derive(Deserialize)]
struct OperationCheck {
    allowed: bool,
}

pub struct Job {
    http: Connection,
    process: String,
}

impl Job {
    pub fn new(http: Connection, process: String) -> Self {
        Self { http, process }
    }

    /// Sends an acquire, and returns its response unchecked.
    pub async fn send_acquire(
        &mut self,
        entries: &[LockEntry],
        options: AcquireOptions,
    ) -> Result<Response> {
        self.send_write("", entries, options).await
    }

    pub async fn acquire_locks(&mut self, entries: &[LockEntry]) -> Result<()> {
        let response = self.send_acquire(entries, AcquireOptions::default()).await?;
        expect_granted(&response, entries).map(drop)
    }

    /// Acquires the locks, and waits in their queues if necessary.
    pub async fn wait_for_locks(&mut self, entries: &[LockEntry]) -> Result<()> {
        let options = AcquireOptions { wait_seconds: Some(MAX_WAIT_SECONDS), ttl_seconds: None };
        expect_granted(&self.send_acquire(entries, options).await?, entries).map(drop)
    }

    /// Sends an acquire, which must be refused with one conflict for each entry.
    pub async fn expect_conflicts(&mut self, entries: &[LockEntry]) -> Result<()> {
        #[derive(Deserialize)]
        struct Refusal {
            conflicts: Vec<IgnoredAny>,
        }
        let response = self.send_acquire(entries, AcquireOptions::default()).await?;
        let conflict_count = response.expect_json::<Refusal>(409)?.conflicts.len();
        let expected_count = entries.len();
        ensure!(
            conflict_count == expected_count,
            "expected {expected_count} conflicts, got {conflict_count}"
        );
        Ok(())
    }

    pub async fn refresh_locks(&mut self, entries: &[LockEntry]) -> Result<()> {
        let response = self.send_write("/refresh", entries, AcquireOptions::default()).await?;
        expect_granted(&response, entries).map(drop)
    }

    pub async fn release_locks(&mut self, entries: &[LockEntry]) -> Result<()> {
        #[derive(Deserialize)]
        struct ReleaseOutcome {
            released: usize,
        }
        let response = self.send_write("/release", entries, AcquireOptions::default()).await?;
        let ReleaseOutcome { released } = response.expect_json(200)?;
        let expected_count = count_locks(entries);
        ensure!(released == expected_count, "released {released} of {expected_count} locks");
        Ok(())
    }

    /// Acquires and releases the locks.
    pub async fn cycle_locks(&mut self, entries: &[LockEntry]) -> Result<()> {
        self.acquire_locks(entries).await?;
        self.release_locks(entries).await
    }

    /// Reads the status of one feature, which must be locked.
    pub async fn read_locked_feature(&mut self, id: u64) -> Result<()> {
        let response = self.http.get(format_args!("/v1/features/{id}/locks")).await?;
        response.expect_json::<FeatureStatus>(200)?.expect_locked()
    }

    /// Reads the status of features that must all be locked. Returns their total number of waiters.
    pub async fn query_locked_features(&mut self, ids: &[u64]) -> Result<usize> {
        let body = json!({"featureIds": ids}).to_string();
        let target = format_args!("{FEATURE_LOCKS_PATH}/query");
        let response = self.http.post(target, body.as_bytes()).await?;
        let mut waiter_count = 0;
        expect_entries(&response, ids, |_, status: &FeatureStatus| {
            waiter_count += status.waiting;
            status.expect_locked()
        })?;
        Ok(waiter_count)
    }

    /// Polls until the locked features `ids` have `expected_count` waiters in total.
    pub async fn wait_for_waiter_count(
        &mut self,
        ids: &[u64],
        expected_count: usize,
    ) -> Result<()> {
        retry_until_ok(async || {
            let waiter_count = self.query_locked_features(ids).await?;
            ensure!(
                waiter_count == expected_count,
                "expected {expected_count} waiters, got {waiter_count}"
            );
            Ok(())
        })
        .await
    }

    /// Reads the operations of a locked feature, which must allow reading and block deletion.
    pub async fn read_operations(&mut self, id: u64) -> Result<()> {
        #[derive(Deserialize)]
        struct FeatureOperations<'a> {
            #[serde(borrow)]
            operations: HashMap<&'a str, OperationCheck>,
        }
        let response = self.http.get(format_args!("/v1/features/{id}/operations")).await?;
        let FeatureOperations { operations } = response.expect_json(200)?;
        let get_allowed = |name| operations.get(name).map(|check| check.allowed);
        ensure!(
            get_allowed(BLOCKED_OPERATION) == Some(false)
                && get_allowed("readFeature") == Some(true),
            "expected locked feature {id} to block {BLOCKED_OPERATION} and allow readFeature"
        );
        Ok(())
    }

    /// Calls the `check` route for locked features, which must all block deletion.
    pub async fn check_operation(&mut self, ids: &[u64]) -> Result<()> {
        let body = json!({"featureIds": ids, "operation": BLOCKED_OPERATION}).to_string();
        let target = format_args!("{FEATURE_LOCKS_PATH}/check");
        let response = self.http.post(target, body.as_bytes()).await?;
        expect_entries(&response, ids, |id, check: &OperationCheck| {
            ensure!(!check.allowed, "locked feature {id} allows {BLOCKED_OPERATION}");
            Ok(())
        })
    }

    async fn send_write(
        &mut self,
        path_suffix: &str,
        locks: &[LockEntry],
        options: AcquireOptions,
    ) -> Result<Response> {
        let body = serde_json::to_vec(&WriteRequest { process: &self.process, locks, options })?;
        self.http.post(format_args!("{FEATURE_LOCKS_PATH}{path_suffix}"), &body).await
    }
}

/// Returns the locks in `response`, which must be the ones that `entries` requested.
pub fn expect_granted<'a>(
    response: &'a Response,
    entries: &[LockEntry],
) -> Result<Vec<FeatureLock<'a>>> {
    let Envelope::<Vec<FeatureLock>> { data: locks } = response.expect_json(200)?;
    let expected_count = count_locks(entries);
    ensure!(locks.len() == expected_count, "expected {expected_count} locks, got {}", locks.len());
    let requested_modes: HashMap<_, _> =
        entries.iter().map(|entry| (entry.feature_id, entry.mode)).collect();
    for FeatureLock { feature_id, mode, fencing_token, .. } in &locks {
        ensure!(
            requested_modes.get(&feature_id.parse()?) == Some(mode) && *fencing_token > 0,
            "unexpected lock: featureId={feature_id} mode={mode} fencingToken={fencing_token}"
        );
    }
    Ok(locks)
}
