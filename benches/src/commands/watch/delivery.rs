//! The time to deliver one change to every watcher.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::try_join;

use super::IDS_PER_WATCHER;
use super::watcher::Watcher;
use crate::load::{Latencies, run_with_timeout};
use crate::report::{self, format_count, format_megabytes, format_millis, print_row};
use crate::systems::holdfast::Holdfast;
use crate::{ids, usage};

pub async fn measure_delivery(watcher_count: usize, change_count: u32) -> Result<()> {
    report::print_table_header(
        &format!(
            "{} watchers of {} ids each: time from sending a write until they receive the change",
            format_count(watcher_count),
            format_count(IDS_PER_WATCHER)
        ),
        "Watched ids | Peak RSS | Median | Maximum \
         | Median, other instance | Maximum, other instance",
    );
    for (label, list_count, held_count) in [
        ("identical, all held", 1, IDS_PER_WATCHER - 1),
        ("distinct, a tenth held", watcher_count, IDS_PER_WATCHER / 10),
    ] {
        measure_id_lists(label, watcher_count, list_count, held_count, change_count).await?;
    }
    Ok(())
}

/// Distributes `list_count` lists of ids among the watchers. Each list has `held_count` locked ids,
/// and the one id that changes.
async fn measure_id_lists(
    label: &str,
    watcher_count: usize,
    list_count: usize,
    held_count: usize,
    change_count: u32,
) -> Result<()> {
    let service = Holdfast::start().await?;
    let other_instance = service.start_second_instance(|_| ()).await?;
    let changing_id = ids::allocate_id();
    let id_lists: Vec<_> = (0..list_count)
        .map(|_| [ids::allocate_ids(IDS_PER_WATCHER - 1), vec![changing_id]].concat())
        .collect();
    let mut holder = service.create_curator();
    for ids in &id_lists {
        holder.acquire_locks(&ids[..held_count]).await?;
    }
    let mut watchers = Vec::new();
    for ids in id_lists.iter().cycle().take(watcher_count) {
        watchers.push(Watcher::open(&service, Some(ids), held_count).await?);
    }

    let mut cells = Vec::new();
    for instance in [&service, &other_instance] {
        let delays = time_changes(instance, changing_id, change_count, &mut watchers).await?;
        cells.extend([0.5, 1.0].map(|quantile| format_millis(delays.get_quantile(quantile))));
    }
    print_row!(label, format_megabytes(usage::take_peak_rss(service.pid())?), cells.join(" | "));
    Ok(())
}

/// Alternately acquires and releases `id` through `instance`, and records when each watcher
/// receives each change.
async fn time_changes(
    instance: &Holdfast,
    id: u64,
    change_count: u32,
    watchers: &mut [Watcher],
) -> Result<Latencies> {
    let (mut writer, mut delays) = (instance.create_curator(), Latencies::default());
    for is_locked in (0..change_count.div_ceil(2)).flat_map(|_| [true, false]) {
        // The random delay keeps the write from synchronizing with a timer in the service.
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..200))).await;
        let sent_at = Instant::now();
        let write = async {
            if is_locked {
                writer.acquire_locks(&[id]).await
            } else {
                writer.release_locks(&[id]).await
            }
        };
        let deliveries = try_join_all(watchers.iter_mut().map(async |watcher| {
            watcher.expect_change(id, is_locked).await.map(|()| sent_at.elapsed())
        }));
        let ((), delivery_delays) =
            run_with_timeout(async { try_join!(write, deliveries) }).await?;
        delivery_delays.into_iter().for_each(|delay| delays.record_latency(delay));
    }
    Ok(delays)
}
