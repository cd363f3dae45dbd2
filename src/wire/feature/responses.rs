//! The response bodies of the feature routes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, Ref, RefOr, Schema},
};

use crate::{
    domain::{BlockingLocks, Conflict, FeatureId, LockType, LostLock, Name, Operation, Timestamp},
    wire::Problem,
};

#[derive(Debug, Serialize, ToSchema)]
pub struct FeatureRefusal {
    pub error: Problem,
    pub conflicts: Vec<Conflict>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct LocksLost {
    pub error: Problem,
    pub lost: Vec<LostLock>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleasedCount {
    /// How many live locks were released.
    #[schema(minimum = 0)]
    pub released: i64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "allowed": false, "blockedBy": ["featureData"], "blockedUntil": Timestamp::LATER_EXAMPLE,
})))]
pub struct Verdict {
    pub allowed: bool,
    /// The types of the live locks that block the operation.
    pub blocked_by: Vec<LockType>,
    /// The expiry of the last lock that blocks the operation, or null if it is allowed. The holder
    /// may release or refresh that lock before then.
    #[schema(required)]
    pub blocked_until: Option<Timestamp>,
}

impl From<Option<&BlockingLocks>> for Verdict {
    fn from(locks: Option<&BlockingLocks>) -> Self {
        Self {
            allowed: locks.is_none(),
            blocked_by: locks.map(|locks| locks.lock_types.clone()).unwrap_or_default(),
            blocked_until: locks.map(|locks| locks.last_expiry),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FeatureOperations {
    pub feature_id: FeatureId,
    pub operations: VerdictsByOperation,
}

/// The schema declares one field per operation, so that generated clients have typed access to
/// each.
#[derive(Debug, Serialize, Deserialize)]
pub struct VerdictsByOperation(pub BTreeMap<Operation, Verdict>);

impl ToSchema for VerdictsByOperation {}

impl PartialSchema for VerdictsByOperation {
    fn schema() -> RefOr<Schema> {
        let names = Operation::ALL.iter().map(<&str>::from);
        let object = names.fold(ObjectBuilder::new(), |object, name| {
            object.property(name, Ref::from_schema_name(Verdict::name())).required(name)
        });
        object.into()
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({"reader": "alice", "allFeatures": false, "featureIds": ["well-7"]})))]
pub struct ReaderRights {
    pub reader: Name,
    pub all_features: bool,
    /// Empty if `allFeatures` is true.
    pub feature_ids: Vec<FeatureId>,
}
