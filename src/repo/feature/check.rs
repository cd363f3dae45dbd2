//! The batched statement that finds which operations are blocked on a feature.

use std::sync::Arc;

use sqlx::{Row, postgres::PgRow};

use super::{holder::HolderKey, hot_features::HotFeatures};
use crate::{
    db::{
        Query,
        batch::{BatchItem, RowHash, Statement},
        build_call,
    },
    domain::{BlockedOperations, BlockingLocks, FeatureId, Operation},
};

pub(super) struct CheckOperations {
    pub hot_features: Arc<HotFeatures>,
}

pub(super) struct OperationCheckRequest {
    pub feature_ids: Vec<FeatureId>,
    /// `None` checks every operation.
    pub operation: Option<Operation>,
    /// The requesting process. No operation is blocked on a feature that it holds exclusively.
    pub requester: Option<HolderKey>,
}

impl BatchItem for OperationCheckRequest {
    fn row_count(&self) -> usize {
        self.feature_ids.len()
    }

    fn row_set_hash(&self) -> RowHash {
        RowHash::new(&self.feature_ids)
    }
}

impl Statement for CheckOperations {
    type Item = OperationCheckRequest;
    type Outcome = Vec<BlockedOperations>;

    fn is_slow(&self, request: &OperationCheckRequest) -> bool {
        self.hot_features.contains_any(&request.feature_ids)
    }

    fn build_query(items: &[&OperationCheckRequest], _: i32) -> Query {
        let checks = items.iter().flat_map(|request| {
            request.feature_ids.iter().map(|id| (id, request.operation, request.requester))
        });
        let (feature_ids, operations, requesters): (Vec<&FeatureId>, Vec<_>, Vec<_>) =
            checks.collect();
        build_call(
            "SELECT check_number, lock_count, operation, blocked_by, blocked_until
             FROM holdfast.find_blocked_operations($1, $2, $3, $4)",
        )
        .bind(feature_ids)
        .bind(operations)
        .bind(requesters)
    }

    fn decode_outcomes(
        &self,
        items: &[&OperationCheckRequest],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<Self::Outcome>> {
        let feature_ids = Vec::from_iter(items.iter().flat_map(|request| &request.feature_ids));
        let mut results = vec![BlockedOperations::default(); feature_ids.len()];
        for row in rows {
            let check_index = (row.try_get_unchecked::<i64, _>(0)? as usize).wrapping_sub(1);
            self.hot_features.record_lock_count(
                feature_ids.get(check_index).ok_or(sqlx::Error::RowNotFound)?,
                row.try_get_unchecked(1)?,
            );
            if let Some(operation) = row.try_get_unchecked(2)? {
                let locks = BlockingLocks {
                    lock_types: row.try_get_unchecked(3)?,
                    last_expiry: row.try_get_unchecked(4)?,
                };
                results[check_index].0.push((operation, locks));
            }
        }
        let mut results = results.into_iter();
        Ok(items
            .iter()
            .map(|request| results.by_ref().take(request.row_count()).collect())
            .collect())
    }
}
