//! The batched statement for acquires, refreshes and releases of curation locks.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use sqlx::postgres::PgRow;

use super::{read::decode_locks, watch::ChangeFeed};
use crate::{
    db::{
        Query,
        batch::{BatchItem, RowHash, Statement},
        bind_columns, build_call, decode_column,
    },
    domain::{
        CurationLock, CurationOutcome, CurationWrite, DatasetId, Hold, Name, Preconditions, RunId,
        Timestamp,
    },
    metrics::METRICS,
    repo::write_batchers::WriteKind,
};

#[derive(Clone)]
pub(super) struct WriteLocks {
    pub change_feed: Arc<ChangeFeed>,
}

/// A write, and the datasets to apply it to.
type WriteItem = (CurationWrite, Vec<DatasetId>);

impl BatchItem for WriteItem {
    fn row_count(&self) -> usize {
        self.1.len()
    }

    /// Acquires never conflict, because one statement applies any number of them to a dataset in order.
    fn conflict_keys(&self) -> impl Iterator<Item = RowHash> {
        let ids = if get_write_kind(&self.0) == WriteKind::Acquire { &[][..] } else { &self.1 };
        ids.iter().map(RowHash::new)
    }

    fn row_set_hash(&self) -> RowHash {
        RowHash::new(&self.1)
    }
}

pub(super) fn get_write_kind(write: &CurationWrite) -> WriteKind {
    match write {
        CurationWrite::Acquire { .. } => WriteKind::Acquire,
        CurationWrite::Refresh { .. } => WriteKind::Refresh,
        CurationWrite::Release { .. } | CurationWrite::ForceRelease { .. } => WriteKind::Release,
    }
}

/// A `holdfast.curation_request`.
#[derive(Default)]
struct WriteRow<'a> {
    /// The 1-based, inclusive range of this write's datasets in the statement's array of ids.
    first_position: i32,
    last_position: i32,
    holder: Option<&'a Name>,
    run: Option<&'a RunId>,
    agent: Option<&'a Name>,
    token_name: Option<&'a Name>,
    is_run_hold: Option<bool>,
    is_forced: bool,
    if_held_by: Option<&'a Name>,
    seen_at: Option<Timestamp>,
    idle_time: Option<Duration>,
    lease: Option<Duration>,
    /// Whether the request specifies no lease, so that an existing hold keeps its own.
    keeps_lease: bool,
}

impl<'a> WriteRow<'a> {
    fn from_write(write: &'a CurationWrite) -> Self {
        let mut row = Self::default();
        if let CurationWrite::Acquire { lease, .. } | CurationWrite::Refresh(_, lease, _) = write {
            (row.lease, row.keeps_lease) = (Some(lease.duration()), lease.is_unspecified());
        }
        if let CurationWrite::Refresh(.., idle_seconds) = write {
            row.idle_time = Some(idle_seconds.duration());
        }
        match write {
            CurationWrite::Acquire { holder, steal, run, .. } => Self {
                holder: Some(holder),
                run: run.as_ref().and_then(|run| run.run_id.as_ref()),
                agent: run.as_ref().and_then(|run| run.agent_name.as_ref()),
                token_name: run.as_ref().and_then(|run| run.token_name.as_ref()),
                is_run_hold: Some(run.is_some()),
                ..steal.iter().fold(row, Self::with_force)
            },
            CurationWrite::Refresh(selector, ..) | CurationWrite::Release(selector) => Self {
                holder: selector.holder.as_ref(),
                run: selector.hold.run(),
                token_name: selector.taken_by.as_ref(),
                is_run_hold: match selector.hold {
                    Hold::ByName => None,
                    Hold::Person => Some(false),
                    Hold::Run(_) => Some(true),
                },
                ..row
            },
            CurationWrite::ForceRelease(preconditions) => row.with_force(preconditions),
        }
    }

    fn with_force(self, Preconditions { holder, seen_at }: &'a Preconditions) -> Self {
        Self { is_forced: true, if_held_by: holder.as_ref(), seen_at: *seen_at, ..self }
    }
}

