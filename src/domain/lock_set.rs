//! The locks and permits that an acquire requests.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

use super::{FeatureId, FeatureIds, InvalidValue, LockKind, LockType, Mode, Operation};

/// Returns the locks or the permit that an entry selects. Fails if its fields contradict each
/// other.
pub(super) fn validate_kind(
    feature: &FeatureId,
    lock_type: Option<LockType>,
    operation: Option<Operation>,
    mode: Option<Mode>,
) -> Result<LockKind, InvalidValue> {
    let reason = match (lock_type, operation, mode) {
        (_, None, Some(Mode::Write)) => "has mode=write, which requires an operation",
        (Some(_), Some(_), _) => {
            "has both type and operation; pass type for a lock, or operation for a write permit"
        }
        (_, Some(_), Some(Mode::Shared | Mode::Exclusive)) => {
            "has an operation, which requires mode=write"
        }
        _ => return Ok(LockKind::from_fields(lock_type, operation)),
    };
    Err(InvalidValue(format!("the entry for feature {feature} {reason}")))
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[serde(expecting = "an object with a featureId and a mode")]
pub struct WantedLock {
    pub feature_id: FeatureId,
    /// The lock type. If omitted, all four types are requested. A write permit has none.
    #[schema(nullable = false)]
    #[serde(rename = "type")]
    pub lock_type: Option<LockType>,
    pub mode: Mode,
    /// The operation that a write permit allows. Required with the mode `write`, and invalid
    /// otherwise.
    #[schema(nullable = false)]
    pub operation: Option<Operation>,
}

impl WantedLock {
    /// `mode` is ignored for a permit, whose mode is always `Write`.
    pub fn new(feature_id: FeatureId, kind: LockKind, mode: Mode) -> Self {
        let (lock_type, operation) = (kind.lock_type(), kind.operation());
        Self { feature_id, lock_type, mode: operation.map_or(mode, |_| Mode::Write), operation }
    }
}

/// The requested locks by feature, in request order. A lock requested in both modes is exclusive.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Vec<WantedLock>")]
pub struct LockSet(IndexMap<FeatureId, FeatureRequest, RandomState>);

#[derive(Debug, Default)]
struct FeatureRequest {
    mode_by_type: [Option<Mode>; 4],
    permits: Vec<Operation>,
}

impl TryFrom<Vec<WantedLock>> for LockSet {
    type Error = InvalidValue;

    fn try_from(entries: Vec<WantedLock>) -> Result<Self, InvalidValue> {
        if entries.len() > FeatureIds::MAX {
            return Err(InvalidValue::new_count_exceeded(
                entries.len(),
                "entries",
                FeatureIds::MAX,
            ));
        }
        let mut features =
            IndexMap::with_capacity_and_hasher(entries.len(), RandomState::default());
        for WantedLock { feature_id, lock_type, mode, operation } in entries {
            let kind = validate_kind(&feature_id, lock_type, operation, Some(mode))?;
            let requested: &mut FeatureRequest = features.entry(feature_id).or_default();
            requested
                .permits
                .extend(operation.filter(|operation| !requested.permits.contains(operation)));
            for lock_type in kind.expand_types().filter_map(LockKind::lock_type) {
                let strongest = &mut requested.mode_by_type[lock_type as usize];
                *strongest = Some(mode).max(*strongest);
            }
        }
        Ok(Self(features))
    }
}

impl Serialize for LockSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries = self.iter_entries();
        serializer
            .collect_seq(entries.map(|(id, kind, mode)| WantedLock::new(id.clone(), kind, mode)))
    }
}

impl LockSet {
    pub fn feature_count(&self) -> usize {
        self.0.len()
    }

    /// Returns each feature with its strongest requested mode. A request for both locks and permits
    /// on one feature counts as exclusive.
    pub fn iter_features(&self) -> impl Iterator<Item = (&FeatureId, Mode)> {
        self.0.iter().map(|(id, requested)| {
            let strongest = requested.mode_by_type.into_iter().flatten().max();
            let combine_with_permits =
                |mode| if requested.permits.is_empty() { mode } else { Mode::Exclusive };
            (id, strongest.map_or(Mode::Write, combine_with_permits))
        })
    }

    /// Returns each requested lock and permit once. Four locks of one mode become one
    /// `LockKind::AllLocks`.
    pub fn iter_entries(&self) -> impl Iterator<Item = (&FeatureId, LockKind, Mode)> {
        self.0.iter().flat_map(|(id, FeatureRequest { mode_by_type, permits })| {
            let is_uniform = mode_by_type.iter().all(|mode| *mode == mode_by_type[0]);
            let typed = LockType::ALL.iter().zip(mode_by_type).take(if is_uniform { 1 } else { 4 });
            let locks = typed.filter_map(move |(&lock_type, &mode)| {
                Some((
                    id,
                    if is_uniform { LockKind::AllLocks } else { LockKind::Lock(lock_type) },
                    mode?,
                ))
            });
            locks.chain(
                permits
                    .iter()
                    .map(move |&operation| (id, LockKind::Permit(operation), Mode::Write)),
            )
        })
    }

    pub fn get_feature_index(&self, feature: &FeatureId) -> Option<usize> {
        self.0.get_index_of(feature)
    }
}
