//! The summary of a batch run's live holds.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CurationLock, Name, RunId, Timestamp, page::json_cursor};

/// A batch run that holds datasets. `runId` and `tokenName` together identify it. `lastActiveAt` and
/// `expiresAt` are the latest among its holds. `tokenName` is null for holds that were acquired before
/// holdfast recorded it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "runId": "run-2027-01-02", "agentName": "tagger", "tokenName": "curation-agent", "datasetCount": 250,
    "lastActiveAt": Timestamp::EXAMPLE, "expiresAt": Timestamp::LATER_EXAMPLE,
})))]
pub struct Run {
    pub run_id: RunId,
    #[schema(required)]
    pub agent_name: Option<Name>,
    #[schema(required)]
    pub token_name: Option<Name>,
    #[schema(minimum = 1)]
    pub dataset_count: i64,
    pub last_active_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Run {
    /// Summarizes one lock. Returns `None` unless it has a run's hold with a run id.
    pub fn from_lock(lock: CurationLock) -> Option<Self> {
        let (times, run) = lock.run_hold?;
        Some(Self {
            run_id: run.run_id?,
            agent_name: run.agent_name,
            token_name: run.token_name,
            dataset_count: 1,
            last_active_at: times.last_active_at,
            expires_at: times.expires_at,
        })
    }

    /// Adds the summary of other holds of the same run.
    pub fn add_holds(&mut self, other: Self) {
        self.agent_name = self.agent_name.take().max(other.agent_name);
        self.dataset_count += other.dataset_count;
        self.last_active_at = self.last_active_at.max(other.last_active_at);
        self.expires_at = self.expires_at.max(other.expires_at);
    }

    pub fn to_cursor(&self) -> RunCursor {
        RunCursor((self.run_id.clone(), self.token_name.clone()))
    }
}

/// A pagination cursor for the list of runs: a run id and a token name, as a JSON array.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunCursor(pub (RunId, Option<Name>));

json_cursor!(RunCursor);
