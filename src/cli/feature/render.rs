//! Renders feature locks, statuses and verdicts as tables.

use std::fmt::Display;

use crate::{
    cli::output::{format_cell, render_table},
    domain::{Counts, Status},
    wire::{FeatureLockList, Verdict},
};

/// The header for the rows of `format_status_row`.
pub const STATUS_COLUMNS: [&str; 9] = [
    "FEATURE",
    "STATE",
    "DATA",
    "OBS. MODIFICATION",
    "OBS. DELETION",
    "OBS. CREATION",
    "WAITING",
    "EXPIRES",
    "WRITING",
];

pub fn format_status_row(status: &Status) -> [String; 9] {
    let format_counts = |counts| match counts {
        Counts { exclusive: 1.., .. } => "exclusive".into(),
        Counts { shared, .. } => format_cell((shared > 0).then(|| format!("{shared} shared"))),
    };
    [
        status.feature_id.to_string(),
        if status.locked { "locked" } else { "free" }.into(),
        format_counts(status.locks.feature_data),
        format_counts(status.locks.observation_modification),
        format_counts(status.locks.observation_deletion),
        format_counts(status.locks.observation_creation),
        status.waiting.to_string(),
        format_cell(status.expires_at),
        format_cell(status.writing.then_some("yes")),
    ]
}

pub fn render_lock_table(locks: &FeatureLockList) -> String {
    let rows = locks.data.iter().map(|lock| {
        [
            lock.feature_id.to_string(),
            format_cell(lock.kind().name()),
            lock.mode.to_string(),
            lock.fencing_token.to_string(),
            lock.expires_at.to_string(),
        ]
    });
    render_table(["FEATURE", "TYPE", "MODE", "FENCING TOKEN", "EXPIRES"], rows)
}

/// Each verdict has a key, a feature id or an operation, which goes in the column `key_header`.
pub fn render_verdict_table<'a>(
    key_header: &'static str,
    verdicts: impl Iterator<Item = (impl Display, &'a Verdict)>,
) -> String {
    let rows = verdicts.map(|(key, verdict)| {
        let blocking_types: Vec<&str> = verdict.blocked_by.iter().map(Into::into).collect();
        [
            key.to_string(),
            if verdict.allowed { "allowed" } else { "blocked" }.into(),
            format_cell((!blocking_types.is_empty()).then(|| blocking_types.join(","))),
            format_cell(verdict.blocked_until),
        ]
    });
    render_table([key_header, "STATE", "BLOCKED BY", "BLOCKED UNTIL"], rows)
}
