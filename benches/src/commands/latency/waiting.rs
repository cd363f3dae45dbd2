//! Waiters for feature locks: how soon they are granted, and what they cost other clients.

use std::time::Duration;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use futures_util::future::try_join_all;
use tokio::try_join;

use crate::ids;
use crate::load::sample_medians;
use crate::report::{
    self, format_count, format_millis, format_number, format_percent, get_label, print_row,
};
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::job::{AcquireOptions, Job, LockEntry, expect_granted};
use crate::workload::Workload;

const WAITER_COUNT: usize = 1000;

pub async fn measure_grant_delays(service: &Holdfast, rounds: u32) -> Result<()> {
    let other_instance = service.start_second_instance(|_| ()).await?;
    let take_sample = async || {
        Ok([
            time_grant_after_release(service.create_job(), service.create_job()).await?,
            time_grant_after_release(other_instance.create_job(), service.create_job()).await?,
            time_grant_after_expiry(service.create_job(), service.create_job()).await?,
        ])
    };
    let [same_instance, across_instances, after_expiry] =
        sample_medians(rounds, take_sample).await?;
    report::print_table_header("Time until a waiter has its lock", "Measured from | Median");
    print_row!("sending the release to the waiter's instance", format_millis(same_instance));
    print_row!("sending the release to another instance", format_millis(across_instances));
    print_row!("the expiry of the holder's lease", format_millis(after_expiry));
    Ok(())
}

/// Waits for the locks, and returns the time at which the grant arrived.
async fn wait_for_grant(waiter: &mut Job, entries: &[LockEntry]) -> Result<DateTime<Utc>> {
    waiter.wait_for_locks(entries).await.map(|()| Utc::now())
}

async fn time_grant_after_release(mut holder: Job, mut waiter: Job) -> Result<f64> {
    let id = ids::allocate_id();
    let entries = [LockEntry::exclusive(id)];
    holder.acquire_locks(&entries).await?;
    let release = async {
        holder.wait_for_waiter_count(&[id], 1).await?;
        // The random delay keeps the release from synchronizing with a timer in the service.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(50..300))).await;
        let sent_at = Utc::now();
        holder.release_locks(&entries).await.map(|()| sent_at)
    };
    let (granted_at, release_sent_at) = try_join!(wait_for_grant(&mut waiter, &entries), release)?;
    compute_grant_delay(release_sent_at, granted_at)
}

/// Compares `expiresAt` with the driver's clock, which is valid because the database is local.
async fn time_grant_after_expiry(mut holder: Job, mut waiter: Job) -> Result<f64> {
    let entries = [LockEntry::exclusive(ids::allocate_id())];
    let options = AcquireOptions { wait_seconds: None, ttl_seconds: Some(1) };
    let response = holder.send_acquire(&entries, options).await?;
    let expires_at = expect_granted(&response, &entries)?[0].expires_at.parse()?;
    compute_grant_delay(expires_at, wait_for_grant(&mut waiter, &entries).await?)
}

fn compute_grant_delay(freed_at: DateTime<Utc>, granted_at: DateTime<Utc>) -> Result<f64> {
    ensure!(
        granted_at >= freed_at,
        "a waiter was granted a lock at {granted_at}, but it was held until {freed_at}"
    );
    Ok((granted_at - freed_at).as_seconds_f64())
}

pub async fn measure_waiter_cost(service: &Holdfast, duration: Duration) -> Result<()> {
    report::print_table_header(
        &format!(
            "Other clients' operations per second, with {} waiters",
            format_count(WAITER_COUNT)
        ),
        "Workload | Features with waiters | Without waiters | With waiters | Relative rate",
    );
    for workload in [Workload::Cycle, Workload::FeatureCycle] {
        let measure_rate = async || Ok(workload.measure_rate(service, duration).await?.rate);
        for feature_count in [1, WAITER_COUNT] {
            let baseline_rate = measure_rate().await?;
            let rate = measure_with_waiters(service, feature_count, measure_rate()).await?;
            print_row!(
                get_label(&workload),
                format_count(feature_count),
                format_number(baseline_rate),
                format_number(rate),
                format_percent(rate / baseline_rate),
            );
        }
    }
    Ok(())
}

/// Runs `measurement` while `WAITER_COUNT` waiters are queued on `feature_count` features.
async fn measure_with_waiters(
    service: &Holdfast,
    feature_count: usize,
    measurement: impl Future<Output = Result<f64>>,
) -> Result<f64> {
    let (mut holder, ids) = (service.create_job(), ids::allocate_ids(feature_count));
    let entries = LockEntry::build_list(&ids, LockEntry::exclusive);
    holder.acquire_locks(&entries).await?;
    // The waiters request shared locks, so that one release grants all of them.
    let waiters = ids.iter().cycle().take(WAITER_COUNT).map(async |&id| {
        let (mut waiter, entries) = (service.create_job(), [LockEntry::shared(id)]);
        waiter.wait_for_locks(&entries).await?;
        waiter.release_locks(&entries).await
    });
    let measure_and_release = async {
        holder.wait_for_waiter_count(&ids, WAITER_COUNT).await?;
        let rate = measurement.await?;
        holder.release_locks(&entries).await.map(|()| rate)
    };
    let (_, rate) = try_join!(try_join_all(waiters), measure_and_release)?;
    Ok(rate)
}
