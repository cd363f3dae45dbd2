//! Chooses faults from a seed, and injects them.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use nix::sys::signal::Signal;
use strum::{EnumCount, IntoStaticStr, VariantArray};
use tokio::time::{sleep, timeout};

use super::clients::ClientPool;
use crate::{faults::fixture::FaultFixture, support::*};

pub const FAULT_KIND_COUNT: usize = FaultKind::COUNT;

#[derive(Clone, Copy, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
enum FaultKind {
    InstanceKilled,
    InstanceTerminated,
    InstanceFrozen,
    DatabaseCrashed,
    DatabaseReadOnly,
    ConnectionsClosed,
    PacketsDropped,
    RequestsCancelled,
    DatabaseLatency,
    HeavyLoad,
}

pub struct FaultGenerator {
    rng: Rng,
    /// Kinds are drawn without replacement, so that even a short run injects every kind.
    remaining_kinds: Vec<FaultKind>,
}

pub struct Fault {
    kind: FaultKind,
    /// The instance that is affected, for the kinds that affect only one.
    instance_index: usize,
    duration: Duration,
}

impl FaultGenerator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), remaining_kinds: Vec::new() }
    }

    pub fn choose_fault(&mut self) -> Fault {
        if self.remaining_kinds.is_empty() {
            self.remaining_kinds = FaultKind::VARIANTS.to_vec();
            self.rng.shuffle(&mut self.remaining_kinds);
        }
        // One fault in eight outlasts both a 1 s lease and the service's 1.2 s statement timeout.
        let millis_range = if self.rng.u8(..8) == 0 { 1500..2500 } else { 20..400 };
        let duration = Duration::from_millis(self.rng.u64(millis_range));
        let kind = self.remaining_kinds.pop().unwrap();
        Fault { kind, instance_index: self.rng.usize(..2), duration }
    }
}

impl Fault {
    pub fn name(&self) -> &'static str {
        self.kind.into()
    }

    /// Starts the fault, and returns once it has ended.
    pub async fn inject(&self, fixture: &mut FaultFixture, clients: &ClientPool) {
        match self.kind {
            FaultKind::InstanceKilled => {
                self.restart_instance(fixture, clients, Signal::SIGKILL).await;
            }
            FaultKind::InstanceTerminated => {
                self.restart_instance(fixture, clients, Signal::SIGTERM).await;
            }
            FaultKind::InstanceFrozen => {
                fixture.instances[self.instance_index].send_signal(Signal::SIGSTOP);
                sleep(self.duration).await;
                fixture.instances[self.instance_index].send_signal(Signal::SIGCONT);
            }
            FaultKind::DatabaseCrashed => {
                fixture.database.crash();
                sleep(self.duration).await;
                fixture.database.restart();
            }
            FaultKind::DatabaseReadOnly => {
                fixture.database.set_parameter("default_transaction_read_only", "on").await;
                sleep(self.duration).await;
                fixture.database.set_parameter("default_transaction_read_only", "off").await;
            }
            FaultKind::ConnectionsClosed => {
                fixture.proxy.close_connections();
                sleep(self.duration).await;
                fixture.restore_network();
            }
            FaultKind::PacketsDropped => {
                fixture.proxy.drop_all_packets();
                sleep(self.duration).await;
                fixture.restore_network();
            }
            FaultKind::RequestsCancelled => clients.cancel_requests(),
            FaultKind::DatabaseLatency => {
                fixture.proxy.set_round_trip(30);
                sleep(4 * self.duration).await;
                fixture.proxy.set_round_trip(0);
            }
            FaultKind::HeavyLoad => self.generate_load(fixture).await,
        }
    }

    /// Uses another token to send large requests of both families, and retry loops on one feature.
    async fn generate_load(&self, fixture: &FaultFixture) {
        let client = fixture.instances[self.instance_index].create_client("load", "admin").await;
        let workers = (0..300).map(async |worker| {
            let job = Job::new(&client, &format!("{worker}"));
            loop {
                match worker {
                    0 => {
                        client
                            .post_bulk("?steal=true&ttlSeconds=1", 1 << 40..(1 << 40) + 5000)
                            .await
                    }
                    1 | 2 => job.acquire(&build_numbered_entries("load-", 2000, exclusive)).await,
                    _ => job.acquire(&[exclusive("load")]).await,
                };
            }
        });
        let _: Result<Vec<()>, _> = timeout(4 * self.duration, join_all(workers)).await;
    }

    /// Stops the instance with `signal` and starts a new one. Its workers use the other meanwhile.
    async fn restart_instance(
        &self,
        fixture: &mut FaultFixture,
        clients: &ClientPool,
        signal: Signal,
    ) {
        let index = self.instance_index;
        clients.replace_client(index, fixture.instances[1 - index].admin());
        fixture.instances[index].stop(signal).await;
        fixture.replace_instance(index).await;
        clients.replace_client(index, fixture.instances[index].admin());
    }
}
