//! Checks durability. A worker acquires locks with a long TTL and never releases them, so every
//! acknowledged lock must still exist at the end of the test.

use std::{sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder};
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::clients::ClientPool;
use crate::support::*;

const TTL_MINUTES: u64 = 24 * 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockFamily {
    Curation,
    Feature,
}

impl LockFamily {
    fn build_acquire_request(self, client: &Client, id: u64) -> RequestBuilder {
        match self {
            Self::Curation => client
                .request(Method::POST, &build_lock_path(id))
                .query(&[("ttlMinutes", TTL_MINUTES)]),
            Self::Feature => {
                let body = build_lock_body("durable", id, "exclusive");
                let body = with_field(body, "ttlMinutes", TTL_MINUTES);
                client.request(Method::POST, FEATURE_LOCKS).json(&body)
            }
        }
    }
}

pub struct AcknowledgedLocks {
    family: LockFamily,
    pub ids: Vec<u64>,
}

/// Locks one new id after another until `stop` is cancelled.
pub async fn run_acquire_worker(
    clients: Arc<ClientPool>,
    worker: usize,
    family: LockFamily,
    stop: CancellationToken,
) -> AcknowledgedLocks {
    let mut ids = Vec::new();
    let first_id = (worker as u64 + 1) << 32;
    for id in (first_id..).take_while(|_| !stop.is_cancelled()) {
        let request = family.build_acquire_request(&clients.get_client(worker), id);
        if let Some(reply) = clients.send_request(request).await {
            reply.expect_ok();
            ids.push(id);
        }
        sleep(Duration::from_millis(10)).await;
    }
    AcknowledgedLocks { family, ids }
}

impl AcknowledgedLocks {
    /// Returns the ids that the service no longer reports as locked.
    pub async fn find_lost_ids(&self, client: &Client) -> Vec<u64> {
        let mut lost_ids = Vec::new();
        for chunk in self.ids.chunks(1000) {
            let (path, body) = match self.family {
                LockFamily::Curation => (build_bulk_path("/query"), json!({"datasetIds": chunk})),
                LockFamily::Feature => {
                    (format!("{FEATURE_LOCKS}/query"), json!({"featureIds": chunk}))
                }
            };
            let statuses = client.post(&path, body).await.expect_data();
            lost_ids.extend(chunk.iter().filter(|id| statuses[id.to_string()]["locked"] != true));
        }
        lost_ids
    }
}

#[tokio::test]
async fn checker_detects_lost_lock() {
    let (database, instance) = start_service().await;
    let client = instance.admin();
    let cases = [
        (LockFamily::Curation, "DELETE FROM holdfast.curation_lock WHERE dataset_id = 2"),
        (LockFamily::Feature, "DELETE FROM holdfast.feature_lock WHERE feature_id = '2'"),
    ];
    for (family, delete_lock) in cases {
        let locks = AcknowledgedLocks { family, ids: vec![1, 2, 3] };
        for &id in &locks.ids {
            Reply::receive(family.build_acquire_request(&client, id)).await.expect_ok();
        }
        database.execute(delete_lock).await;
        assert_eq!(locks.find_lost_ids(&client).await, [2], "{family:?}");
    }
}
