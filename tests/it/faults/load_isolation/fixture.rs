//! Runs one load concurrently with another token's heartbeats.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::heartbeats::{LONG_TTL_SECONDS, acquire_leases, send_heartbeats};
use crate::{
    faults::fixture::{DatabaseServer, Proxy},
    support::*,
};

pub const LOAD_DURATION: Duration = Duration::from_secs(2);

pub struct LoadFixture {
    pub instance: Instance,
    pub database: DatabaseServer,
    heartbeat_client: Client,
    _proxy: Proxy,
    _serial_guard: MutexGuard<'static, ()>,
}

impl LoadFixture {
    /// Starts an instance whose database responds `round_trip_millis` late.
    pub async fn start(round_trip_millis: u64) -> Self {
        // One load can saturate the CPU and open thousands of sockets, so these tests run serially.
        static SERIAL_LOCK: Mutex<()> = Mutex::const_new(());
        let _serial_guard = SERIAL_LOCK.lock().await;
        rlimit::increase_nofile_limit(16_384).unwrap();
        let database = DatabaseServer::start("");
        let proxy = Proxy::start(database.port()).await;
        let url = if round_trip_millis == 0 { database.url() } else { proxy.url() };
        let instance = Instance::start(&url).await;
        proxy.set_round_trip(round_trip_millis);
        let heartbeat_client = instance.create_client("healthy", "admin").await;
        acquire_leases(&heartbeat_client, LONG_TTL_SECONDS).await;
        Self { instance, database, heartbeat_client, _proxy: proxy, _serial_guard }
    }

    /// Runs `load` with the admin token, and asserts that every heartbeat succeeds until it returns.
    /// The load runs on its own thread, so that it cannot starve the task that sends heartbeats.
    pub async fn assert_heartbeats_succeed_during(
        &self,
        load: impl AsyncFnOnce(Client) + Send + 'static,
    ) {
        let (load_client, stop) = (self.instance.admin(), CancellationToken::new());
        let stop_guard = stop.clone().drop_guard();
        let load_thread = tokio::task::spawn_blocking(move || {
            let _stop_guard = stop_guard;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(load(load_client));
        });
        let (load_result, ()) =
            tokio::join!(load_thread, send_heartbeats(&self.heartbeat_client, &stop));
        load_result.unwrap();
    }
}

/// Runs `worker_count` concurrent loops for `LOAD_DURATION`. Each loop calls `send_request` with
/// its index, at least once.
pub async fn run_request_loops(worker_count: usize, send_request: impl AsyncFn(usize)) {
    let deadline = Instant::now() + LOAD_DURATION;
    let run_loop = async |worker| {
        send_request(worker).await;
        while Instant::now() < deadline {
            send_request(worker).await;
        }
    };
    join_all((0..worker_count).map(run_loop)).await;
}
