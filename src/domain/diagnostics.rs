//! The list of processes, with which an admin finds a job that failed to release its locks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Name, ProcessName, Timestamp, page::json_cursor};

/// A process that holds live locks or write permits. Its features are not identified.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "tokenName": "importer", "process": "job-1", "features": 3,
    "lastActiveAt": Timestamp::EXAMPLE, "expiresAt": Timestamp::LATER_EXAMPLE,
})))]
pub struct FeatureProcess {
    pub token_name: Name,
    pub process: ProcessName,
    /// The number of features on which the process holds a lock or a write permit.
    #[schema(minimum = 1)]
    pub features: i64,
    /// The time of the process's last acquire or refresh.
    pub last_active_at: Timestamp,
    pub expires_at: Timestamp,
}

/// A pagination cursor for the list of processes: a token name and a process name, as a JSON array.
#[derive(Debug)]
pub struct ProcessCursor(pub (Name, ProcessName));

json_cursor!(ProcessCursor);
