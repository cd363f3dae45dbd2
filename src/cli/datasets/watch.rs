//! `holdfast watch`.

use std::{pin::pin, time::Duration};

use futures_util::TryStreamExt;

use super::render::describe_lock;
use crate::{
    cli::{
        client::{Client, WatchEvent},
        failure::is_outage,
        ids::IdArgs,
        output::{OutputFormat, print_diagnostic, print_line_or_break},
    },
    domain::HolderKind,
};

const RECONNECT_DELAY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct WatchArgs {
    #[command(flatten)]
    ids: IdArgs,
    /// Omit changes that only update a lock's timestamps, such as refreshes
    #[arg(long)]
    no_renewals: bool,
    /// Watch only the locks held by people, or only those held by jobs; the others count as free
    #[arg(long, value_name = "person|job")]
    kind: Option<HolderKind>,
}

/// Prints events until standard output is closed. A failure of the first connection is an error;
/// after that, the command reconnects through outages.
pub async fn watch_locks(
    args: WatchArgs,
    client: &Client,
    format: OutputFormat,
) -> anyhow::Result<()> {
    let ids = args.ids.read_optional_ids()?;
    let mut has_ever_connected = false;
    loop {
        let mut has_connected = false;
        let print_events = async {
            let mut events =
                pin!(client.watch_datasets(ids.as_deref(), args.kind, !args.no_renewals));
            while let Some(event) = events.try_next().await? {
                has_connected = true;
                let text =
                    if format.json { serde_json::to_string(&event)? } else { render_event(&event) };
                if print_line_or_break(text)?.is_break() {
                    break;
                }
            }
            Ok(())
        };
        let result = print_events.await;
        has_ever_connected |= has_connected;
        match result {
            Err(error) if is_outage(&error) && has_connected => {
                print_diagnostic(format!("{error}; reconnecting"));
            }
            Err(error) if is_outage(&error) && has_ever_connected => {}
            result => return result,
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

fn render_event(event: &WatchEvent) -> String {
    let (heading, locks) = match event {
        WatchEvent::Snapshot(locks) => (Some(format!("{} held now", locks.len())), locks),
        WatchEvent::Change(locks) => (None, locks),
    };
    let lock_lines = locks.values().map(|lock| match lock.expires_at {
        Some(expires_at) => format!("{}, until {expires_at}", describe_lock(lock)),
        None => describe_lock(lock),
    });
    Vec::from_iter(heading.into_iter().chain(lock_lines)).join("\n")
}
