//! Concurrent workloads use two instances while faults are injected. Each workload records a
//! history of its requests and their results, which is then checked against an invariant.

mod acknowledged_locks;
mod clients;
mod curation_model;
mod fault_injection;
mod feature_model;
mod guarded_writes;
mod linearizability;
mod refreshes;
mod runner;
mod short_leases;
mod tenures;

use self::fault_injection::{FAULT_KIND_COUNT, FaultGenerator};
pub use self::runner::HistoryTest;
use super::fixture::{FaultFixture, read_env_integer};

/// `scripts/long-faults` runs this test with more faults and more operations.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn invariants_hold_under_injected_faults() {
    let seed = read_env_integer("FAULTS_SEED", 1);
    let fault_count = read_env_integer("FAULTS_COUNT", FAULT_KIND_COUNT as u64);
    let operations_per_round = read_env_integer("FAULTS_OPERATIONS", 4000).div_ceil(fault_count);
    println!("seed: {seed}");

    // With these defaults, a crash loses any write that the service does not commit synchronously.
    let fixture = FaultFixture::start("-c synchronous_commit=off -c wal_writer_delay=10s").await;
    let mut test = HistoryTest::start(fixture, seed).await;
    let mut generator = FaultGenerator::new(seed);
    for _ in 0..fault_count {
        let fault = generator.choose_fault();
        let inject_fault =
            async |fixture: &mut FaultFixture, clients: &_| fault.inject(fixture, clients).await;
        test.run_round(fault.name(), operations_per_round, inject_fault).await;
    }
    test.stop_and_verify().await;
}
