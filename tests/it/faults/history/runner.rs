//! Runs all workloads through a sequence of rounds with one fault each, and verifies their histories.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fastrand::Rng;
use tokio::{join, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    acknowledged_locks::{AcknowledgedLocks, LockFamily, run_acquire_worker},
    clients::ClientPool,
    curation_model::CurationModel,
    feature_model::FeaturePairModel,
    guarded_writes::GuardWorkload,
    linearizability::Recording,
    refreshes::{REFRESHED_TTL_SECONDS, run_refresh_worker},
    short_leases::run_short_lease_worker,
    tenures::{Tenure, check_tenures},
};
use crate::{
    faults::{
        fixture::{
            FaultFixture,
            time_limits::{MAX_RECOVERY_TIME, MAX_RESPONSE_TIME, assert_time_limit_in_long_run},
        },
        load_isolation::heartbeats::{RefreshRoute, acquire_leases},
    },
    support::wait_until,
};

const SHORT_LEASE_WORKER_COUNT: usize = 6;

/// Requires a multi-threaded runtime, because some faults and checks block the calling thread.
pub struct HistoryTest {
    short_lease_workers: JoinSet<Vec<Tenure>>,
    guard_workload: GuardWorkload,
    refresh_workers: JoinSet<u64>,
    acquire_workers: JoinSet<AcknowledgedLocks>,
    stop: CancellationToken,
    clients: Arc<ClientPool>,
    fixture: FaultFixture,
    rng: Rng,
    linearized_request_count: u64,
    /// The recovery time after each fault, by the name of the fault's kind.
    recovery_times: BTreeMap<&'static str, Vec<Duration>>,
}

impl HistoryTest {
    /// Starts the workloads that run through all rounds.
    pub async fn start(fixture: FaultFixture, seed: u64) -> Self {
        let (clients, stop) = (Arc::new(ClientPool::new(&fixture)), CancellationToken::new());
        let mut rng = Rng::with_seed(seed);
        let guard_workload = GuardWorkload::start(&fixture, &clients, &mut rng).await;
        let short_lease_workers = (0..SHORT_LEASE_WORKER_COUNT)
            .map(|worker| run_short_lease_worker(clients.clone(), worker, rng.fork(), stop.clone()))
            .collect();
        acquire_leases(&clients.get_client(0), REFRESHED_TTL_SECONDS).await;
        let refresh_workers = JoinSet::from_iter(
            RefreshRoute::ALL.map(|route| run_refresh_worker(clients.clone(), route, stop.clone())),
        );
        let acquire_workers = [LockFamily::Curation, LockFamily::Feature]
            .into_iter()
            .flat_map(|family| [(0, family), (1, family)])
            .map(|(worker, family)| {
                run_acquire_worker(clients.clone(), worker, family, stop.clone())
            })
            .collect();
        Self {
            short_lease_workers,
            guard_workload,
            refresh_workers,
            acquire_workers,
            stop,
            clients,
            fixture,
            rng,
            linearized_request_count: 0,
            recovery_times: BTreeMap::new(),
        }
    }

    /// Records at least `request_count` completed requests, half before `inject_fault` and half after
    /// the recovery, and asserts that they and the requests in between are linearizable.
    pub async fn run_round(
        &mut self,
        fault_name: &'static str,
        request_count: u64,
        inject_fault: impl AsyncFnOnce(&mut FaultFixture, &ClientPool),
    ) {
        let round = self.count_faults() as u64;
        let curation = Recording::<CurationModel>::start(&self.clients, round, &mut self.rng);
        let features = Recording::<FeaturePairModel>::start(&self.clients, round, &mut self.rng);
        self.wait_for_recorded_requests(request_count.div_ceil(2)).await;
        inject_fault(&mut self.fixture, &self.clients).await;
        let recovery_time = self.fixture.wait_for_recovery().await;
        self.recovery_times.entry(fault_name).or_default().push(recovery_time);
        self.wait_for_recorded_requests(request_count.div_ceil(2)).await;
        let (curation_histories, feature_histories) =
            join!(curation.collect_histories(), features.collect_histories());
        self.linearized_request_count +=
            curation_histories.assert_linearizable() + feature_histories.assert_linearizable();
    }

    fn count_faults(&self) -> usize {
        self.recovery_times.values().map(Vec::len).sum()
    }

    async fn wait_for_recorded_requests(&self, additional_count: u64) {
        let get_recorded_count = || self.clients.stats.lock().recorded_count;
        let target_count = get_recorded_count() + additional_count;
        let description = format!("{additional_count} more requests have completed");
        wait_until(&description, async || get_recorded_count() >= target_count).await;
    }

    /// Stops the workloads, prints a summary, and asserts every invariant that spans rounds.
    pub async fn stop_and_verify(self) {
        let fault_count = self.count_faults();
        self.stop.cancel();
        let guard_history = self.guard_workload.collect_history().await;
        let mut tenures = self.short_lease_workers.join_all().await.concat();
        assert!(!tenures.is_empty(), "no short lease was granted");
        tenures.extend_from_slice(&guard_history.tenures);
        let refresh_counts = self.refresh_workers.join_all().await;
        let (mut acknowledged_count, mut lost_ids) = (0, Vec::new());
        for locks in self.acquire_workers.join_all().await {
            assert!(!locks.ids.is_empty(), "a worker had no acquire acknowledged");
            acknowledged_count += locks.ids.len();
            lost_ids.extend(locks.find_lost_ids(&self.clients.get_client(0)).await);
        }

        let stats = *self.clients.stats.lock();
        println!("completed requests: {}", stats.completed_count);
        println!("unknown outcomes: {}", stats.unknown_count);
        println!("requests in linearizability histories: {}", self.linearized_request_count);
        println!("tenures of short leases: {}", tenures.len());
        println!("guarded writes:");
        for (event, count) in guard_history.count_events() {
            println!("  {event}: {count}");
        }
        println!("refreshes, with no lease lost: {}", refresh_counts.iter().sum::<u64>());
        println!("acknowledged locks lost: {} of {acknowledged_count}", lost_ids.len());
        println!("faults: {fault_count}");
        for (fault_name, times) in &self.recovery_times {
            let slowest = times.iter().max().unwrap();
            println!("  {fault_name}: {}, slowest recovery {slowest:.2?}", times.len());
        }

        assert!(lost_ids.is_empty(), "acknowledged locks were lost: {lost_ids:?}");
        assert!(stats.unknown_count > 0, "no fault interrupted a request");
        assert!(
            !refresh_counts.contains(&0),
            "a refresh route never succeeded: {refresh_counts:?}"
        );
        for result in [check_tenures(tenures), guard_history.check_invariants()] {
            result.unwrap_or_else(|violation| panic!("{violation}"));
        }
        let max_recovery_time = *self.recovery_times.values().flatten().max().unwrap();
        assert_time_limit_in_long_run(
            "slowest response",
            stats.max_response_time,
            MAX_RESPONSE_TIME,
        );
        assert_time_limit_in_long_run("slowest recovery", max_recovery_time, MAX_RECOVERY_TIME);
    }
}
