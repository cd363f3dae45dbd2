//! Workers that contend for one-second leases on a few datasets and features, and let some expire.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    clients::{ClientPool, back_off},
    tenures::{LeaseMode, Resource, Tenure},
};
use crate::support::*;

/// Acquires random leases until `stop` is cancelled, and returns the tenures of those it got.
pub async fn run_short_lease_worker(
    clients: Arc<ClientPool>,
    worker: usize,
    mut rng: Rng,
    stop: CancellationToken,
) -> Vec<Tenure> {
    let mut tenures = Vec::new();
    while !stop.is_cancelled() {
        let id = rng.u8(1..=3);
        let (resource, mode) = match rng.u8(..6) {
            0..3 => (Resource::Dataset(id), LeaseMode::Exclusive),
            3..5 => (Resource::Feature(id), LeaseMode::Exclusive),
            _ => (Resource::Feature(id), LeaseMode::WritePermit),
        };
        let lease = ShortLease::new(&clients, worker, resource, mode, &mut rng);
        match hold_lease(&lease, &mut rng).await {
            Some(tenure) => tenures.push(tenure),
            None => back_off().await,
        }
    }
    tenures
}

/// Acquires `lease`, and usually releases it after a short pause. Returns `None` if it is not granted.
async fn hold_lease(lease: &ShortLease<'_>, rng: &mut Rng) -> Option<Tenure> {
    let mut tenure = lease.acquire(rng.u8(..4) == 0).await?;
    match rng.u8(..30) {
        // The holder abandons the lease, which then expires.
        0 => {}
        // A refresh that races with the expiry must not revive a lock that has a new holder.
        1 => {
            sleep(Duration::from_millis(rng.u64(950..1050))).await;
            if let Some(refreshed) = lease.refresh().await {
                tenure.end = refreshed.end;
            }
        }
        _ => {
            sleep(Duration::from_millis(rng.u64(1..20))).await;
            lease.release(&mut tenure).await;
        }
    }
    Some(tenure)
}

/// Sends the requests for one lease with a TTL of 1 s. Each value has a unique holder name.
pub struct ShortLease<'a> {
    clients: &'a ClientPool,
    worker: usize,
    resource: Resource,
    mode: LeaseMode,
    holder_name: String,
}

impl<'a> ShortLease<'a> {
    pub fn new(
        clients: &'a ClientPool,
        worker: usize,
        resource: Resource,
        mode: LeaseMode,
        rng: &mut Rng,
    ) -> Self {
        Self { clients, worker, resource, mode, holder_name: rng.u64(..).to_string() }
    }

    /// Returns a tenure that ends at the lease's expiry, or `None` unless the lease is known to be
    /// granted. With `should_wait`, a request for a feature waits in its queue for up to 1 s.
    pub async fn acquire(&self, should_wait: bool) -> Option<Tenure> {
        self.send_lease_request("", should_wait).await
    }

    async fn refresh(&self) -> Option<Tenure> {
        self.send_lease_request("/refresh", false).await
    }

    /// Ends `tenure` and sends a release. Returns whether the service acknowledged it.
    pub async fn release(&self, tenure: &mut Tenure) -> bool {
        tenure.end = tenure.end.min(get_current_time());
        let client = self.clients.get_client(self.worker);
        let request = match self.resource {
            Resource::Dataset(id) => client
                .request(Method::DELETE, &build_lock_path(id))
                .query(&[("onBehalfOf", &self.holder_name)]),
            Resource::Feature(id) => client
                .request(Method::POST, &format!("{FEATURE_LOCKS}/release"))
                .json(&self.build_feature_body(id)),
        };
        self.clients.send_request(request).await.is_some()
    }

    async fn send_lease_request(&self, path_suffix: &str, should_wait: bool) -> Option<Tenure> {
        let client = self.clients.get_client(self.worker);
        let request = match self.resource {
            Resource::Dataset(id) => client
                .request(Method::POST, &(build_lock_path(id) + path_suffix))
                .query(&[("ttlSeconds", "1"), ("onBehalfOf", &self.holder_name)]),
            Resource::Feature(id) => {
                let body = with_field(self.build_feature_body(id), "ttlSeconds", 1);
                let body = if should_wait { with_field(body, "waitSeconds", 1) } else { body };
                client.request(Method::POST, &format!("{FEATURE_LOCKS}{path_suffix}")).json(&body)
            }
        };
        let reply = self.clients.send_request(request).await.filter(|reply| reply.status == 200)?;
        let lock = reply.body.pointer("/data/0").unwrap_or(&reply.body);
        Some(Tenure {
            resource: self.resource,
            mode: self.mode,
            start: get_current_time(),
            end: parse_time(&lock["expiresAt"]),
            fencing_token: lock["fencingToken"].as_u64(),
        })
    }

    fn build_feature_body(&self, feature_id: u8) -> Value {
        let feature_id = feature_id.to_string();
        let entry = match self.mode {
            LeaseMode::Exclusive => typed_lock(&feature_id, "featureData", "exclusive"),
            LeaseMode::Shared => typed_lock(&feature_id, "featureData", "shared"),
            LeaseMode::WritePermit => permit(&feature_id, "modifyBaseData"),
        };
        json!({"process": self.holder_name, "locks": [entry]})
    }
}
