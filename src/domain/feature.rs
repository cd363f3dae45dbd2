//! Feature locks and write permits, and the processes that hold them.

use std::ops::Deref;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Conflict, FeatureId, InvalidValue, Name, Operation, ProcessName, Timestamp,
    id_list::sort_and_deduplicate,
    scalar::{keywords, ranged_integer},
};

keywords! {
    /// The part of a feature's data that a lock protects from changes.
    LockType { FeatureData, ObservationModification, ObservationDeletion, ObservationCreation }
}

keywords! {
    /// Any number of processes may hold `shared` locks on a feature, but an `exclusive` lock
    /// excludes every other process. `write` requests a write permit for one operation instead of a
    /// lock.
    Mode { Shared, Exclusive, Write }
}

keywords! {
    /// Why a request was refused: conflicting `locks`, conflicting write `permits`, or earlier
    /// `waiters`. `held` means that the process already holds the lock and sent `renew: false`.
    Cause { Held, Locks, Permits, Waiters }
}

ranged_integer! {
    /// A number that is greater than every earlier fencing token of the feature. It is not a
    /// secret.
    #[derive(sqlx::Type)]
    #[sqlx(transparent)]
    #[schema(minimum = 0, maximum = 9007199254740991_i64, examples(1798906954968001_i64))]
    FencingToken in 0..=(1 << 53) - 1
}

/// Selects among a process's locks and write permits on one feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockKind {
    AllLocks,
    Lock(LockType),
    Permit(Operation),
}

impl LockKind {
    pub fn from_fields(lock_type: Option<LockType>, operation: Option<Operation>) -> Self {
        operation.map(Self::Permit).or(lock_type.map(Self::Lock)).unwrap_or(Self::AllLocks)
    }

    pub fn lock_type(self) -> Option<LockType> {
        if let Self::Lock(lock_type) = self { Some(lock_type) } else { None }
    }

    pub fn operation(self) -> Option<Operation> {
        if let Self::Permit(operation) = self { Some(operation) } else { None }
    }

    /// Returns the name of the lock type or operation, or `None` for `AllLocks`.
    pub fn name(self) -> Option<&'static str> {
        self.lock_type().map(Into::into).or(self.operation().map(Into::into))
    }

    /// Expands `AllLocks` into the four lock types. Any other value yields itself.
    pub fn expand_types(self) -> impl Iterator<Item = Self> {
        let types = if self == Self::AllLocks { LockType::ALL } else { &[] };
        types.iter().copied().map(Self::Lock).chain((self != Self::AllLocks).then_some(self))
    }
}

/// A holder of feature locks. The same process name under two token names is two processes.
#[derive(Debug, Clone)]
pub struct Process {
    pub token_name: Name,
    pub name: ProcessName,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "featureId": "well-7", "type": "featureData", "mode": "shared",
    "expiresAt": Timestamp::LATER_EXAMPLE, "fencingToken": 1798906954968001_i64, "renewed": false,
})))]
pub struct FeatureLock {
    pub feature_id: FeatureId,
    /// Present for a lock, and absent for a write permit.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lock_type: Option<LockType>,
    /// Present for a write permit, and absent for a lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub operation: Option<Operation>,
    pub mode: Mode,
    pub expires_at: Timestamp,
    pub fencing_token: FencingToken,
    /// Whether the process already held the lock. If this is true for an acquire that is not a
    /// retry, two executions are using the same process name.
    pub renewed: bool,
}

impl FeatureLock {
    pub fn kind(&self) -> LockKind {
        LockKind::from_fields(self.lock_type, self.operation)
    }
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LostLock {
    pub feature_id: FeatureId,
    /// Present for a lock, and absent for a write permit.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub lock_type: Option<LockType>,
    /// Present for a write permit, and absent for a lock.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub operation: Option<Operation>,
}

#[derive(Debug)]
pub enum Acquisition {
    Granted(Vec<FeatureLock>),
    Refused(Vec<Conflict>),
}

/// The result of a refresh.
#[derive(Debug)]
pub struct RefreshOutcome {
    pub renewed: Vec<FeatureLock>,
    pub lost: Vec<LostLock>,
}

#[derive(Debug)]
pub enum ReadRights {
    AllFeatures,
    Features(Vec<FeatureId>),
}

/// The features of one request, sorted and without duplicates.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Vec<FeatureId>")]
pub struct FeatureIds(Vec<FeatureId>);

impl FeatureIds {
    pub const MAX: usize = 10_000;

    pub fn into_vec(self) -> Vec<FeatureId> {
        self.0
    }
}

impl TryFrom<Vec<FeatureId>> for FeatureIds {
    type Error = InvalidValue;

    fn try_from(ids: Vec<FeatureId>) -> Result<Self, InvalidValue> {
        sort_and_deduplicate(ids, "feature ids", Self::MAX).map(Self)
    }
}

impl Deref for FeatureIds {
    type Target = [FeatureId];

    fn deref(&self) -> &[FeatureId] {
        &self.0
    }
}
