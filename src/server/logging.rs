//! Configures logging to standard error.

use std::io::{IsTerminal, stderr};

use anyhow::Context;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// A dedicated thread writes the lines, so that a full pipe cannot block the service. Dropping the
/// returned guard flushes them.
pub fn start_logging(format: LogFormat) -> anyhow::Result<WorkerGuard> {
    let configured_filter =
        std::env::var("RUST_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let filter = EnvFilter::try_new(configured_filter.as_deref().unwrap_or("warn,holdfast=info"))
        .context("RUST_LOG is not a valid filter; try holdfast=debug")?
        // This module would log parts of DATABASE_URL and lines of .pgpass.
        .add_directive("sqlx_postgres::options=off".parse()?);
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(8192).finish(stderr());
    let subscriber =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(writer).with_target(false);
    match format {
        LogFormat::Text => subscriber.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => subscriber.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(guard)
}
