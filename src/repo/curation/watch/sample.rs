//! The lock state of some datasets, which watchers compare with the state that they last reported.

use std::time::Instant;

use crate::{
    db::Result,
    domain::{CurationLock, DatasetId},
    repo::curation::read::CurationReader,
};

/// Watchers read this many datasets per statement, so that other requests can run in between.
pub(super) const PAGE_SIZE: usize = 2000;

/// Each dataset's state is from some time between `started_at` and `ended_at`.
pub(super) struct LockSample {
    pub started_at: Instant,
    pub ended_at: Instant,
    pub locks: Vec<CurationLock>,
    pub unlocked_ids: Vec<DatasetId>,
}

impl LockSample {
    /// `dataset_ids` must be ascending and distinct.
    pub async fn read_datasets(reader: &CurationReader, dataset_ids: &[DatasetId]) -> Result<Self> {
        let started_at = Instant::now();
        let mut locks = Vec::new();
        for page in dataset_ids.chunks(PAGE_SIZE) {
            locks.append(&mut reader.get_locks(page.to_vec()).await?);
        }
        let is_unlocked =
            |id: &DatasetId| locks.binary_search_by_key(id, |lock| lock.dataset_id).is_err();
        let unlocked_ids = dataset_ids.iter().copied().filter(is_unlocked).collect();
        Ok(Self { started_at, ended_at: Instant::now(), locks, unlocked_ids })
    }
}
