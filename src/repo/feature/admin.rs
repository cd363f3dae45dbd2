//! The lists with which an admin finds out why a feature is locked.

use super::{FeatureLocks, status::LockCounts};
use crate::{
    db::{Result, build_call, decode_column, packed::unpack_rows},
    domain::{FeatureId, FeatureProcess, LockedFeature, Page, ProcessCursor},
};

impl FeatureLocks {
    /// Returns one page of the features that have locks or write permits, sorted by id.
    pub async fn list_locked_features(
        &self,
        after: Option<FeatureId>,
        page_size: usize,
    ) -> Result<Page<LockedFeature, FeatureId>> {
        let sql = "SELECT now, lock_counts FROM holdfast.list_locked_features($1, $2, $3)";
        let build_query = || build_call(sql).bind(&after).bind(page_size as i32);
        let rows = self.database.read_page(build_query, page_size).await?;
        let seen_at = decode_column(&rows, "now")?;
        let statuses =
            LockCounts::from_column(&rows, "lock_counts")?.into_sorted_statuses().into_iter();
        let features = statuses.map(|status| LockedFeature { status, seen_at }).collect();
        Ok(Page::from_items(features, page_size, |feature| feature.status.feature_id.clone()))
    }

    /// Returns one page of the processes that hold locks, sorted by name. The list ends when the
    /// statement finds no row; an earlier page may be short or empty.
    pub async fn list_processes(
        &self,
        after: Option<ProcessCursor>,
        page_size: usize,
    ) -> Result<Page<FeatureProcess, ProcessCursor>> {
        let (token_name, process) = after.map(|cursor| cursor.0).unzip();
        let sql = "SELECT holdfast.list_feature_processes($1, $2, $3, $4)";
        let build_query =
            || build_call(sql).bind(&token_name).bind(&process).bind(page_size as i32);
        let rows = self.database.read_page(build_query, page_size).await?;
        let process_rows = unpack_rows(&rows, 0, |fields| {
            let names = (fields.read_required()?, fields.read_required()?);
            Some((names, fields.read_required()?, fields.read_nullable()?, fields.read_nullable()?))
        })?;
        let next = process_rows.last().map(|(names, ..)| ProcessCursor(Clone::clone(names)));
        // The times are null for a process whose locks have all expired.
        let live_processes = process_rows.into_iter().filter_map(
            |((token_name, process), features, last_active_at, expires_at)| {
                let (last_active_at, expires_at) = (last_active_at?, expires_at?);
                Some(FeatureProcess { token_name, process, features, last_active_at, expires_at })
            },
        );
        Ok(Page { items: live_processes.collect(), next })
    }
}
