//! Heavy loads on feature locks.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;

use super::allow_shedding;
use super::heartbeats::{LeaseHolder, LoadResult};
use crate::ids;
use crate::load::run_closed_loop;
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::job::{Job, LockEntry};

fn create_load_job(service: &Holdfast) -> Job {
    Job::new(service.connect_as_admin(), ids::allocate_name())
}

/// One job repeatedly requests 5,000 features, and is refused because an earlier waiter is queued
/// for all of them.
pub async fn run_large_requests(
    service: &Holdfast,
    holder: &LeaseHolder<'_>,
    duration: Duration,
) -> Result<LoadResult> {
    let [mut requester, mut blocker, mut waiter] =
        std::array::from_fn(|_| create_load_job(service));
    let feature_ids = ids::allocate_ids(5000);
    let entries = LockEntry::build_list(&feature_ids, LockEntry::exclusive);
    // The requester holds other locks, so the service must check whether they block the waiter.
    let other_entries = LockEntry::build_list(&ids::allocate_ids(100), LockEntry::exclusive);
    requester.acquire_locks(&other_entries).await?;
    blocker.acquire_locks(&entries).await?;

    let measurement = async {
        blocker.wait_for_waiter_count(&feature_ids[..1], 1).await?;
        // One lock keeps the waiter queued, and only the waiter blocks the other features.
        blocker.release_locks(&entries[1..]).await?;
        let send_request = async |job: &mut Job| job.expect_conflicts(&entries).await;
        let load =
            async { Ok(run_closed_loop(&mut [requester], duration, send_request).await?.count()) };
        holder.time_heartbeats_during(load).await
    };
    tokio::select! {
        result = measurement => result,
        result = waiter.wait_for_locks(&entries) => {
            result?;
            bail!("a waiter was granted feature {}, which is still locked", feature_ids[0])
        }
    }
}

/// 2,500 jobs retry an acquire without a delay. The feature is one of the lease holder's, so its
/// heartbeat also refreshes the most contended feature.
pub async fn run_retry_loops(
    service: &Holdfast,
    holder: &LeaseHolder<'_>,
    duration: Duration,
) -> Result<LoadResult> {
    let mut jobs: Vec<_> = (0..2500).map(|_| create_load_job(service)).collect();
    let entries = &holder.feature_entries[..1];
    let send_request = async |job: &mut Job| allow_shedding(job.expect_conflicts(entries).await);
    let load = async { Ok(run_closed_loop(&mut jobs, duration, send_request).await?.count()) };
    holder.time_heartbeats_during(load).await
}

/// 64 clients read a feature on which 5,000 processes hold shared locks. Half of them read its
/// status, and half its operations.
pub async fn run_many_holder_reads(
    service: &Holdfast,
    holder: &LeaseHolder<'_>,
    duration: Duration,
) -> Result<LoadResult> {
    let feature_id = ids::allocate_id();
    let entries = [LockEntry::shared(feature_id)];
    for _ in 0..50 {
        let acquires =
            (0..100).map(async |_| create_load_job(service).acquire_locks(&entries).await);
        try_join_all(acquires).await?;
    }
    let mut readers: Vec<_> =
        (0..64).map(|index| (create_load_job(service), index % 2 == 0)).collect();
    let send_request = async |(job, is_status_reader): &mut (Job, bool)| {
        if *is_status_reader {
            job.read_locked_feature(feature_id).await
        } else {
            job.read_operations(feature_id).await
        }
    };
    let load = async { Ok(run_closed_loop(&mut readers, duration, send_request).await?.count()) };
    holder.time_heartbeats_during(load).await
}
