//! The locks and permits that a refresh or a release refers to.

use foldhash::{HashSet, fast::RandomState};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    FeatureId, FeatureIds, FeatureLock, FencingToken, InvalidValue, LockKind, LockType, LostLock,
    Mode, Operation, RefreshOutcome, Timestamp, lock_set::validate_kind,
};

/// Identifies a held lock or write permit. An entry of an acquire's request or response is accepted
/// unchanged.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[serde(expecting = "an object with a featureId")]
pub struct LockRef {
    pub feature_id: FeatureId,
    /// If both this and `operation` are omitted, all four lock types are selected.
    #[schema(nullable = false)]
    #[serde(rename = "type")]
    pub lock_type: Option<LockType>,
    /// Selects the write permit for this operation.
    #[schema(nullable = false)]
    pub operation: Option<Operation>,
    /// If present, only a lock with this fencing token is selected.
    #[schema(nullable = false)]
    pub fencing_token: Option<FencingToken>,
    /// Ignored.
    #[schema(nullable = false)]
    pub mode: Option<Mode>,
    /// Ignored.
    #[schema(nullable = false)]
    pub expires_at: Option<Timestamp>,
    /// Ignored.
    #[schema(nullable = false)]
    pub renewed: Option<bool>,
}

impl LockRef {
    pub fn new(feature_id: FeatureId, kind: LockKind) -> Self {
        let (lock_type, operation) = (kind.lock_type(), kind.operation());
        let (fencing_token, mode, expires_at, renewed) = Default::default();
        Self { feature_id, lock_type, operation, fencing_token, mode, expires_at, renewed }
    }

    pub fn kind(&self) -> LockKind {
        LockKind::from_fields(self.lock_type, self.operation)
    }
}

/// The locks to refresh or release.
#[derive(Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<LockRef>")]
pub struct LockRefs(Vec<LockRef>);

impl TryFrom<Vec<LockRef>> for LockRefs {
    type Error = InvalidValue;

    /// A list may exceed `FeatureIds::MAX` entries if it has no duplicates and at most that many
    /// features, because the largest acquire returns four locks per feature.
    fn try_from(refs: Vec<LockRef>) -> Result<Self, InvalidValue> {
        let max_count = FeatureIds::MAX;
        if refs.len() > max_count {
            let features: HashSet<_> = refs.iter().map(|entry| &entry.feature_id).collect();
            let locks: HashSet<_> =
                refs.iter().map(|entry| (&entry.feature_id, entry.kind())).collect();
            if features.len() > max_count || locks.len() < refs.len() {
                return Err(InvalidValue::new_count_exceeded(refs.len(), "entries", max_count));
            }
        }
        for entry in &refs {
            validate_kind(&entry.feature_id, entry.lock_type, entry.operation, entry.mode)?;
        }
        Ok(Self(refs))
    }
}

impl LockRefs {
    pub fn as_slice(&self) -> &[LockRef] {
        &self.0
    }

    pub fn iter_features(&self) -> impl Iterator<Item = &FeatureId> {
        self.0.iter().map(|entry| &entry.feature_id)
    }

    pub fn count_locks(&self) -> usize {
        self.0.iter().map(|entry| entry.kind().expand_types().count()).sum()
    }

    /// Partitions the requested locks into those in `refreshed` and those that are lost, in request
    /// order.
    pub fn partition_refreshed(&self, refreshed: Vec<FeatureLock>) -> RefreshOutcome {
        let mut still_held: IndexMap<_, _, RandomState> = IndexMap::default();
        let mut lost: IndexSet<_, RandomState> = IndexSet::default();
        let held: foldhash::HashMap<_, _> =
            refreshed.iter().map(|lock| ((&lock.feature_id, lock.kind()), lock)).collect();
        for requested in &self.0 {
            for kind in requested.kind().expand_types() {
                let key = (&requested.feature_id, kind);
                match held.get(&key) {
                    Some(&lock)
                        if requested
                            .fencing_token
                            .is_none_or(|token| token == lock.fencing_token) =>
                    {
                        still_held.insert(key, lock);
                    }
                    _ => {
                        lost.insert(key);
                    }
                }
            }
        }
        RefreshOutcome {
            renewed: still_held.into_values().cloned().collect(),
            lost: lost
                .into_iter()
                .map(|(id, kind)| LostLock {
                    feature_id: id.clone(),
                    lock_type: kind.lock_type(),
                    operation: kind.operation(),
                })
                .collect(),
        }
    }
}
