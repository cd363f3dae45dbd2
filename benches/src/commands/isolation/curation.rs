//! Heavy loads on curation locks.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::allow_shedding;
use super::heartbeats::{LeaseHolder, LoadResult};
use crate::background::BackgroundRows;
use crate::http::Connection;
use crate::ids;
use crate::load::{run_closed_loop, run_with_timeout};
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::curator::{CURATION_LOCKS_PATH, Curator, encode_bulk_body};

const SLOW_READ_BYTES_PER_SECOND: f64 = 35_000.0;
const SLOW_READ_CHUNK_BYTES: usize = 16 << 10;

fn create_load_curator(service: &Holdfast) -> Curator {
    Curator::new(service.connect_as_admin(), ids::allocate_name())
}

/// 60 clients query 4,000 locks and read the response slowly.
pub async fn run_slow_readers(
    service: &Holdfast,
    holder: &LeaseHolder<'_>,
    duration: Duration,
) -> Result<LoadResult> {
    // Long names make each response larger than the socket buffers.
    let long_name = "x".repeat(250);
    let (mut curator, dataset_ids) = (create_load_curator(service), ids::allocate_ids(4000));
    curator.holder_query += &format!("&runId={long_name}&agentName={long_name}");
    curator.acquire_locks(&dataset_ids).await?;

    let (body, request_count) = (encode_bulk_body(&dataset_ids), Cell::new(0));
    let mut readers: Vec<_> = (0..60).map(|_| service.connect_as_admin()).collect();
    let send_request = async |connection: &mut Connection| {
        request_count.update(|count| count + 1);
        allow_shedding(query_slowly(connection, &body).await)
    };
    let load = async {
        // One response takes over a minute to read, so the readers are cancelled after `duration`.
        let reading = run_closed_loop(&mut readers, duration, send_request);
        timeout(duration, reading).await.ok().transpose()?;
        Ok(request_count.get())
    };
    holder.time_heartbeats_during(load).await
}

async fn query_slowly(connection: &mut Connection, body: &[u8]) -> Result<()> {
    let target = format_args!("{CURATION_LOCKS_PATH}/query");
    let mut stream = connection.open_stream("POST", target, body).await?.expect_ok().await?;
    while let Some(chunk) = stream.read_limited_chunk(SLOW_READ_CHUNK_BYTES).await? {
        sleep(Duration::from_secs_f64(chunk.len() as f64 / SLOW_READ_BYTES_PER_SECOND)).await;
    }
    Ok(())
}

/// 300 runs of 10 datasets each refresh at the same instant, once per second.
pub async fn run_simultaneous_refreshes(
    service: &Holdfast,
    holder: &LeaseHolder<'_>,
    duration: Duration,
) -> Result<LoadResult> {
    let runs = (0..300).map(async |_| {
        let mut curator = create_load_curator(service).with_run();
        let mut dataset_ids = ids::allocate_ids(10);
        dataset_ids.sort_unstable();
        curator.acquire_locks(&dataset_ids).await.map(|()| (curator, dataset_ids))
    });
    let mut runs = try_join_all(runs).await?;
    let load = async {
        let (deadline, mut request_count) = (Instant::now() + duration, 0);
        let mut ticker = interval(Duration::from_secs(1));
        ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while ticker.tick().await.into_std() < deadline {
            let refreshes = runs.iter_mut().map(|(curator, ids)| curator.refresh_run(ids));
            request_count += run_with_timeout(try_join_all(refreshes)).await?.len();
        }
        Ok(request_count)
    };
    holder.time_heartbeats_during(load).await
}

/// 8 clients list the active locks with a filter that matches nothing, so each request scans all
/// `expired_count` expired rows.
pub async fn run_filtered_lists(
    service: &Holdfast,
    holder: &LeaseHolder<'_>,
    duration: Duration,
    expired_count: usize,
) -> Result<LoadResult> {
    BackgroundRows { live_count: 0, expired_count }.load_datasets(service).await?;
    let mut curators: Vec<_> = (0..8).map(|_| create_load_curator(service)).collect();
    let send_request = async |curator: &mut Curator| {
        allow_shedding(curator.list_active_locks("agentName=absent&limit=9", 0).await)
    };
    let load = async { Ok(run_closed_loop(&mut curators, duration, send_request).await?.count()) };
    holder.time_heartbeats_during(load).await
}
