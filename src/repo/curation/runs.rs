//! The batched statement that lists the datasets that a run holds.

use sqlx::{Row, postgres::PgRow};

use crate::{
    db::{
        Query,
        batch::{BatchItem, RowHash, Statement},
        build_call,
    },
    domain::{DatasetId, Name, Page, RunId},
};

/// Most runs are small, so the first page goes to the small queue. Later pages go to the bulk queue.
const FIRST_PAGE_SIZE: usize = 1000;
const LATER_PAGE_SIZE: usize = 20_000;
/// Scales a page size to a row count, such that a first page is a small item and a later one is not.
const IDS_PER_COUNTED_ROW: usize = 250;

pub(super) struct ListRunDatasets;

pub(super) struct RunPageRequest {
    pub run_id: RunId,
    /// If set, only the holds that this token name acquired are listed.
    pub taken_by: Option<Name>,
    pub after: Option<DatasetId>,
}

impl RunPageRequest {
    fn get_page_size(&self) -> usize {
        if self.after.is_none() { FIRST_PAGE_SIZE } else { LATER_PAGE_SIZE }
    }
}

impl BatchItem for RunPageRequest {
    fn row_count(&self) -> usize {
        self.get_page_size() / IDS_PER_COUNTED_ROW
    }

    fn row_set_hash(&self) -> RowHash {
        RowHash::new(&self.run_id)
    }
}

impl Statement for ListRunDatasets {
    type Item = RunPageRequest;
    type Outcome = Page<DatasetId, DatasetId>;

    fn build_query(items: &[&RunPageRequest], _: i32) -> Query {
        let parameters = items.iter().map(|request| {
            (
                &request.run_id,
                request.taken_by.as_ref(),
                request.after.map_or(-1, |id| id.0),
                request.get_page_size() as i32,
            )
        });
        let (run_ids, token_names, cursors, page_sizes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            parameters.collect();
        build_call("SELECT dataset_ids, next FROM holdfast.list_run_datasets($1, $2, $3, $4, $5)")
            .bind(run_ids)
            .bind(token_names)
            .bind(cursors)
            .bind(page_sizes)
    }

    fn decode_outcomes(
        &self,
        _: &[&RunPageRequest],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>> {
        let decode_page = |row: &PgRow| {
            Ok(Page { items: row.try_get_unchecked(0)?, next: row.try_get_unchecked(1)? })
        };
        rows.iter().map(decode_page).collect()
    }
}
