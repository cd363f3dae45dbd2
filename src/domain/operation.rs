//! The operations on a feature, and the locks that block them.

use super::{LockType, Timestamp, scalar::keywords};

// The view `holdfast.blocking_rule` defines which lock types block each operation.
keywords! {
    /// An operation that an application performs on a feature or its observations.
    Operation {
        ReadFeature,
        ReadObservations,
        ModifyBaseData,
        ModifyCalculationData,
        ModifyTypeSpecificData,
        ModifySpatialData,
        ApproveFeature,
        CommentFeature,
        DeleteFeature,
        CreateObservation,
        ModifyObservation,
        ApproveObservations,
        CommentObservation,
        DeleteObservation,
    }
}

/// The live locks that block one operation on one feature.
#[derive(Debug, Clone)]
pub struct BlockingLocks {
    pub lock_types: Vec<LockType>,
    /// The expiry of the last of these locks.
    pub last_expiry: Timestamp,
}

/// The operations that are blocked on one feature.
#[derive(Debug, Clone, Default)]
pub struct BlockedOperations(pub Vec<(Operation, BlockingLocks)>);

impl BlockedOperations {
    /// Returns `None` if `operation` is allowed.
    pub fn get_blocking_locks(&self, operation: Operation) -> Option<&BlockingLocks> {
        self.0.iter().find(|(blocked, _)| *blocked == operation).map(|(_, locks)| locks)
    }
}
