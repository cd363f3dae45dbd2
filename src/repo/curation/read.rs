//! Reads and lists curation locks.

use std::sync::Arc;

use sqlx::{ColumnIndex, postgres::PgRow};

use crate::{
    db::{
        Database, Priority, Query, Result,
        batch::{Batcher, Statement},
        build_call, decode_column,
        packed::{FieldReader, unpack_rows},
    },
    domain::{CurationLock, DatasetId, HoldTimes, HolderKind, LockFilter, Page, RunIdentity},
};

/// How many of a scope's ids are looked up for one page, unless the page size is larger.
const SCOPE_IDS_PER_PAGE: usize = 2000;

pub struct CurationReader {
    pub(super) database: Database,
    batcher: Arc<Batcher<ReadLocks>>,
}

impl CurationReader {
    pub(super) fn start(database: &Database) -> Self {
        Self {
            database: database.clone(),
            batcher: Batcher::start("read_curation", ReadLocks, Priority::Normal, database),
        }
    }

    /// Returns the live locks of `dataset_ids`, sorted by id and from one snapshot. The ids must be
    /// ascending and distinct.
    pub async fn get_locks(&self, dataset_ids: Vec<DatasetId>) -> Result<Vec<CurationLock>> {
        self.batcher.submit(dataset_ids).await
    }

    pub async fn get_lock(&self, dataset_id: DatasetId) -> Result<Option<CurationLock>> {
        Ok(self.get_locks(vec![dataset_id]).await?.pop())
    }

    /// Returns one page of the live locks, sorted by id. A page that is not the last may be short or
    /// empty. If `dataset_ids` is given, it must be ascending, and only those datasets are read.
    pub async fn list_active_locks(
        &self,
        dataset_ids: Option<&[DatasetId]>,
        filter: &LockFilter,
        after: Option<DatasetId>,
        page_size: usize,
    ) -> Result<Page<CurationLock, DatasetId>> {
        let remaining_ids =
            dataset_ids.map(|ids| &ids[ids.partition_point(|&id| Some(id) <= after)..]);
        let page_ids =
            remaining_ids.map(|ids| &ids[..ids.len().min(page_size.max(SCOPE_IDS_PER_PAGE))]);
        let next_scope_cursor =
            page_ids.filter(|_| page_ids != remaining_ids).and_then(|ids| ids.last().copied());
        let build_query = || {
            build_call("SELECT locks, next FROM holdfast.list_active_datasets($1, $2, $3, $4, $5, $6, $7, $8)")
                .bind(&filter.holder)
                .bind(&filter.run)
                .bind(&filter.agent)
                .bind(filter.kind.map(|kind| kind == HolderKind::Job))
                .bind(after)
                .bind(page_size as i32)
                .bind(page_ids)
        };
        let rows = self.database.read_page(build_query, page_size).await?;
        let next = decode_column::<Option<_>>(&rows, "next")?.or(next_scope_cursor);
        Ok(Page { items: decode_sorted_locks(&rows, "locks")?, next })
    }
}

struct ReadLocks;

impl Statement for ReadLocks {
    type Item = Vec<DatasetId>;
    type Outcome = Vec<CurationLock>;

    fn build_query(items: &[&Self::Item], _: i32) -> Query {
        let ids: Vec<DatasetId> = items.iter().copied().flatten().copied().collect();
        build_call("SELECT holdfast.get_dataset_locks($1, $2)").bind(ids)
    }

    fn decode_outcomes(
        &self,
        items: &[&Self::Item],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>> {
        let locks = decode_sorted_locks(rows, 0)?;
        if items.len() == 1 {
            return Ok(vec![locks]);
        }
        let find_lock = |id: &DatasetId| {
            let search_result = locks.binary_search_by_key(id, |lock| lock.dataset_id);
            search_result.ok().map(|index| locks[index].clone())
        };
        Ok(items.iter().map(|ids| ids.iter().filter_map(find_lock).collect()).collect())
    }
}

/// Like `decode_locks`, but sorts the locks by id.
fn decode_sorted_locks(
    rows: &[PgRow],
    column: impl ColumnIndex<PgRow>,
) -> sqlx::Result<Vec<CurationLock>> {
    let mut locks = decode_locks(rows, column)?;
    locks.sort_unstable_by_key(|lock| lock.dataset_id);
    Ok(locks)
}

/// Decodes the locks that `holdfast.encode_lock` has packed into `column`, in the routine's order.
pub(super) fn decode_locks(
    rows: &[PgRow],
    column: impl ColumnIndex<PgRow>,
) -> sqlx::Result<Vec<CurationLock>> {
    unpack_rows(rows, column, |fields| {
        Some(CurationLock {
            dataset_id: fields.read_required()?,
            locked_by: fields.read_required()?,
            stolen_from: fields.read_nullable()?,
            stolen_at: fields.read_nullable()?,
            person_hold: decode_hold_times(fields)?,
            run_hold: match fields.has_unread_fields() {
                true => Some((decode_hold_times(fields)??, decode_run_identity(fields)?)),
                false => None,
            },
        })
    })
}

/// The outer `None` means that a field is invalid, and the inner one that the hold is not live.
fn decode_hold_times(fields: &mut FieldReader) -> Option<Option<HoldTimes>> {
    Some(match (fields.read_nullable()?, fields.read_nullable()?, fields.read_nullable()?) {
        (Some(locked_at), Some(last_active_at), Some(expires_at)) => {
            Some(HoldTimes { locked_at, last_active_at, expires_at })
        }
        _ => None,
    })
}

fn decode_run_identity(fields: &mut FieldReader) -> Option<RunIdentity> {
    Some(RunIdentity {
        run_id: fields.read_nullable()?,
        agent_name: fields.read_nullable()?,
        token_name: fields.read_nullable()?,
    })
}
