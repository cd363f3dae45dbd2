//! Requests for feature locks.

use std::{collections::BTreeMap, time::Duration};

use reqwest::{Method, RequestBuilder};
use tokio::time::{Instant, sleep};

use super::Client;
use crate::{
    cli::failure::FailureKind,
    domain::{
        FeatureId, FeatureIds, Lease, LockKind, LockRef, LockRefs, LockSet, Mode, Operation,
        ProcessName, Status, Timestamp, WaitSeconds, WantedLock,
    },
    wire::{
        AcquireFeatures, Data, DeadJob, FeatureLockList, FeatureOperations, FeatureProcessList,
        Features, LockedFeatureList, OperationCheck, OperationsQuery, ReaderQuery, RefreshFeatures,
        ReleaseFeatures, ReleasedCount, SeenAtQuery, Verdict,
    },
};

/// This many ids of the maximum length fit within the service's limit on a request body.
const MAX_ITEMS_PER_REQUEST: usize = 2_500;
const RETRY_DELAY: Duration = Duration::from_millis(250);

type ReplyByFeature<T> = anyhow::Result<Data<BTreeMap<FeatureId, T>>>;

/// Identifies the locks and write permits to acquire, refresh or release.
pub struct FeatureLockKeys(Vec<(FeatureId, LockKind)>);

