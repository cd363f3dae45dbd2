//! Requests for curation locks. Each dataset has an independent outcome, so a long list of ids is
//! split over several requests.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::{Serialize, de::DeserializeOwned};

use super::Client;
use crate::{
    domain::{DatasetId, RunId},
    wire::{
        AcquireQuery, Acquired, ActiveLocksQuery, Data, DatasetList, Datasets, ForceReleaseQuery,
        ForceReleased, LeaseQuery, Lock, LockList, RefreshQuery, Refreshed, ReleaseQuery, RunList,
        WasReleased,
    },
};

/// Well below the service's limit, so that each request finishes quickly enough for a short lease.
const MAX_IDS_PER_REQUEST: usize = 10_000;

type ReplyByDataset<T> = anyhow::Result<Data<BTreeMap<DatasetId, T>>>;

impl Client {
    pub async fn acquire_datasets(
        &self,
        ids: &[DatasetId],
        query: &AcquireQuery,
    ) -> ReplyByDataset<Acquired> {
        self.send_bulk_requests(&[], ids, query).await
    }

    pub async fn refresh_datasets(
        &self,
        ids: &[DatasetId],
        query: &RefreshQuery,
    ) -> ReplyByDataset<Refreshed> {
        self.send_bulk_requests(&["refresh"], ids, query).await
    }

    pub async fn release_datasets(
        &self,
        ids: &[DatasetId],
        query: &ReleaseQuery,
    ) -> ReplyByDataset<WasReleased> {
        self.send_bulk_requests(&["release"], ids, query).await
    }

    /// Returns the locks on `ids`. Free datasets are omitted.
    pub async fn get_held_datasets(&self, ids: &[DatasetId]) -> ReplyByDataset<Lock> {
        self.send_bulk_requests(&["query"], ids, &()).await
    }

    pub async fn force_release_datasets(
        &self,
        ids: &[DatasetId],
        query: &ForceReleaseQuery,
    ) -> ReplyByDataset<ForceReleased> {
        let path = ["admin", "datasets", "curation", "locks", "release"];
        self.post_dataset_ids(&path, ids, query).await
    }

    pub async fn list_runs(&self) -> anyhow::Result<RunList> {
        self.send_request(self.build_request(Method::GET, &["runs"])).await
    }

    pub async fn list_held_datasets(&self, filter: &ActiveLocksQuery) -> anyhow::Result<LockList> {
        let path = ["datasets", "curation", "locks", "active"];
        self.send_request(self.build_request(Method::GET, &path).query(filter)).await
    }

    pub async fn refresh_run(
        &self,
        run_id: &RunId,
        query: &LeaseQuery,
    ) -> anyhow::Result<DatasetList> {
        let request = self.build_request(Method::POST, &["runs", run_id.as_str(), "refresh"]);
        self.send_request(request.query(query)).await
    }

    pub async fn release_run(&self, run_id: &RunId) -> anyhow::Result<DatasetList> {
        let request = self.build_request(Method::POST, &["runs", run_id.as_str(), "release"]);
        self.send_request(request).await
    }

    /// Posts `ids` to `path_suffix` under `/v1/datasets/curation/locks`.
    async fn send_bulk_requests<T: DeserializeOwned>(
        &self,
        path_suffix: &[&str],
        ids: &[DatasetId],
        query: &impl Serialize,
    ) -> ReplyByDataset<T> {
        let path = [&["datasets", "curation", "locks"], path_suffix].concat();
        self.post_dataset_ids(&path, ids, query).await
    }

    async fn post_dataset_ids<T: DeserializeOwned>(
        &self,
        path: &[&str],
        ids: &[DatasetId],
        query: &impl Serialize,
    ) -> ReplyByDataset<T> {
        self.send_in_chunks(ids.chunks(MAX_IDS_PER_REQUEST), |chunk| {
            let body = Datasets { dataset_ids: chunk.to_vec().try_into()? };
            Ok(self.build_request(Method::POST, path).query(query).json(&body))
        })
        .await
    }
}
