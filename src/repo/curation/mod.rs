//! The repository for curation locks.

mod read;
mod run_list;
mod runs;
mod watch;
mod write;

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::watch::Watcher;
use self::{
    read::CurationReader,
    runs::{ListRunDatasets, RunPageRequest},
    watch::ChangeFeed,
    write::{WriteLocks, get_write_kind},
};
use super::{
    Notifier,
    write_batchers::{WriteBatchers, WriteKind},
};
use crate::{
    db::{
        Database, Priority, Result,
        batch::{Batcher, MAX_BATCH_ROWS},
    },
    domain::{CurationOutcome, CurationWrite, DatasetId, DatasetIds, HolderKind, RunId},
};

/// How many chunks of one refresh or release are submitted at a time, so that a remote database does
/// not add a round trip for each.
const MAX_CONCURRENT_CHUNKS: usize = 4;

pub struct CurationLocks {
    pub reader: CurationReader,
    run_batcher: Arc<Batcher<ListRunDatasets>>,
    write_batchers: WriteBatchers<WriteLocks>,
    change_feed: Arc<ChangeFeed>,
}

impl CurationLocks {
    pub fn start(database: &Database, notifier: &Arc<Notifier>) -> Self {
        let change_feed = ChangeFeed::start(database, notifier);
        let names = ["acquire_curation", "refresh_curation", "release_curation"];
        let statement = WriteLocks { change_feed: change_feed.clone() };
        Self {
            reader: CurationReader::start(database),
            run_batcher: Batcher::start("read_runs", ListRunDatasets, Priority::High, database),
            write_batchers: WriteBatchers::start(names, statement, database),
            change_feed,
        }
    }

    /// Watches `dataset_ids`, or every dataset if that is `None`. A change of only a lock's
    /// timestamps is reported only if `reports_refreshes` is true. With `kind`, a lock of another kind
    /// is reported as unlocked.
    pub fn watch_datasets(
        &self,
        dataset_ids: Option<DatasetIds>,
        kind: Option<HolderKind>,
        reports_refreshes: bool,
    ) -> Result<Watcher<'_>> {
        Watcher::new(&self.reader, &self.change_feed, dataset_ids, kind, reports_refreshes)
    }

    pub async fn write_dataset(
        &self,
        dataset_id: DatasetId,
        write: CurationWrite,
    ) -> Result<CurationOutcome> {
        let batcher = self.write_batchers.get_batcher(get_write_kind(&write));
        let mut outcomes = batcher.submit((write, vec![dataset_id])).await?;
        Ok(outcomes.pop().expect("every dataset id has an outcome"))
    }

    /// Applies `write` to each of `dataset_ids`, which must be distinct. A long list is committed in
    /// chunks, so that other requests can run in between.
    pub async fn write_datasets(
        &self,
        dataset_ids: &[DatasetId],
        write: &CurationWrite,
    ) -> Result<Vec<CurationOutcome>> {
        let mut outcomes = Vec::with_capacity(dataset_ids.len());
        self.write_in_chunks(dataset_ids, write, |chunk| outcomes.extend(chunk)).await?;
        Ok(outcomes)
    }

    /// Applies `write` to the datasets that the run holds, and returns those that it changed.
    pub async fn write_run_datasets(
        &self,
        run_id: &RunId,
        write: &CurationWrite,
    ) -> Result<Vec<DatasetId>> {
        let (mut applied_ids, mut after) = (Vec::new(), None);
        loop {
            let taken_by = write.acquired_by().cloned();
            let request = RunPageRequest { run_id: run_id.clone(), taken_by, after };
            let page = self.run_batcher.submit(request).await?;
            self.write_in_chunks(&page.items, write, |outcomes| {
                let applied = outcomes.iter().filter(|outcome| outcome.applied);
                applied_ids.extend(applied.map(|outcome| outcome.dataset_id));
            })
            .await?;
            if page.next.is_none() {
                return Ok(applied_ids);
            }
            after = page.next;
        }
    }

    /// Like `write_datasets`, but calls `handle_outcomes` for each chunk that has committed, in order.
    pub async fn write_in_chunks(
        &self,
        dataset_ids: &[DatasetId],
        write: &CurationWrite,
        mut handle_outcomes: impl FnMut(Vec<CurationOutcome>),
    ) -> Result<()> {
        let kind = get_write_kind(write);
        // Concurrent chunks of an acquire would only block each other, and delay other requests.
        let concurrency = if kind == WriteKind::Acquire { 1 } else { MAX_CONCURRENT_CHUNKS };
        let batcher = self.write_batchers.get_batcher(kind);
        let submit_chunk = |chunk: &[DatasetId]| batcher.submit((write.clone(), chunk.to_vec()));
        let submissions = Vec::from_iter(dataset_ids.chunks(MAX_BATCH_ROWS).map(submit_chunk));
        let mut results = stream::iter(submissions).buffered(concurrency);
        while let Some(outcomes) = results.try_next().await? {
            handle_outcomes(outcomes);
        }
        Ok(())
    }
}