impl FeatureLockKeys {
    /// Creates a key for every combination of an id and a kind.
    pub fn new(ids: Vec<FeatureId>, kinds: &[LockKind]) -> Self {
        Self(ids.iter().flat_map(|id| kinds.iter().map(|&kind| (id.clone(), kind))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Builds the list for an acquire. An acquire is atomic, so it cannot be split into chunks.
    fn to_lock_set(&self, mode: Mode) -> anyhow::Result<LockSet> {
        let locks = self.0.iter().map(|(id, kind)| WantedLock::new(id.clone(), *kind, mode));
        Vec::from_iter(locks).try_into().map_err(|_| {
            let (lock_count, limit) = (self.0.len(), FeatureIds::MAX);
            FailureKind::BadInput.with_message(format!(
                "cannot acquire {lock_count} feature locks atomically; the limit is {limit}"
            ))
        })
    }

    /// Yields the list for each request of a refresh or release.
    fn iter_chunks(&self) -> impl Iterator<Item = LockRefs> {
        self.0.chunks(MAX_ITEMS_PER_REQUEST).map(|chunk| {
            let locks = chunk.iter().map(|(id, kind)| LockRef::new(id.clone(), *kind));
            Vec::from_iter(locks).try_into().expect("a chunk is within the limit of LockRefs")
        })
    }
}

impl Client {
    /// Acquires all of `keys` or none. Until `wait` has elapsed, it retries after an outage, and
    /// after a request has waited for the longest time that the API allows.
    ///
    /// Unless `renew` is set, a lock that `process` already holds is a conflict. The exception is
    /// a retry after a lost reply, because the earlier request may have acquired that lock.
    pub async fn acquire_features(
        &self,
        process: &ProcessName,
        keys: &FeatureLockKeys,
        mode: Mode,
        lease: Lease,
        wait: Duration,
        renew: bool,
    ) -> anyhow::Result<FeatureLockList> {
        let (started_at, mut reply_was_lost) = (Instant::now(), false);
        loop {
            let request_wait =
                WaitSeconds::from_duration(wait.saturating_sub(started_at.elapsed()));
            let body = AcquireFeatures {
                process: process.clone(),
                locks: keys.to_lock_set(mode)?,
                wait_seconds: Some(request_wait),
                renew: Some(renew || reply_was_lost),
                ttl_minutes: None,
                ttl_seconds: lease.seconds(),
            };
            let request = self.build_request(Method::POST, &["feature-locks"]).json(&body);
            let (sent_at, request_wait) = (Instant::now(), request_wait.duration());
            let send_result = request.timeout(self.request_timeout + request_wait).send().await;
            let has_connected = !send_result.as_ref().is_err_and(reqwest::Error::is_connect);
            let reply = self.parse_response(send_result).await;
            let has_time_left = started_at.elapsed() < wait;
            match reply.as_ref().err().and_then(FailureKind::from_error) {
                // A refusal long before `request_wait` elapsed is one that waiting cannot resolve,
                // such as that of an upgrade, so it is not retried.
                Some(FailureKind::HeldByAnother)
                    if has_time_left && sent_at.elapsed() > request_wait / 2 =>
                {
                    reply_was_lost = false
                }
                // If the failed request was granted, the retry only refreshes its locks.
                Some(FailureKind::ServiceUnavailable) if has_time_left => {
                    reply_was_lost |= has_connected;
                    sleep(RETRY_DELAY).await;
                }
                _ => return reply,
            }
        }
    }

    /// If a chunk has a lost lock, the remaining chunks are still refreshed, and then the first
    /// such error is returned.
    pub async fn refresh_features(
        &self,
        process: &ProcessName,
        keys: &FeatureLockKeys,
        lease: Lease,
    ) -> anyhow::Result<FeatureLockList> {
        let (mut data, mut first_loss) = (Vec::new(), None);
        for locks in keys.iter_chunks() {
            let (process, ttl_seconds) = (process.clone(), lease.seconds());
            let body = RefreshFeatures { process, locks, ttl_minutes: None, ttl_seconds };
            let request = self.build_request(Method::POST, &["feature-locks", "refresh"]);
            match self.send_request::<FeatureLockList>(request.json(&body)).await {
                Ok(refreshed) => data.extend(refreshed.data),
                Err(error) if FailureKind::from_error(&error) == Some(FailureKind::NotHeld) => {
                    first_loss = first_loss.or(Some(error))
                }
                Err(error) => return Err(first_loss.unwrap_or(error)),
            }
        }
        first_loss.map_or(Ok(Data { data }), Err)
    }

    /// If `keys` is `None`, releases everything that `process` holds.
    pub async fn release_features(
        &self,
        process: &ProcessName,
        keys: Option<&FeatureLockKeys>,
    ) -> anyhow::Result<ReleasedCount> {
        let chunks = keys.map_or(vec![None], |keys| keys.iter_chunks().map(Some).collect());
        self.send_releases(chunks.into_iter().map(|locks| {
            let body = ReleaseFeatures { process: process.clone(), locks };
            self.build_request(Method::POST, &["feature-locks", "release"]).json(&body)
        }))
        .await
    }

    pub async fn force_release_features(
        &self,
        ids: &[FeatureId],
        seen_at: Option<Timestamp>,
    ) -> anyhow::Result<ReleasedCount> {
        self.send_releases(ids.iter().map(|id| {
            self.build_request(Method::DELETE, &["admin", "features", id.as_str(), "locks"])
                .query(&SeenAtQuery { seen_at })
        }))
        .await
    }

    pub async fn force_release_job(&self, job: &DeadJob) -> anyhow::Result<ReleasedCount> {
        let request = self.build_request(Method::POST, &["admin", "feature-locks", "release"]);
        self.send_request(request.json(job)).await
    }

    pub async fn get_feature_statuses(
        &self,
        ids: &[FeatureId],
        reader: &ReaderQuery,
    ) -> ReplyByFeature<Status> {
        self.send_in_chunks(ids.chunks(MAX_ITEMS_PER_REQUEST), |chunk| {
            let request = self.build_request(Method::POST, &["feature-locks", "query"]);
            Ok(request.query(reader).json(&Features { feature_ids: chunk.to_vec().try_into()? }))
        })
        .await
    }

    pub async fn check_operation(
        &self,
        ids: &[FeatureId],
        operation: Operation,
        process: Option<&ProcessName>,
        reader: &ReaderQuery,
    ) -> ReplyByFeature<Verdict> {
        self.send_in_chunks(ids.chunks(MAX_ITEMS_PER_REQUEST), |chunk| {
            let (feature_ids, process) = (chunk.to_vec().try_into()?, process.cloned());
            let request = self.build_request(Method::POST, &["feature-locks", "check"]);
            Ok(request.query(reader).json(&OperationCheck { feature_ids, operation, process }))
        })
        .await
    }

    pub async fn get_operations(
        &self,
        id: &FeatureId,
        query: &OperationsQuery,
    ) -> anyhow::Result<FeatureOperations> {
        let request = self.build_request(Method::GET, &["features", id.as_str(), "operations"]);
        self.send_request(request.query(query)).await
    }

    pub async fn list_locked_features(&self) -> anyhow::Result<LockedFeatureList> {
        self.send_request(self.build_request(Method::GET, &["admin", "feature-locks"])).await
    }

    pub async fn list_feature_processes(&self) -> anyhow::Result<FeatureProcessList> {
        self.send_request(self.build_request(Method::GET, &["admin", "feature-processes"])).await
    }

    /// Sends `requests` sequentially and sums their counts of released locks.
    async fn send_releases(
        &self,
        requests: impl Iterator<Item = RequestBuilder>,
    ) -> anyhow::Result<ReleasedCount> {
        let mut released = 0;
        for request in requests {
            released += self.send_request::<ReleasedCount>(request).await?.released;
        }
        Ok(ReleasedCount { released })
    }
}
