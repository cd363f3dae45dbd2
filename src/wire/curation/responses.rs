//! The response bodies of the curation routes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{CurationLock, CurationOutcome, DatasetId, HoldTimes, Name, RunId, Timestamp};
use crate::wire::{Problem, get_example};

/// A dataset's curation lock. On a free dataset, `locked` and `inPerson` are false and the lock's
/// other fields are null.
///
/// A lock has up to two holds under the name `lockedBy`, each with its own lease: the person's, and
/// one batch run's. `personHold` and `runHold` have the times of each while it is live, and the
/// lock's own `lockedAt`, `lastActiveAt` and `expiresAt` are the later of the two. `runId` and
/// `agentName` describe the run's hold. `stolenFrom` and `stolenAt` are set if the holder stole the
/// lock.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "datasetId": 42, "locked": true, "lockedBy": "alice", "lockedAt": Timestamp::EXAMPLE,
    "lastActiveAt": Timestamp::EXAMPLE, "expiresAt": Timestamp::LATER_EXAMPLE,
    "stolenFrom": null, "stolenAt": null, "runId": null, "agentName": null, "inPerson": true,
    "personHold": get_example::<HoldTimes>(), "runHold": null,
})))]
pub struct Lock {
    pub dataset_id: DatasetId,
    pub locked: bool,
    #[schema(required)]
    pub locked_by: Option<Name>,
    #[schema(required)]
    pub locked_at: Option<Timestamp>,
    #[schema(required)]
    pub last_active_at: Option<Timestamp>,
    #[schema(required)]
    pub expires_at: Option<Timestamp>,
    #[schema(required)]
    pub stolen_from: Option<Name>,
    #[schema(required)]
    pub stolen_at: Option<Timestamp>,
    #[schema(required)]
    pub run_id: Option<RunId>,
    #[schema(required)]
    pub agent_name: Option<Name>,
    /// Whether the person's hold is live. A run may hold the lock at the same time.
    pub in_person: bool,
    #[schema(required)]
    pub person_hold: Option<HoldTimes>,
    #[schema(required)]
    pub run_hold: Option<HoldTimes>,
}

impl Lock {
    pub fn new(dataset_id: DatasetId, lock: Option<CurationLock>) -> Self {
        let free = Self {
            dataset_id,
            locked: false,
            locked_by: None,
            locked_at: None,
            last_active_at: None,
            expires_at: None,
            stolen_from: None,
            stolen_at: None,
            run_id: None,
            agent_name: None,
            in_person: false,
            person_hold: None,
            run_hold: None,
        };
        lock.map_or(free, Self::from)
    }
}

/// Formats the lock as, for example, `dataset 42 is held by bob in run 7`.
impl std::fmt::Display for Lock {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "dataset {} is ", self.dataset_id)?;
        let Some(name) = &self.locked_by else { return write!(formatter, "free") };
        let person = if self.in_person { " in person and" } else { "" };
        match (&self.run_id, &self.agent_name) {
            (None, None) => write!(formatter, "held by {name}"),
            (Some(run), _) => write!(formatter, "held by {name}{person} in run {run}"),
            (None, Some(agent)) => write!(formatter, "held by {name}{person} in a job of {agent}"),
        }
    }
}

impl From<CurationLock> for Lock {
    fn from(lock: CurationLock) -> Self {
        let locked_at = lock.get_latest_time(|hold| hold.locked_at);
        let last_active_at = lock.get_latest_time(|hold| hold.last_active_at);
        let expires_at = lock.get_latest_time(|hold| hold.expires_at);
        let (run_hold, run) = lock.run_hold.unzip();
        let (run_id, agent_name) = run.map_or((None, None), |run| (run.run_id, run.agent_name));
        Self {
            dataset_id: lock.dataset_id,
            locked: true,
            locked_by: Some(lock.locked_by),
            locked_at,
            last_active_at,
            expires_at,
            stolen_from: lock.stolen_from,
            stolen_at: lock.stolen_at,
            run_id,
            agent_name,
            in_person: lock.person_hold.is_some(),
            person_hold: lock.person_hold,
            run_hold,
        }
    }
}

impl From<CurationOutcome> for Lock {
    fn from(outcome: CurationOutcome) -> Self {
        Self::new(outcome.dataset_id, outcome.lock)
    }
}

/// A refusal, with the fields of the dataset's current lock next to `error`.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct LockRefusal {
    pub error: Problem,
    #[serde(flatten)]
    pub lock: Lock,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Released {
    pub released: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(examples(json!({"released": true, "lock": get_example::<Lock>()})))]
pub struct ForceReleased {
    pub released: bool,
    /// The lock that was released.
    #[schema(required)]
    pub lock: Option<Lock>,
}

/// Who holds a dataset, relative to `username`. That user may commit if neither `heldByOther` nor
/// `heldByOwnRun` is true.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub held: bool,
    /// Whether a name other than `username` holds the lock.
    pub held_by_other: bool,
    /// Whether a run holds the lock under `username`, other than the run that the request selects.
    pub held_by_own_run: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(examples(json!({"granted": true, "reason": null, "lock": get_example::<Lock>()})))]
pub struct Acquired {
    pub granted: bool,
    #[schema(required)]
    pub reason: Option<RefusalReason>,
    /// The caller's lock if it was granted, and otherwise the current holder's.
    pub lock: Lock,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum RefusalReason {
    HeldByAnother,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(examples(json!({"refreshed": true, "lock": get_example::<Lock>()})))]
pub struct Refreshed {
    pub refreshed: bool,
    /// The dataset's current lock, whether or not it was refreshed.
    pub lock: Lock,
}

/// Whether a lock was released.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(examples(true))]
pub struct WasReleased(pub bool);
