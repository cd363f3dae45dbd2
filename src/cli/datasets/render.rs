//! Renders curation locks and runs as tables and sentences.

use serde::Serialize;

use crate::{
    cli::{
        client::Client,
        output::{OutputFormat, escape_control_characters, format_cell, print_line, render_table},
        time::format_interval,
    },
    domain::{DatasetId, Run, Timestamp},
    wire::Lock,
};

const LOCK_COLUMNS: [&str; 13] = [
    "DATASET",
    "STATE",
    "HOLDER",
    "LEFT",
    "IDLE",
    "RUN",
    "AGENT",
    "STOLEN FROM",
    "IN PERSON",
    "PERSON LEFT",
    "PERSON IDLE",
    "RUN LEFT",
    "RUN IDLE",
];
/// The last columns have the times of each hold. They are shown only if some lock has both holds.
const PER_HOLD_COLUMN_COUNT: usize = 4;

/// Prints `reply` as JSON, or a table of `locks`, each paired with the text for its STATE column.
pub async fn print_locks<'a>(
    client: &Client,
    format: OutputFormat,
    reply: &impl Serialize,
    locks: impl Iterator<Item = (&'a str, &'a Lock)>,
) -> anyhow::Result<()> {
    if format.json {
        return print_line(serde_json::to_string(reply)?);
    }
    // If this request fails, the outcomes are still printed, without LEFT and IDLE.
    let now = client.get_database_time().await.ok();
    let format_interval_cell = |start: Option<_>, end| {
        format_cell(start.zip(end).map(|(start, end)| format_interval(start, end)))
    };
    let locks = Vec::from_iter(locks);
    let has_two_holds = locks.iter().any(|(_, lock)| lock.in_person && lock.run_hold.is_some());
    let column_count = LOCK_COLUMNS.len() - if has_two_holds { 0 } else { PER_HOLD_COLUMN_COUNT };
    let rows = locks.into_iter().map(|(state, lock)| {
        let cells = [
            lock.dataset_id.to_string(),
            state.into(),
            format_cell(lock.locked_by.as_ref()),
            format_interval_cell(now, lock.expires_at),
            format_interval_cell(lock.last_active_at, now),
            format_cell(lock.run_id.as_ref()),
            format_cell(lock.agent_name.as_ref()),
            format_cell(lock.stolen_from.as_ref()),
            format_cell(lock.in_person.then_some("yes")),
            format_interval_cell(now, lock.person_hold.map(|hold| hold.expires_at)),
            format_interval_cell(lock.person_hold.map(|hold| hold.last_active_at), now),
            format_interval_cell(now, lock.run_hold.map(|hold| hold.expires_at)),
            format_interval_cell(lock.run_hold.map(|hold| hold.last_active_at), now),
        ];
        cells.into_iter().take(column_count)
    });
    print_line(render_table(LOCK_COLUMNS.into_iter().take(column_count), rows))
}

pub fn render_runs(runs: &[Run], now: Timestamp) -> String {
    let rows = runs.iter().map(|run| {
        [
            run.run_id.to_string(),
            format_cell(run.agent_name.as_ref()),
            format_cell(run.token_name.as_ref()),
            run.dataset_count.to_string(),
            format_interval(now, run.expires_at),
            format_interval(run.last_active_at, now),
        ]
    });
    render_table(["RUN", "AGENT", "TOKEN", "DATASETS", "LEFT", "IDLE"], rows)
}

pub fn render_state_table<'a>(states: impl Iterator<Item = (&'a DatasetId, &'a str)>) -> String {
    render_table(["DATASET", "STATE"], states.map(|(id, state)| [id.to_string(), state.into()]))
}

/// Returns a sentence such as `dataset 42 is held by bob, stolen from alice`.
pub fn describe_lock(lock: &Lock) -> String {
    let mut description = lock.to_string();
    description.extend(lock.stolen_from.as_ref().map(|name| format!(", stolen from {name}")));
    escape_control_characters(description)
}
