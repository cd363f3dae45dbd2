//! Heartbeats succeed under heavy loads of curation lock requests.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::fixture::{LOAD_DURATION, LoadFixture, run_request_loops};
use crate::support::*;

const SLOW_READER_BYTES_PER_SECOND: f64 = 35_000.0;

/// Sends 60 concurrent requests for 4,000 datasets to the bulk route `action`, and reads the
/// responses slowly.
async fn read_large_responses_slowly(client: Client, action: &str) {
    // Long names make the responses larger than the socket buffers.
    let long_name = "x".repeat(250);
    let body = json!({"datasetIds": Vec::from_iter(0..4000)});
    let acquire_path = build_bulk_path(&format!("?runId={long_name}&agentName={long_name}"));
    client.post(&acquire_path, body.clone()).await.expect_ok();
    let read_slowly = async |_| {
        let request = client.request(Method::POST, &build_bulk_path(action)).json(&body);
        let mut response = request.send().await.unwrap();
        while let Some(chunk) = response.chunk().await.unwrap() {
            sleep(Duration::from_secs_f64(chunk.len() as f64 / SLOW_READER_BYTES_PER_SECOND)).await;
        }
    };
    // Reading one whole response would take over a minute, so the timeout ends the load.
    let _ = timeout(2 * LOAD_DURATION, run_request_loops(60, read_slowly)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_slow_reads_of_large_query_responses() {
    let load = async |client| read_large_responses_slowly(client, "/query").await;
    LoadFixture::start(0).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_slow_reads_of_large_refresh_responses() {
    let load = async |client| read_large_responses_slowly(client, "/refresh").await;
    LoadFixture::start(0).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_refresh_loops_on_one_dataset() {
    let load = async |client: Client| {
        client.acquire(1, "").await.expect_ok();
        run_request_loops(2500, async |_| drop(client.refresh(1, "").await)).await;
    };
    LoadFixture::start(5).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_simultaneous_refreshes_of_many_runs() {
    let load = async |client: Client| {
        let acquire_run = async |run: i64| {
            client.post_bulk(&format!("?runId={run}"), run * 10..run * 10 + 10).await.expect_ok()
        };
        let refresh_run = async |run: i64| {
            let locks = client.post_empty(&format!("/v1/runs/{run}/refresh")).await.expect_data();
            assert_eq!(as_array(&locks).len(), 10);
        };
        join_all((0..300).map(acquire_run)).await;
        for _ in 0..2 {
            join_all((0..300).map(refresh_run)).await;
        }
    };
    LoadFixture::start(30).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn many_expired_rows_neither_fail_heartbeats_nor_make_idle_watchers_expensive() {
    let fixture = LoadFixture::start(0).await;
    fixture.database.execute(&build_expired_datasets_sql(300_000)).await;
    // Otherwise holdfast's backends would set the new rows' hint bits, which adds to their CPU time.
    fixture.database.execute("VACUUM ANALYZE holdfast.curation_lock").await;
    let load = async |client: Client| {
        let filtered_list_path = format!("{CURATION_LOCKS}/active?agentName=x&limit=9");
        run_request_loops(8, async |_| drop(client.get(&filtered_list_path).await)).await;
    };
    fixture.assert_heartbeats_succeed_during(load).await;

    let client = fixture.instance.admin();
    let watches = join_all((0..10).map(|_| Watch::open(&client, json!({})))).await;
    assert!(watches.iter().all(|watch| watch.snapshot.as_object().unwrap().len() == 200));
    let backend_pids = fixture.database.list_service_backend_pids().await;
    // A watcher whose snapshot was slow has missed notifications, and scans the table once more.
    let is_idle = async || measure_cpu_cores(&backend_pids, Duration::from_secs(1)).await < 0.3;
    wait_until("the watchers have finished their initial scans", is_idle).await;
    let cores = measure_cpu_cores(&backend_pids, 2 * LOAD_DURATION).await;
    assert!(
        cores > 0.0 && cores < 0.1,
        "ten idle watchers used {cores:.3} cores; the limit is 0.1"
    );
}

/// Returns the mean number of cores that the processes `pids` use during the next `interval`.
async fn measure_cpu_cores(pids: &[i32], interval: Duration) -> f64 {
    let read_cpu_nanos = |pid| {
        let statistics = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
        statistics.split(' ').next()?.parse::<f64>().ok()
    };
    let initial_nanos = Vec::from_iter(pids.iter().map(read_cpu_nanos));
    sleep(interval).await;
    let used_nanos: f64 = pids
        .iter()
        .zip(initial_nanos)
        .filter_map(|(pid, initial)| Some(read_cpu_nanos(pid)? - initial?))
        .sum();
    used_nanos / interval.as_nanos() as f64
}
