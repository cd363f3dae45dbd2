//! Requests to the feature lock routes, and the bodies that tests send and expect.

use std::fmt::Display;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Client, Expectations, Instance, Reply, as_array, wait_until};

pub const FEATURE_LOCKS: &str = "/v1/feature-locks";
pub const LOCK_TYPES: [&str; 4] =
    ["featureData", "observationModification", "observationDeletion", "observationCreation"];
pub const MODES: [&str; 2] = ["shared", "exclusive"];

/// Builds a request entry for shared locks of all four types.
pub fn shared(feature: &str) -> Value {
    json!({"featureId": feature, "mode": "shared"})
}

/// Builds a request entry for exclusive locks of all four types.
pub fn exclusive(feature: &str) -> Value {
    json!({"featureId": feature, "mode": "exclusive"})
}

/// Builds a request entry for one lock type.
pub fn typed_lock(feature: &str, lock_type: &str, mode: &str) -> Value {
    json!({"featureId": feature, "type": lock_type, "mode": mode})
}

/// Builds a request entry for a write permit.
pub fn permit(feature: &str, operation: &str) -> Value {
    json!({"featureId": feature, "mode": "write", "operation": operation})
}

/// Builds an entry for each of `count` features, whose ids are `prefix` and a number from 0.
pub fn build_numbered_entries(
    prefix: &str,
    count: usize,
    build_entry: fn(&str) -> Value,
) -> Vec<Value> {
    (0..count).map(|number| build_entry(&format!("{prefix}{number}"))).collect()
}

/// Sets `renewed` on granted `locks`. A refresh that does not move their expiry returns this.
pub fn mark_renewed(locks: &Value) -> Value {
    let mut locks = as_array(locks).to_vec();
    locks.iter_mut().for_each(|lock| lock["renewed"] = true.into());
    locks.into()
}

pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Builds a request body for `featureData` locks on `features`.
pub fn build_locks_body(
    process: &str,
    features: impl IntoIterator<Item = impl Display>,
    mode: &str,
) -> Value {
    let build_entry = |id: String| typed_lock(&id, "featureData", mode);
    let locks: Vec<_> = features.into_iter().map(|id| build_entry(id.to_string())).collect();
    json!({"process": process, "locks": locks})
}

pub fn build_lock_body(process: &str, feature: impl Display, mode: &str) -> Value {
    build_locks_body(process, [feature], mode)
}

pub fn with_field(mut body: Value, field: &str, value: u64) -> Value {
    body[field] = value.into();
    body
}

/// Builds a request body for an exclusive lock that waits for up to 300 s.
pub fn build_waiter_body(feature: impl Display) -> Value {
    with_field(build_lock_body("waiter", feature, "exclusive"), "waitSeconds", 300)
}

/// A process that takes feature locks.
#[derive(Clone)]
pub struct Job {
    pub client: Client,
    pub process: String,
    /// Fields that are added to the body of each acquire, refresh and release of named locks.
    extra_fields: Value,
}

impl Job {
    pub fn new(client: &Client, process: &str) -> Self {
        Self { client: client.clone(), process: process.into(), extra_fields: json!({}) }
    }

    /// Creates a job that uses the admin token of `instance`.
    pub fn new_as_admin(instance: &Instance, process: &str) -> Self {
        Self::new(&instance.admin(), process)
    }

    /// Returns a copy of the job whose request bodies also have `field`.
    pub fn with_body_field(&self, field: &str, value: impl Into<Value>) -> Self {
        let mut job = self.clone();
        job.extra_fields[field] = value.into();
        job
    }

    pub async fn acquire(&self, locks: &[Value]) -> Reply {
        self.post_locks("", locks).await
    }

    /// Acquires one entry, and returns its fencing token.
    pub async fn acquire_one(&self, lock: Value) -> i64 {
        self.acquire(&[lock]).await.expect_data()[0]["fencingToken"].as_i64().unwrap()
    }

