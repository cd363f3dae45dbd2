//! A client that holds leases and refreshes them through each of the four refresh routes.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::support::*;

/// This TTL is longer than any test, so a lease that has it is never lost by expiring.
pub const LONG_TTL_SECONDS: u64 = 600;
/// This id is above those that the other workloads use.
const FIRST_DATASET_ID: i64 = 1 << 50;
const DATASET_COUNT: i64 = 200;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(50);

fn build_feature_entries() -> Vec<Value> {
    build_numbered_entries("healthy-", 20, exclusive)
}

/// Acquires the leases that every `RefreshRoute` refreshes.
pub async fn acquire_leases(client: &Client, ttl_seconds: u64) {
    let query = format!("?runId=healthy&ttlSeconds={ttl_seconds}");
    client.post_bulk(&query, FIRST_DATASET_ID..FIRST_DATASET_ID + DATASET_COUNT).await.expect_ok();
    let job = Job::new(client, "healthy").with_body_field("ttlSeconds", ttl_seconds);
    job.acquire(&build_feature_entries()).await.expect_ok();
}

#[derive(Clone, Copy, Debug)]
pub enum RefreshRoute {
    SingleDataset,
    BulkDatasets,
    Run,
    Features,
}

impl RefreshRoute {
    pub const ALL: [Self; 4] = [Self::SingleDataset, Self::BulkDatasets, Self::Run, Self::Features];

    pub fn build_request(self, client: &Client, ttl_seconds: u64) -> RequestBuilder {
        let post = |path: String| client.request(Method::POST, &path);
        let suffix = format!("refresh?ttlSeconds={ttl_seconds}");
        match self {
            Self::SingleDataset => {
                post(format!("{}/{suffix}&runId=healthy", build_lock_path(FIRST_DATASET_ID)))
            }
            Self::BulkDatasets => {
                let dataset_ids = Vec::from_iter(FIRST_DATASET_ID..FIRST_DATASET_ID + 100);
                post(format!("{CURATION_LOCKS}/{suffix}&runId=healthy"))
                    .json(&json!({"datasetIds": dataset_ids}))
            }
            Self::Run => post(format!("/v1/runs/healthy/{suffix}")),
            Self::Features => post(format!("{FEATURE_LOCKS}/refresh")).json(&json!({
                "process": "healthy", "ttlSeconds": ttl_seconds, "locks": build_feature_entries(),
            })),
        }
    }

    /// Whether `reply` reports that every lease in the request was refreshed.
    pub fn is_fully_refreshed(self, reply: &Reply) -> bool {
        let data = &reply.body["data"];
        reply.status == 200
            && match self {
                Self::BulkDatasets => {
                    data.as_object().unwrap().values().all(|result| result["refreshed"] == true)
                }
                Self::Run => as_array(data).len() == DATASET_COUNT as usize,
                Self::SingleDataset | Self::Features => true,
            }
    }
}

/// Refreshes through every route until `stop` is cancelled, and asserts that each refresh succeeds.
pub async fn send_heartbeats(client: &Client, stop: &CancellationToken) {
    let run_refresh_loop = async |route: RefreshRoute| {
        loop {
            let reply = Reply::receive(route.build_request(client, LONG_TTL_SECONDS)).await;
            assert!(route.is_fully_refreshed(&reply), "{route:?} refresh failed: {}", reply.text);
            if stop.run_until_cancelled(sleep(HEARTBEAT_INTERVAL)).await.is_none() {
                break;
            }
        }
    };
    join_all(RefreshRoute::ALL.map(run_refresh_loop)).await;
}

#[tokio::test]
async fn checker_detects_expired_lease_on_every_refresh_route() {
    let (database, instance) = start_service().await;
    let client = instance.admin();
    acquire_leases(&client, LONG_TTL_SECONDS).await;
    expire_leases(&database, "curation_lock", &format!("dataset_id = {FIRST_DATASET_ID}")).await;
    expire_leases(&database, "feature_lock", "feature_id = 'healthy-7'").await;
    for route in RefreshRoute::ALL {
        let reply = Reply::receive(route.build_request(&client, LONG_TTL_SECONDS)).await;
        assert!(!route.is_fully_refreshed(&reply), "{route:?} did not report the expired lease");
    }
}
