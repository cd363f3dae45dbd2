//! Lists the batch runs that hold datasets.
//!
//! Each statement reads a bounded number of rows, so the totals of a large run are summed over several.

use std::collections::{BTreeMap, btree_map::Entry};

use super::read::CurationReader;
use crate::{
    db::{Result, build_call, decode_column, packed::unpack_rows},
    domain::{DatasetId, LockFilter, Page, Run, RunCursor, RunId},
};

const ROWS_PER_SCAN: usize = 5000;

/// The totals so far of the runs that come after the cursor `after`.
struct RunTotals {
    after: Option<RunCursor>,
    runs: BTreeMap<RunCursor, Run>,
}

impl RunTotals {
    fn add_runs(&mut self, runs: impl IntoIterator<Item = Run>) {
        for run in runs {
            match self.runs.entry(run.to_cursor()) {
                Entry::Occupied(mut entry) => entry.get_mut().add_holds(run),
                Entry::Vacant(entry) if Some(entry.key()) > self.after.as_ref() => {
                    entry.insert(run);
                }
                Entry::Vacant(_) => {}
            }
        }
    }
}

impl CurationReader {
    /// Returns one page of the runs, sorted by run id and token name. If `dataset_ids` is given, it
    /// must be ascending, and only the holds on those datasets count.
    pub async fn list_runs(
        &self,
        dataset_ids: Option<&[DatasetId]>,
        after: Option<RunCursor>,
        page_size: usize,
    ) -> Result<Page<Run, RunCursor>> {
        let mut totals = RunTotals { after, runs: BTreeMap::new() };
        match dataset_ids {
            Some(dataset_ids) => self.scan_datasets(dataset_ids, &mut totals).await?,
            None => self.scan_run_index(page_size, &mut totals).await?,
        }
        let runs = totals.runs.into_values().take(page_size).collect();
        Ok(Page::from_items(runs, page_size, Run::to_cursor))
    }

    async fn scan_datasets(&self, dataset_ids: &[DatasetId], totals: &mut RunTotals) -> Result<()> {
        for chunk in dataset_ids.chunks(ROWS_PER_SCAN) {
            let page = self.list_active_locks(Some(chunk), &LockFilter::ANY, None, chunk.len());
            totals.add_runs(page.await?.items.into_iter().filter_map(Run::from_lock));
        }
        Ok(())
    }

    /// Scans until the totals of the first `run_count` runs are complete, or the index ends.
    async fn scan_run_index(&self, run_count: usize, totals: &mut RunTotals) -> Result<()> {
        // The cursor's run id is scanned again, because a later token name may use it too.
        let mut after_run_id = totals.after.as_ref().map(|RunCursor((run_id, _))| run_id.clone());
        let mut after_dataset_id = DatasetId(-1);
        loop {
            let build_query = || {
                build_call("SELECT * FROM holdfast.summarize_runs($1, $2, $3, $4)")
                    .bind(after_run_id.as_ref().map_or("", RunId::as_str))
                    .bind(after_dataset_id)
                    .bind(ROWS_PER_SCAN as i32)
            };
            let rows = self.database.read_page(build_query, ROWS_PER_SCAN).await?;
            totals.add_runs(unpack_rows(&rows, "runs", |fields| {
                Some(Run {
                    run_id: fields.read_required()?,
                    agent_name: fields.read_nullable()?,
                    token_name: fields.read_nullable()?,
                    dataset_count: fields.read_required()?,
                    last_active_at: fields.read_required()?,
                    expires_at: fields.read_required()?,
                })
            })?);
            let Some(last_run_id) = decode_column(&rows, "last_run_id")? else { return Ok(()) };
            if totals.runs.values().nth(run_count - 1).is_some_and(|run| run.run_id < last_run_id) {
                return Ok(());
            }
            after_run_id = Some(last_run_id);
            after_dataset_id = decode_column(&rows, "last_dataset_id")?;
        }
    }
}
