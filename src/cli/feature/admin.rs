//! `holdfast feature list` and `holdfast feature processes`.

use super::render::{STATUS_COLUMNS, format_status_row};
use crate::cli::{
    client::Client,
    output::{OutputFormat, render_table},
};

pub async fn list_locked_features(client: &Client, format: OutputFormat) -> anyhow::Result<()> {
    format.print_reply(&client.list_locked_features().await?, |reply| {
        let rows = reply.data.iter().map(|feature| {
            format_status_row(&feature.status).into_iter().chain([feature.seen_at.to_string()])
        });
        render_table(STATUS_COLUMNS.into_iter().chain(["SEEN AT"]), rows)
    })
}

pub async fn list_processes(client: &Client, format: OutputFormat) -> anyhow::Result<()> {
    format.print_reply(&client.list_feature_processes().await?, |reply| {
        let rows = reply.data.iter().map(|holder| {
            [
                holder.token_name.to_string(),
                holder.process.to_string(),
                holder.features.to_string(),
                holder.last_active_at.to_string(),
                holder.expires_at.to_string(),
            ]
        });
        render_table(["TOKEN NAME", "PROCESS", "FEATURES", "LAST ACTIVE", "EXPIRES"], rows)
    })
}
