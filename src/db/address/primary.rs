//! Finds the host that accepts writes.

use std::{io, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use sqlx::{Connection, PgConnection, Row};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::host::Host;
use crate::db::error::{TOO_MANY_CONNECTIONS, get_sqlstate};

/// How long the preferred host is tried before the attempts on the other hosts start.
const FALLBACK_DELAY: Duration = Duration::from_millis(200);
const INVALID_PASSWORD: &str = "28P01";

/// Returns the primary's index and a connection to it. `preferred_index` is the last known primary.
pub async fn find_primary(
    hosts: &[Host],
    preferred_index: usize,
) -> sqlx::Result<(usize, PgConnection)> {
    let started_at = Instant::now();
    let attempt_failed = &CancellationToken::new();
    let try_host = async |index: usize| {
        if index != preferred_index {
            let _ = timeout(FALLBACK_DELAY, attempt_failed.cancelled()).await;
        }
        (index, connect_if_primary(&hosts[index]).await)
    };
    let mut attempts: FuturesUnordered<_> = (0..hosts.len()).map(try_host).collect();
    let mut failures = Vec::new();
    let mut deadline = None;
    loop {
        let next_result = match deadline {
            Some(deadline) => timeout_at(deadline, attempts.next()).await.unwrap_or(None),
            None => attempts.next().await,
        };
        let (index, error) = match next_result {
            Some((index, Ok(connection))) => return Ok((index, connection)),
            Some((index, Err(error))) => (index, error),
            None => return Err(select_error(failures, preferred_index)),
        };
        attempt_failed.cancel();
        // An unresponsive host must not turn a definitive error into a timeout. The other hosts still
        // get a few times as long as this attempt took, in case the primary has changed.
        if is_definitive_error(&error, index == preferred_index) {
            deadline.get_or_insert(Instant::now() + FALLBACK_DELAY + 2 * started_at.elapsed());
        }
        failures.push((index, error));
    }
}

async fn connect_if_primary(host: &Host) -> sqlx::Result<PgConnection> {
    let mut connection = host.connect().await?;
    // This setting is on for a standby, and for a former primary that has been made read-only.
    let row = sqlx::raw_sql("SHOW transaction_read_only").fetch_one(&mut connection).await?;
    if row.try_get::<&str, _>(0)? == "off" {
        return Ok(connection);
    }
    connection.close().await?;
    Err(io::Error::other("the server is read-only").into())
}

/// Whether no other host is likely to succeed after `error`.
fn is_definitive_error(error: &sqlx::Error, is_preferred_host: bool) -> bool {
    match get_sqlstate(error).as_deref() {
        Some(TOO_MANY_CONNECTIONS) => is_preferred_host,
        sqlstate => sqlstate == Some(INVALID_PASSWORD),
    }
}

/// Returns an error that a server sent, if there is one, because callers act on its SQLSTATE.
/// Otherwise returns a summary of all failures.
fn select_error(mut failures: Vec<(usize, sqlx::Error)>, preferred_index: usize) -> sqlx::Error {
    failures.sort_by_key(|(index, _)| *index);
    let causes = failures.iter().map(|(index, error)| match error {
        sqlx::Error::Io(error) => format!("host {}: {error}", index + 1),
        error => format!("host {}: {error}", index + 1),
    });
    let summary = format!("found no primary ({})", causes.collect::<Vec<_>>().join("; "));
    let server_errors = failures.into_iter().filter(|(_, error)| get_sqlstate(error).is_some());
    let selected = server_errors.max_by_key(|(index, error)| {
        (get_sqlstate(error).as_deref() == Some(TOO_MANY_CONNECTIONS), *index == preferred_index)
    });
    selected.map_or_else(|| io::Error::other(summary).into(), |(_, error)| error)
}
