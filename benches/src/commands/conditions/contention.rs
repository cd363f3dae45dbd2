//! Two sources of contention: many clients on one dataset, and an open snapshot, which prevents
//! PostgreSQL from pruning the old versions of frequently updated rows.

use std::time::Duration;

use anyhow::Result;
use tokio_postgres::IsolationLevel;

use super::Options;
use crate::ids;
use crate::load::measure_closed_loop;
use crate::report::{
    self, format_count, format_number, format_percent, format_ratio, get_label, print_row,
};
use crate::systems::System;
use crate::systems::holdfast::{Holdfast, curator::Curator};
use crate::workload::{WorkerPool, Workload};

pub async fn measure_hot_key(service: &Holdfast, duration: Duration) -> Result<()> {
    // One cycle is two requests.
    let uncontended_rate = 2.0 * Workload::Cycle.measure_rate(service, duration).await?.rate;
    let client_count = Workload::Cycle.get_client_count();
    let mut curators: Vec<_> = (0..client_count).map(|_| service.create_curator()).collect();
    let (mut holder, id, pids) = (service.create_curator(), ids::allocate_id(), service.get_pids());

    let steal_lock = async |curator: &mut Curator| curator.steal_lock(id).await;
    let steals = measure_closed_loop(&pids, &mut curators, duration, steal_lock).await?;
    holder.steal_lock(id).await?;
    let expect_conflict =
        async |curator: &mut Curator| curator.expect_conflict(id, &holder.name).await;
    let refusals = measure_closed_loop(&pids, &mut curators, duration, expect_conflict).await?;

    report::print_table_header(
        &format!("Requests per second, from {client_count} clients"),
        "Requests | Rate | Relative to uncontended",
    );
    for (label, rate) in [
        ("acquires and releases, each of its own dataset", uncontended_rate),
        ("steals of one dataset", steals.rate),
        ("refused acquires of one dataset", refusals.rate),
    ] {
        print_row!(label, format_number(rate), format_percent(rate / uncontended_rate));
    }
    Ok(())
}

pub async fn measure_open_snapshot(service: &Holdfast, options: &Options) -> Result<()> {
    report::print_table_header(
        &format!(
            "Operations per second, after {:?} of load with an open snapshot",
            options.snapshot_seconds
        ),
        "Workload | Ids | Before | After | Slowdown",
    );
    let mut database = service.connect_database().await?;
    for workload in [Workload::Refresh, Workload::Cycle] {
        let mut workers =
            WorkerPool::with_batch_count(service, workload, options.snapshot_ids).await?;
        let rate_before = workers.measure_rate(options.seconds).await?.rate;

        // A REPEATABLE READ transaction keeps the snapshot of its first query until it ends.
        let builder = database.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let transaction = builder.start().await?;
        transaction.batch_execute("SELECT 1").await?;
        workers.run_load(options.snapshot_seconds).await?;
        let rate_after = workers.measure_rate(options.seconds).await?.rate;
        transaction.commit().await?;
        service.run_sql("VACUUM holdfast.curation_lock").await?;

        print_row!(
            get_label(&workload),
            format_count(workers.iter_ids().count()),
            format_number(rate_before),
            format_number(rate_after),
            format_ratio(rate_before / rate_after),
        );
        workers.release_held_locks().await?;
    }
    Ok(())
}
