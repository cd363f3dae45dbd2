//! Generating and timing load. The load is closed-loop: each client starts its next operation when
//! the previous one has completed.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use tokio::time::{sleep, timeout};

use crate::usage::CpuTime;

/// The benchmark fails if a server takes longer than this to respond.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(60);

/// A histogram of latencies, with three significant digits.
pub struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(3).expect("a histogram supports 3 significant digits"))
    }
}

impl Latencies {
    pub fn record_latency(&mut self, latency: Duration) {
        self.0 += latency.as_nanos() as u64;
    }

    pub fn count(&self) -> usize {
        self.0.len() as usize
    }

    /// Returns the latency in seconds at `quantile`, which is between 0 and 1.
    pub fn get_quantile(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e9
    }
}

#[derive(Clone, Copy)]
pub struct Measurement {
    /// Operations per second.
    pub rate: f64,
    /// The median latency, in seconds.
    pub p50: f64,
    /// The 99th percentile of the latency, in seconds.
    pub p99: f64,
    /// CPU time per operation.
    pub cpu: CpuTime,
}

impl Measurement {
    /// Takes the median of each field separately.
    pub fn from_medians(rounds: &[Self]) -> Self {
        let get_median = |get_field: fn(&Self) -> f64| compute_median(rounds.iter().map(get_field));
        Self {
            rate: get_median(|round| round.rate),
            p50: get_median(|round| round.p50),
            p99: get_median(|round| round.p99),
            cpu: CpuTime {
                driver: get_median(|round| round.cpu.driver),
                server: get_median(|round| round.cpu.server),
                children: get_median(|round| round.cpu.children),
            },
        }
    }
}

fn compute_median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Repeats `operation` on every client concurrently for `duration`, and at least once. Returns the
/// first error, if there is one.
pub async fn run_closed_loop<Client>(
    clients: &mut [Client],
    duration: Duration,
    operation: impl AsyncFn(&mut Client) -> Result<()>,
) -> Result<Latencies> {
    let latencies = RefCell::new(Latencies::default());
    let deadline = Instant::now() + duration;
    let run_client = async |client: &mut Client| loop {
        let started_at = Instant::now();
        operation(client).await?;
        let finished_at = Instant::now();
        latencies.borrow_mut().record_latency(finished_at - started_at);
        if finished_at >= deadline {
            return anyhow::Ok(());
        }
    };
    let all_clients = try_join_all(clients.iter_mut().map(&run_client));
    timeout(duration + RESPONSE_TIMEOUT, all_clients).await.with_context(describe_timeout)??;
    Ok(latencies.into_inner())
}

/// Warms up for a quarter of `duration`, then measures for `duration`.
pub async fn measure_closed_loop<Client>(
    server_pids: &[i32],
    clients: &mut [Client],
    duration: Duration,
    operation: impl AsyncFn(&mut Client) -> Result<()>,
) -> Result<Measurement> {
    run_closed_loop(clients, duration / 4, &operation).await?;
    let cpu_before = CpuTime::read_total(server_pids)?;
    let started_at = Instant::now();
    let latencies = run_closed_loop(clients, duration, &operation).await?;
    Ok(Measurement {
        rate: latencies.count() as f64 / started_at.elapsed().as_secs_f64(),
        p50: latencies.get_quantile(0.5),
        p99: latencies.get_quantile(0.99),
        cpu: CpuTime::read_total(server_pids)?.compute_average_since(cpu_before, latencies.count()),
    })
}

/// Fails `request` after `RESPONSE_TIMEOUT`, so that it cannot hang the benchmark.
pub async fn run_with_timeout<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(RESPONSE_TIMEOUT, request).await.with_context(describe_timeout)?
}

fn describe_timeout() -> String {
    format!("no response within {RESPONSE_TIMEOUT:?}")
}

/// Returns the duration of `request` in seconds.
pub async fn time_request<T>(request: impl Future<Output = Result<T>>) -> Result<f64> {
    let started_at = Instant::now();
    run_with_timeout(request).await?;
    Ok(started_at.elapsed().as_secs_f64())
}

/// Takes one warm-up sample and `rounds` more, and returns the median of each array element.
pub async fn sample_medians<const N: usize>(
    rounds: u32,
    mut take_sample: impl AsyncFnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    take_sample().await?;
    let mut samples = Vec::new();
    for _ in 0..rounds {
        samples.push(take_sample().await?);
    }
    Ok(std::array::from_fn(|index| compute_median(samples.iter().map(|sample| sample[index]))))
}

/// Retries `probe` until it succeeds. Returns its last error after `RESPONSE_TIMEOUT`.
pub async fn retry_until_ok<T>(mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + RESPONSE_TIMEOUT;
    loop {
        match run_with_timeout(probe()).await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(10)).await,
            outcome => return outcome,
        }
    }
}
