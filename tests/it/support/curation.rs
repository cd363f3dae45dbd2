//! Requests to the curation lock routes, and the bodies that tests expect from them.

use serde_json::{Value, json};

use super::{Client, Reply};

pub const CURATION_LOCKS: &str = "/v1/datasets/curation/locks";
pub const BULK_FORCE_RELEASE: &str = "/v1/admin/datasets/curation/locks/release";

/// Values for `seenAt` that are before and after every acquire.
pub const DISTANT_PAST: &str = "2000-01-01T00:00:00Z";
pub const DISTANT_FUTURE: &str = "2200-01-01T00:00:00Z";

pub fn build_lock_path(dataset_id: impl std::fmt::Display) -> String {
    format!("/v1/datasets/{dataset_id}/curation/lock")
}

pub fn build_bulk_path(path_suffix: &str) -> String {
    format!("{CURATION_LOCKS}{path_suffix}")
}

/// Curation lock requests. `query` is a query string without its `?`.
pub trait Curation {
    async fn acquire(&self, id: i64, query: &str) -> Reply;
    async fn refresh(&self, id: i64, query: &str) -> Reply;
    async fn release(&self, id: i64, query: &str) -> bool;
    async fn get_lock(&self, id: i64) -> Value;
    /// Posts `ids` to a bulk route. `path_suffix` follows [`CURATION_LOCKS`], and may have a query.
    async fn post_bulk(&self, path_suffix: &str, ids: impl IntoIterator<Item = i64>) -> Reply;
}

impl Curation for Client {
    async fn acquire(&self, id: i64, query: &str) -> Reply {
        self.post_empty(&format!("{}?{query}", build_lock_path(id))).await
    }

    async fn refresh(&self, id: i64, query: &str) -> Reply {
        self.post_empty(&format!("{}/refresh?{query}", build_lock_path(id))).await
    }

    async fn release(&self, id: i64, query: &str) -> bool {
        let reply = self.delete(&format!("{}?{query}", build_lock_path(id))).await.expect_ok();
        reply["released"].as_bool().unwrap()
    }

    async fn get_lock(&self, id: i64) -> Value {
        self.get(&build_lock_path(id)).await.expect_ok()
    }

    async fn post_bulk(&self, path_suffix: &str, ids: impl IntoIterator<Item = i64>) -> Reply {
        self.post(
            &format!("{CURATION_LOCKS}{path_suffix}"),
            json!({"datasetIds": Vec::from_iter(ids)}),
        )
        .await
    }
}

/// Builds the lock object that the API returns for a dataset that nobody holds.
pub fn build_unlocked_dataset(id: i64) -> Value {
    json!({
        "datasetId": id, "locked": false, "lockedBy": null, "lockedAt": null, "lastActiveAt": null,
        "expiresAt": null, "stolenFrom": null, "stolenAt": null, "runId": null, "agentName": null,
        "inPerson": false, "personHold": null, "runHold": null,
    })
}

/// Asserts a 409 with `reason`, and returns the lock whose fields are in the body beside `error`.
#[track_caller]
pub fn expect_refusal_with_lock(reply: Reply, reason: &str) -> Value {
    let mut body = reply.expect_error(409, reason);
    body.as_object_mut().unwrap().remove("error");
    body
}
