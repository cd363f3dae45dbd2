//! A feature's lock status, which never identifies the holders.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Cause, FeatureId, LockType, Mode, Timestamp};

/// A feature's lock counts. They do not identify the holders.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "featureId": "well-7", "locked": false, "expiresAt": null, "writing": false, "waiting": 0,
    "locks": CountsByType::default(),
})))]
pub struct Status {
    pub feature_id: FeatureId,
    pub locked: bool,
    /// When the feature's last lock expires, unless it is refreshed.
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
    /// Whether the feature has a live write permit.
    pub writing: bool,
    /// The number of requests that are waiting for this feature.
    #[schema(minimum = 0)]
    pub waiting: i64,
    pub locks: CountsByType,
}

impl Status {
    pub fn new_unlocked(feature_id: FeatureId) -> Self {
        Self {
            feature_id,
            locked: false,
            expires_at: None,
            writing: false,
            waiting: 0,
            locks: CountsByType::default(),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CountsByType {
    pub feature_data: Counts,
    pub observation_modification: Counts,
    pub observation_deletion: Counts,
    pub observation_creation: Counts,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    #[schema(minimum = 0)]
    pub shared: i64,
    #[schema(minimum = 0)]
    pub exclusive: i64,
}

impl CountsByType {
    pub fn count_locks(&self) -> i64 {
        let counts_by_type = [
            self.feature_data,
            self.observation_modification,
            self.observation_deletion,
            self.observation_creation,
        ];
        counts_by_type.iter().map(|counts| counts.shared + counts.exclusive).sum()
    }

    pub fn get_count_mut(&mut self, lock_type: LockType, mode: Mode) -> &mut i64 {
        let counts = match lock_type {
            LockType::FeatureData => &mut self.feature_data,
            LockType::ObservationModification => &mut self.observation_modification,
            LockType::ObservationDeletion => &mut self.observation_deletion,
            LockType::ObservationCreation => &mut self.observation_creation,
        };
        if mode == Mode::Shared { &mut counts.shared } else { &mut counts.exclusive }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockedFeature {
    #[serde(flatten)]
    pub status: Status,
    /// When the status was read. Pass it to a force-release to release only the locks granted at or
    /// before this time.
    pub seen_at: Timestamp,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Conflict {
    #[serde(flatten)]
    pub status: Status,
    pub cause: Cause,
}
