//! The HTTP clients that all workloads share, and statistics about their requests.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::RequestBuilder;
use tokio::{sync::Notify, time::sleep};

use crate::{faults::fixture::FaultFixture, support::*};

/// One client for each instance.
pub struct ClientPool {
    clients: Mutex<[Client; 2]>,
    cancellation: Notify,
    pub stats: Mutex<RequestStats>,
}

#[derive(Default, Clone, Copy)]
pub struct RequestStats {
    /// Requests that got a 200 or a 409.
    pub completed_count: u64,
    /// Completed requests that are part of a linearizability history.
    pub recorded_count: u64,
    /// Requests that got a 503 or no response.
    pub unknown_count: u64,
    pub max_response_time: Duration,
}

impl ClientPool {
    pub fn new(fixture: &FaultFixture) -> Self {
        let clients = Mutex::new(fixture.instances.each_ref().map(Instance::admin));
        Self { clients, cancellation: Notify::new(), stats: Mutex::default() }
    }

    /// Workers with an even index use the first instance, and the others use the second.
    pub fn get_client(&self, worker: usize) -> Client {
        self.clients.lock()[worker % 2].clone()
    }

    /// Moves the workers of the instance `instance_index` to `client`, as a load balancer would.
    pub fn replace_client(&self, instance_index: usize, client: Client) {
        self.clients.lock()[instance_index] = client;
    }

    /// Drops every request that is in flight, which closes its connection.
    pub fn cancel_requests(&self) {
        self.cancellation.notify_waiters();
    }

    /// Returns a reply with status 200 or 409, or `None` if the outcome is unknown: after a 503 or
    /// a lost response, the request may or may not have taken effect.
    pub async fn send_request(&self, request: RequestBuilder) -> Option<Reply> {
        let started_at = Instant::now();
        let reply = tokio::select! {
            reply = Reply::try_receive(request.timeout(TEST_TIMEOUT)) => reply.ok(),
            () = self.cancellation.notified() => None,
        };
        let reply = reply.filter(|reply| reply.status != 503);
        let mut stats = self.stats.lock();
        stats.max_response_time = stats.max_response_time.max(started_at.elapsed());
        match &reply {
            Some(reply) if matches!(reply.status, 200 | 409) => stats.completed_count += 1,
            Some(reply) => panic!("unexpected status {}: {}", reply.status, reply.text),
            None => stats.unknown_count += 1,
        }
        reply
    }
}

/// Pauses between attempts, so that a worker does not busy-loop during an outage.
pub async fn back_off() {
    sleep(Duration::from_millis(25)).await;
}