impl Statement for WriteLocks {
    type Item = WriteItem;
    type Outcome = Vec<CurationOutcome>;
    const IS_WRITE: bool = true;

    fn build_query(items: &[&WriteItem], lock_timeout_ms: i32) -> Query {
        let (mut ids, mut rows) = (Vec::<DatasetId>::new(), Vec::new());
        for (write, item_ids) in items {
            let first_position = ids.len() as i32 + 1;
            ids.extend(item_ids);
            rows.push(WriteRow {
                first_position,
                last_position: ids.len() as i32,
                ..WriteRow::from_write(write)
            });
        }
        let query = build_call(
            "CALL holdfast.write_curation($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
                                          $14, $15, $16, $17, NULL, NULL, NULL, NULL)",
        );
        let query =
            query.bind(lock_timeout_ms).bind(<&str>::from(get_write_kind(&items[0].0))).bind(ids);
        bind_columns!(query, rows; first_position, last_position, holder, run, agent, token_name,
            is_run_hold, is_forced, if_held_by, seen_at, idle_time, lease, keeps_lease)
    }

    fn decode_outcomes(
        &self,
        items: &[&WriteItem],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>> {
        // `created_or_released` has the datasets whose hold a release ended, or whose row their first
        // acquire created at `created_at`. `locks` has the resulting lock of each other write that
        // found one, and `written` is true if that write was applied. Null means that all were.
        let created_at: Option<_> = decode_column(rows, "created_at")?;
        let created_or_released =
            decode_column::<Option<Vec<DatasetId>>>(rows, "applied")?.unwrap_or_default();
        let written = decode_column::<Option<Vec<bool>>>(rows, "written")?.unwrap_or_default();
        let written = written.into_iter().chain(std::iter::repeat(true));
        let results = Vec::from_iter(written.zip(decode_locks(rows, "locks")?));
        let written_results = results.iter().filter(|(is_written, _)| *is_written);
        let written_ids = written_results.map(|(_, lock)| lock.dataset_id);
        self.change_feed.record_changes(created_or_released.iter().copied().chain(written_ids));

        // Each dataset's results are in reverse order, so that `pop` returns the next write's result.
        let mut results_by_dataset = HashMap::<_, Vec<_>>::default();
        for (is_written, lock) in results.into_iter().rev() {
            results_by_dataset.entry(lock.dataset_id).or_default().push((is_written, lock));
        }
        let mut created_or_released = HashSet::from_iter(created_or_released);
        let mut build_outcome = |write: &CurationWrite, dataset_id| {
            let (applied, lock) = match (created_or_released.remove(&dataset_id), created_at) {
                (true, Some(created_at)) => (true, write.build_new_lock(dataset_id, created_at)),
                (is_released, _) => {
                    let result = results_by_dataset.get_mut(&dataset_id).and_then(Vec::pop);
                    result
                        .map_or((is_released, None), |(is_written, lock)| (is_written, Some(lock)))
                }
            };
            record_metrics(write, lock.as_ref().filter(|_| applied));
            CurationOutcome { dataset_id, applied, lock }
        };
        let outcomes = items.iter().map(|(write, dataset_ids)| {
            dataset_ids.iter().map(|&dataset_id| build_outcome(write, dataset_id)).collect()
        });
        Ok(outcomes.collect())
    }
}

/// Counts a refusal or a steal. `written_lock` is `None` if the write was not applied.
fn record_metrics(write: &CurationWrite, written_lock: Option<&CurationLock>) {
    match (write, written_lock) {
        (CurationWrite::Acquire { .. }, None) => METRICS.curation_refusals.inc(),
        (CurationWrite::Acquire { steal: Some(_), .. }, Some(lock))
            if lock.stolen_at == lock.get_latest_time(|hold| hold.locked_at) =>
        {
            METRICS.steals.inc()
        }
        _ => return,
    };
}
