//! Watches the locks of some datasets, or of all, by reading them again and reporting the differences.
//!
//! On each tick a watcher reads the datasets that have a change hint or an expired hold. It also scans
//! all of its datasets slowly (a resync), so a lost hint only delays a change.

mod changes;
mod reported;
mod resync;
mod sample;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use async_stream::try_stream;
use futures_util::Stream;
use tokio::sync::broadcast::{self, error::RecvError};

pub(super) use self::changes::ChangeFeed;
use self::{
    changes::{ChangeHints, Tick},
    reported::ReportedState,
    resync::ResyncSchedule,
    sample::{LockSample, PAGE_SIZE},
};
use super::read::CurationReader;
use crate::{
    capacity::{Reservation, ResourceLimit},
    db::{Error, Result},
    domain::{CurationLock, DatasetId, DatasetIds, HolderKind, LockFilter, Page},
    metrics::{GaugeGuard, METRICS},
};

static WATCHED_DATASETS: ResourceLimit = ResourceLimit::new("watched datasets", 2_000_000, 1000);
/// An urgent resync of a large table is spread over many ticks, so that it does not delay hints.
const MAX_RESYNC_TIME_PER_TICK: Duration = Duration::from_millis(50);

/// The datasets whose lock differs from the one last reported. `None` means unlocked.
pub type Differences = BTreeMap<DatasetId, Option<CurationLock>>;