    /// Asserts that an acquire is refused, and returns each conflict as `FEATURE: CAUSE`.
    pub async fn expect_conflicts(&self, locks: &[Value]) -> Vec<String> {
        let refusal = self.acquire(locks).await.expect_error(409, "FEATURE_LOCKED");
        let format_conflict =
            |conflict: &Value| format!("{}: {}", conflict["featureId"], conflict["cause"]);
        as_array(&refusal["conflicts"])
            .iter()
            .map(|conflict| format_conflict(conflict).replace('"', ""))
            .collect()
    }

    /// Starts an acquire that must wait, and returns once it is in the queue.
    pub async fn enqueue(&self, locks: &[Value]) -> JoinHandle<Reply> {
        let feature = locks[0]["featureId"].as_str().unwrap();
        let waiter_count = get_status(&self.client, feature).await["waiting"].as_i64().unwrap();
        let (job, locks) = (self.with_body_field("waitSeconds", 120), locks.to_vec());
        let waiter = tokio::spawn(async move { job.acquire(&locks).await });
        wait_for_waiter_count(&self.client, feature, waiter_count + 1).await;
        waiter
    }

    pub async fn refresh(&self, locks: &[Value]) -> Reply {
        self.post_locks("/refresh", locks).await
    }

    /// Releases `locks`, and returns the `released` count.
    pub async fn release(&self, locks: &[Value]) -> Value {
        self.post_locks("/release", locks).await.expect_ok()["released"].take()
    }

    pub async fn release_all(&self) -> Value {
        let body = json!({"process": self.process});
        self.client.post(&format!("{FEATURE_LOCKS}/release"), body).await.expect_ok()["released"]
            .take()
    }

    async fn post_locks(&self, path_suffix: &str, locks: &[Value]) -> Reply {
        let body = self
            .with_body_field("process", self.process.as_str())
            .with_body_field("locks", locks)
            .extra_fields;
        self.client.post(&format!("{FEATURE_LOCKS}{path_suffix}"), body).await
    }
}

/// Returns the status of `feature`, with `expiresAt` set to null.
pub async fn get_status(client: &Client, feature: &str) -> Value {
    strip_expiry(
        client.get(&format!("/v1/features/{}/locks", percent_encode(feature))).await.expect_ok(),
    )
}

/// Asserts that `status` has an `expiresAt` exactly if it is locked, and sets that field to null.
pub fn strip_expiry(mut status: Value) -> Value {
    let has_expiry = status["expiresAt"].take().is_string();
    assert_eq!(status["locked"], has_expiry);
    status
}

pub async fn wait_for_waiter_count(client: &Client, feature: &str, count: i64) {
    let description = format!("{feature} has {count} waiters");
    wait_until(&description, async || get_status(client, feature).await["waiting"] == count).await;
}

/// Builds the status of a feature with no waiters or permits. `counts` has the numbers of shared
/// and exclusive locks for each of [`LOCK_TYPES`].
pub fn build_status(feature: &str, counts: [[usize; 2]; 4]) -> Value {
    let by_mode =
        counts.map(|[shared, exclusive]| json!({"shared": shared, "exclusive": exclusive}));
    let locks = Value::from_iter(LOCK_TYPES.into_iter().zip(by_mode));
    json!({
        "featureId": feature, "locked": counts != [[0; 2]; 4], "expiresAt": null, "writing": false,
        "waiting": 0, "locks": locks,
    })
}

pub fn build_unlocked_status(feature: &str) -> Value {
    build_status(feature, [[0; 2]; 4])
}

/// Takes a shared lock on `feature`, and returns once an exclusive request waits behind it.
pub async fn start_waiter(
    instance: &Instance,
    feature: &str,
) -> JoinHandle<reqwest::Result<Reply>> {
    let client = instance.admin();
    client.post(FEATURE_LOCKS, build_lock_body("holder", feature, "shared")).await.expect_ok();
    let request =
        client.request(reqwest::Method::POST, FEATURE_LOCKS).json(&build_waiter_body(feature));
    let waiter = tokio::spawn(Reply::try_receive(request));
    wait_for_waiter_count(&client, feature, 1).await;
    waiter
}
