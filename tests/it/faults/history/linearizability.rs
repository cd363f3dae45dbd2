//! Records concurrent requests for contended locks, and checks with porcupine that some sequential
//! order of those requests explains every response.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    hash::Hash,
    marker::PhantomData,
    ops::Range,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use fastrand::Rng;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};
use reqwest::{Method, RequestBuilder};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::clients::{ClientPool, back_off};
use crate::support::{Client, Reply, wait_until};

const WORKER_COUNT: usize = 12;
/// Each round uses new keys, which keeps every history short enough to check.
const KEYS_PER_ROUND: u64 = 4;
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

/// The sequential specification of a lock family. A value is the state of one key, which is a
/// dataset or a pair of features. Leases never expire in the model.
pub trait LockModel: Default + Clone + Debug + Hash + Eq + Send + Sync + 'static {
    type Request: Clone + Debug + PartialEq + Send + Sync;
    type Response: Clone + Debug + Send + Sync;
    const READ: Self::Request;

    fn generate_write(rng: &mut Rng) -> Self::Request;
    fn build_http_request(request: &Self::Request, key: u64, client: &Client) -> RequestBuilder;
    fn parse_response(request: &Self::Request, key: u64, reply: Reply) -> Self::Response;
    /// Updates the state, and returns whether `response` is a correct response to `request` in the
    /// previous state. `None` is an unknown outcome, which is always correct.
    fn apply_request(&mut self, request: &Self::Request, response: Option<&Self::Response>)
    -> bool;
}

/// Adapts a `LockModel` to porcupine's `Model` trait.
#[derive(Clone, Debug)]
pub struct PorcupineModel<M>(PhantomData<M>);

impl<M: LockModel> Model for PorcupineModel<M> {
    type State = M;
    type Op = (M::Request, Option<M::Response>);
    type Metadata = ();

    fn init() -> M {
        M::default()
    }

    fn step(state: &M, (request, response): &Self::Op) -> (bool, M) {
        let mut next_state = state.clone();
        (next_state.apply_request(request, response.as_ref()), next_state)
    }
}

type HistoryEntry<M> = Operation<PorcupineModel<M>>;

/// A request without a response may take effect at any later time, so it gets the latest possible
/// return time. Ordering it after all other requests is equivalent to it never taking effect.
fn build_entry<M: LockModel>(
    interval: Range<i64>,
    request: M::Request,
    response: Option<M::Response>,
) -> HistoryEntry<M> {
    let return_time = if response.is_some() { interval.end } else { i64::MAX };
    let op = (request, response);
    Operation { client_id: None, call_time: interval.start, return_time, op, metadata: None }
}

/// Checks a history in which no two requests overlap.
pub fn check_sequential_history<M: LockModel>(
    operations: &[(M::Request, Option<M::Response>)],
) -> CheckResult {
    let timed_operations = operations.iter().cloned().zip((0..).step_by(2));
    let history: Vec<_> = timed_operations
        .map(|((request, response), time)| build_entry::<M>(time..time + 1, request, response))
        .collect();
    check_operations_timeout(&history, CHECK_TIMEOUT)
}

/// The workers that send and record one lock family's requests during one round.
pub struct Recording<M: LockModel> {
    keys: Range<u64>,
    stop: CancellationToken,
    workers: JoinSet<RecordingWorker<M>>,
}

impl<M: LockModel> Recording<M> {
    pub fn start(clients: &Arc<ClientPool>, round: u64, rng: &mut Rng) -> Self {
        let first_key = 1000 + round * KEYS_PER_ROUND;
        let (keys, stop) = (first_key..first_key + KEYS_PER_ROUND, CancellationToken::new());
        let workers = (0..WORKER_COUNT).map(|index| {
            let worker = RecordingWorker { clients: clients.clone(), index, entries: Vec::new() };
            worker.send_random_requests(keys.clone(), rng.fork(), stop.clone())
        });
        Self { workers: workers.collect(), keys, stop }
    }

    /// Stops the workers, reads the final state of each key, and returns the keys' histories.
    pub async fn collect_histories(self) -> Histories<M> {
        self.stop.cancel();
        let mut workers = self.workers.join_all().await;
        for key in self.keys {
            let read_key = async || workers[0].send_and_record(key, M::READ).await;
            wait_until("the final read gets a response", read_key).await;
        }
        let mut entries_by_key = BTreeMap::<_, Vec<_>>::new();
        for (key, entry) in workers.into_iter().flat_map(|worker| worker.entries) {
            entries_by_key.entry(key).or_default().push(entry);
        }
        Histories { entries_by_key }
    }
}

pub struct Histories<M: LockModel> {
    entries_by_key: BTreeMap<u64, Vec<HistoryEntry<M>>>,
}

impl<M: LockModel> Histories<M> {
    /// Returns the number of requests checked. A search that exceeds `CHECK_TIMEOUT` is a failure.
    pub fn assert_linearizable(self) -> u64 {
        let mut request_count = 0;
        for (key, mut history) in self.entries_by_key {
            let result = check_operations_timeout(&history, CHECK_TIMEOUT);
            if result != CheckResult::Ok {
                history.sort_by_key(|entry| entry.call_time);
                for Operation { call_time, return_time, op, .. } in &history {
                    eprintln!("{call_time}..{return_time} {op:?}");
                }
                panic!("checking the history of key {key}, printed above, returned {result:?}");
            }
            request_count += history.len() as u64;
        }
        request_count
    }
}

struct RecordingWorker<M: LockModel> {
    clients: Arc<ClientPool>,
    index: usize,
    /// Each entry is stored with its key.
    entries: Vec<(u64, HistoryEntry<M>)>,
}

impl<M: LockModel> RecordingWorker<M> {
    /// Every write with an unknown outcome can double the checker's search space. After a failed
    /// request, the worker therefore sends only reads until its instance is ready again.
    async fn send_random_requests(
        mut self,
        keys: Range<u64>,
        mut rng: Rng,
        stop: CancellationToken,
    ) -> Self {
        let mut is_healthy = true;
        while !stop.is_cancelled() {
            let should_write = is_healthy && rng.u8(..4) > 0;
            let request = if should_write { M::generate_write(&mut rng) } else { M::READ };
            let has_response = self.send_and_record(rng.u64(keys.clone()), request).await;
            is_healthy = has_response && (is_healthy || self.is_instance_ready().await);
            if !is_healthy {
                back_off().await;
            }
        }
        self
    }

    async fn is_instance_ready(&self) -> bool {
        let request = self.clients.get_client(self.index).request(Method::GET, "/readyz");
        Reply::try_receive(request).await.is_ok_and(|reply| reply.status == 200)
    }

    /// Returns whether the request got a response. A read without one is not recorded, because it
    /// neither changes nor reveals any state.
    async fn send_and_record(&mut self, key: u64, request: M::Request) -> bool {
        let client = self.clients.get_client(self.index);
        let http_request = M::build_http_request(&request, key, &client);
        let start_nanos = read_monotonic_nanos();
        let reply = self.clients.send_request(http_request).await;
        let interval = start_nanos..read_monotonic_nanos();
        let response = reply.map(|reply| M::parse_response(&request, key, reply));
        let has_response = response.is_some();
        self.clients.stats.lock().recorded_count += u64::from(has_response);
        if has_response || request != M::READ {
            self.entries.push((key, build_entry(interval, request, response)));
        }
        has_response
    }
}

fn read_monotonic_nanos() -> i64 {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed().as_nanos() as i64
}