pub struct Watcher<'a> {
    reader: &'a CurationReader,
    ticks: broadcast::Receiver<Tick>,
    /// `None` means every dataset.
    dataset_ids: Option<DatasetIds>,
    /// A lock of another kind is treated as unlocked.
    kind: Option<HolderKind>,
    reported: ReportedState,
    resync: ResyncSchedule,
    /// The end of the newest read that `reported` reflects.
    last_read_ended_at: Instant,
    reservation: Reservation,
    _gauge_guard: GaugeGuard,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(
        reader: &'a CurationReader,
        change_feed: &ChangeFeed,
        dataset_ids: Option<DatasetIds>,
        kind: Option<HolderKind>,
        reports_refreshes: bool,
    ) -> Result<Self> {
        let mut watcher = Self {
            ticks: change_feed.subscribe(),
            reader,
            dataset_ids,
            kind,
            reported: ReportedState::new(reports_refreshes),
            resync: ResyncSchedule::new(),
            last_read_ended_at: Instant::now(),
            reservation: Reservation::default(),
            _gauge_guard: GaugeGuard::new(&METRICS.watchers),
        };
        watcher.resize_reservation()?;
        Ok(watcher)
    }

    /// Streams the initial locks, one page at a time.
    pub fn stream_snapshot(&mut self) -> impl Stream<Item = Result<Vec<CurationLock>>> {
        try_stream! {
            let mut cursor = None;
            loop {
                let Page { items: locks, next } = self.read_page(cursor).await?;
                self.last_read_ended_at = Instant::now();
                for lock in &locks {
                    self.reported.record_lock(lock);
                }
                self.resize_reservation()?;
                yield locks;
                if next.is_none() {
                    break;
                }
                cursor = next;
            }
        }
    }

    /// Waits for the next tick, at most 100 ms, and returns the differences. Usually there are none.
    pub async fn wait_for_differences(&mut self) -> Result<Differences> {
        let (candidate_ids, shared_hints) = self.wait_for_candidates().await?;
        let mut differences = Differences::new();
        let reading = async {
            self.read_candidates(candidate_ids, shared_hints, &mut differences).await?;
            self.run_resync(&mut differences).await
        };
        match reading.await {
            // These failures are transient, and the resync finds whatever was not read.
            Err(Error::Busy | Error::LimitExceeded(_)) => self.resync.request_urgent_pass(),
            result => result?,
        }
        self.resize_reservation()?;
        Ok(differences)
    }

    fn is_watching(&self, dataset_id: &DatasetId) -> bool {
        self.dataset_ids.as_ref().is_none_or(|ids| ids.binary_search(dataset_id).is_ok())
    }

    fn matches_kind(&self, lock: &CurationLock) -> bool {
        self.kind.is_none_or(|kind| lock.has_kind(kind))
    }

    /// Receives all pending ticks, and returns the watched datasets that have a hint or an expired hold.
    ///
    /// If most of the newest tick's hints concern watched datasets, those hints are returned separately
    /// and unfiltered, so that all watchers can share one read of them.
    async fn wait_for_candidates(&mut self) -> Result<(Vec<DatasetId>, Option<Arc<ChangeHints>>)> {
        let (mut candidate_ids, mut shared_hints) = (Vec::new(), None);
        loop {
            let received = self.ticks.recv().await;
            let is_newest = self.ticks.is_empty();
            match received {
                Ok(Ok((now, hints))) => {
                    if hints.needs_resync {
                        self.resync.request_urgent_pass();
                    }
                    candidate_ids.extend(self.reported.find_expired_ids(now));
                    let watched_ids =
                        Vec::from_iter(hints.dataset_ids.iter().filter(|id| self.is_watching(id)));
                    if is_newest && watched_ids.len() * 2 > hints.dataset_ids.len() {
                        shared_hints = Some(hints);
                    } else {
                        candidate_ids.extend(watched_ids);
                    }
                }
                Ok(Err(Error::Busy | Error::LimitExceeded(_))) => {
                    self.resync.request_urgent_pass();
                    return Ok((candidate_ids, None));
                }
                Ok(Err(error)) => return Err(error),
                Err(RecvError::Lagged(_)) => self.resync.request_urgent_pass(),
                Err(RecvError::Closed) => return Err(Error::Unavailable),
            }
            if is_newest {
                return Ok((candidate_ids, shared_hints));
            }
        }
    }

    async fn read_candidates(
        &mut self,
        mut candidate_ids: Vec<DatasetId>,
        shared_hints: Option<Arc<ChangeHints>>,
        differences: &mut Differences,
    ) -> Result<()> {
        if let Some(hints) = shared_hints {
            let read_sample = || LockSample::read_datasets(self.reader, &hints.dataset_ids);
            let sample = hints.sample.get_or_init(read_sample).await.as_ref();
            let sample = sample.map_err(|&error| error)?;
            if sample.started_at >= self.last_read_ended_at {
                self.apply_sample(sample, differences);
            } else {
                // The sample may be older than the reported state, so its datasets are read again.
                candidate_ids.extend(hints.dataset_ids.iter().filter(|id| self.is_watching(id)));
            }
        }
        if !candidate_ids.is_empty() {
            candidate_ids.sort_unstable();
            candidate_ids.dedup();
            let sample = LockSample::read_datasets(self.reader, &candidate_ids).await?;
            self.apply_sample(&sample, differences);
        }
        Ok(())
    }

    fn apply_sample(&mut self, sample: &LockSample, differences: &mut Differences) {
        self.last_read_ended_at = sample.ended_at;
        self.report_locked(&sample.locks, differences);
        self.report_unlocked(&sample.unlocked_ids, differences);
    }

    /// Reads the pages of the resync that are due.
    async fn run_resync(&mut self, differences: &mut Differences) -> Result<()> {
        let started_at = Instant::now();
        while self.resync.is_due() && started_at.elapsed() < MAX_RESYNC_TIME_PER_TICK {
            let (cursor, page_started_at) = (self.resync.cursor, Instant::now());
            let Page { items: locks, next } = self.read_page(cursor).await?;
            self.last_read_ended_at = Instant::now();
            match &self.dataset_ids {
                Some(ids) => {
                    self.resync.record_page(next, ids.len().min(PAGE_SIZE), Duration::ZERO)
                }
                None => self.resync.record_page(next, locks.len(), page_started_at.elapsed()),
            }
            let mut unlocked_ids = self.reported.list_locked_ids(cursor, next);
            unlocked_ids
                .retain(|id| locks.binary_search_by_key(id, |lock| lock.dataset_id).is_err());
            self.report_locked(&locks, differences);
            self.report_unlocked(&unlocked_ids, differences);
            if next.is_none() {
                break;
            }
        }
        Ok(())
    }

    async fn read_page(&self, after: Option<DatasetId>) -> Result<Page<CurationLock, DatasetId>> {
        let Some(dataset_ids) = &self.dataset_ids else {
            let filter = LockFilter { kind: self.kind, ..LockFilter::ANY };
            return self.reader.list_active_locks(None, &filter, after, PAGE_SIZE).await;
        };
        let remaining_ids = &dataset_ids[dataset_ids.partition_point(|&id| Some(id) <= after)..];
        let page_ids = &remaining_ids[..remaining_ids.len().min(PAGE_SIZE)];
        let next = page_ids.last().copied().filter(|_| remaining_ids.len() > PAGE_SIZE);
        let mut locks = self.reader.get_locks(page_ids.to_vec()).await?;
        locks.retain(|lock| self.matches_kind(lock));
        Ok(Page { items: locks, next })
    }

    fn report_locked(&mut self, locks: &[CurationLock], differences: &mut Differences) {
        for lock in locks {
            if !self.matches_kind(lock) {
                self.report_unlocked(&[lock.dataset_id], differences);
            } else if self.is_watching(&lock.dataset_id) && self.reported.record_lock(lock) {
                differences.insert(lock.dataset_id, Some(lock.clone()));
            }
        }
    }

    fn report_unlocked(&mut self, dataset_ids: &[DatasetId], differences: &mut Differences) {
        for &dataset_id in dataset_ids {
            if self.reported.record_unlocked(dataset_id) {
                differences.insert(dataset_id, None);
            }
        }
    }

    /// A watcher of every dataset reserves one unit for each lock that it has reported.
    fn resize_reservation(&mut self) -> Result<()> {
        let dataset_count =
            self.dataset_ids.as_ref().map_or(self.reported.count_locks(), |ids| ids.len());
        Ok(WATCHED_DATASETS.resize_reservation(&mut self.reservation, dataset_count)?)
    }
}
