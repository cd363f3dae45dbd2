//! Timeouts for network I/O with PostgreSQL, which sqlx does not have.

use std::{io, time::Duration};

use tokio::time::timeout;

/// How long the database may take to respond to a small statement. It is short, because a timeout is
/// the only way to detect a dead socket.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_millis(1200);

/// Runs `operation`, and fails with an I/O error if it takes longer than `duration`.
pub async fn run_with_timeout<T>(
    duration: Duration,
    operation: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    timeout(duration, operation).await.map_err(|_| build_timeout_error())?
}

pub(super) fn build_timeout_error() -> sqlx::Error {
    sqlx::Error::Io(io::ErrorKind::TimedOut.into())
}
