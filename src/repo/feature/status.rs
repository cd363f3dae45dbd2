//! The batched statement that reads features' statuses, and the decoder for their lock counts.

use std::sync::Arc;

use foldhash::HashMap;
use sqlx::{ColumnIndex, postgres::PgRow};

use super::hot_features::HotFeatures;
use crate::{
    db::{Query, batch::Statement, build_call, packed::unpack_rows},
    domain::{FeatureId, Status},
};

pub(super) struct ReadStatus {
    pub hot_features: Arc<HotFeatures>,
}

impl Statement for ReadStatus {
    type Item = Vec<FeatureId>;
    type Outcome = Vec<Status>;

    fn is_slow(&self, feature_ids: &Self::Item) -> bool {
        self.hot_features.contains_any(feature_ids)
    }

    fn build_query(items: &[&Self::Item], _: i32) -> Query {
        let feature_ids: Vec<_> = items.iter().copied().flatten().collect();
        build_call("SELECT holdfast.get_feature_status($1, $2)").bind(feature_ids)
    }

    fn decode_outcomes(
        &self,
        items: &[&Self::Item],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>> {
        let lock_counts = LockCounts::from_column(rows, 0)?;
        for (feature_id, status) in &lock_counts.0 {
            self.hot_features.record_lock_count(feature_id, status.locks.count_locks());
        }
        Ok(items
            .iter()
            .map(|ids| ids.iter().map(|id| lock_counts.get_status(id)).collect())
            .collect())
    }
}

/// The statuses of the features that have locks, writers or waiters.
pub(super) struct LockCounts(HashMap<FeatureId, Status>);

impl LockCounts {
    /// Decodes the rows that `holdfast.encode_lock_counts` has packed into `column`. A row without a
    /// lock type counts writers or waiters.
    pub fn from_column(rows: &[PgRow], column: impl ColumnIndex<PgRow>) -> sqlx::Result<Self> {
        let counts = unpack_rows(rows, column, |fields| {
            let (id, lock_type, mode) =
                (fields.read_required()?, fields.read_nullable()?, fields.read_required()?);
            Some((
                id,
                lock_type,
                mode,
                fields.read_required()?,
                fields.read_nullable()?,
                fields.read_required()?,
            ))
        })?;
        let mut statuses = HashMap::<FeatureId, _>::default();
        for (id, lock_type, mode, count, last_expiry, is_writing) in counts {
            let status =
                statuses.entry(id).or_insert_with_key(|id| Status::new_unlocked(id.clone()));
            match lock_type {
                Some(lock_type) => {
                    *status.locks.get_count_mut(lock_type, mode) = count;
                    (status.locked, status.expires_at) = (true, status.expires_at.max(last_expiry));
                }
                None if is_writing => status.writing = true,
                None => status.waiting = count,
            }
        }
        Ok(Self(statuses))
    }

    pub fn get_status(&self, feature_id: &FeatureId) -> Status {
        self.0.get(feature_id).cloned().unwrap_or_else(|| Status::new_unlocked(feature_id.clone()))
    }

    pub fn into_sorted_statuses(self) -> Vec<Status> {
        let mut statuses: Vec<_> = self.0.into_values().collect();
        statuses.sort_unstable_by(|left, right| left.feature_id.cmp(&right.feature_id));
        statuses
    }
}
