//! The latency of one request at a time, on an otherwise idle service. Each time includes the
//! driver's check of the response.

use anyhow::Result;

use crate::ids;
use crate::load::{sample_medians, time_request};
use crate::systems::holdfast::{Holdfast, job::LockEntry};

/// Returns the median seconds to acquire, read and release `id_count` datasets.
pub async fn time_dataset_calls(
    service: &Holdfast,
    id_count: usize,
    rounds: u32,
) -> Result<[f64; 3]> {
    let (mut curator, ids) = (service.create_curator(), ids::allocate_ids(id_count));
    let take_sample = async || {
        Ok([
            time_request(curator.acquire_locks(&ids)).await?,
            time_request(curator.read_locks(&ids, &ids)).await?,
            time_request(curator.release_locks(&ids)).await?,
        ])
    };
    sample_medians(rounds, take_sample).await
}

/// Returns the median seconds to acquire, read the status of, and release `id_count` features.
pub async fn time_feature_calls(
    service: &Holdfast,
    id_count: usize,
    build_entry: fn(u64) -> LockEntry,
    rounds: u32,
) -> Result<[f64; 3]> {
    let (mut job, ids) = (service.create_job(), ids::allocate_ids(id_count));
    let entries = LockEntry::build_list(&ids, build_entry);
    let take_sample = async || {
        Ok([
            time_request(job.acquire_locks(&entries)).await?,
            time_request(job.query_locked_features(&ids)).await?,
            time_request(job.release_locks(&entries)).await?,
        ])
    };
    sample_medians(rounds, take_sample).await
}
