//! Starting and stopping the binary, with an external PostgreSQL and with the local one.

mod connection_options;
mod crash_cleanup;
mod ephemeral;
mod external;
mod healthcheck;
mod hosts;
mod local;
mod migrate;
mod nginx;
mod proxy;
mod startup_errors;
mod tls;
mod urls;

use std::process::Output;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::process::Command;

/// Runs a command that must fail, and returns its standard error.
pub async fn run_expecting_failure(command: &mut Command) -> String {
    let result = tokio::time::timeout(crate::support::TEST_TIMEOUT, command.output()).await;
    let Output { status, stderr, .. } =
        result.expect("the command did not exit within TEST_TIMEOUT").unwrap();
    assert!(!status.success());
    String::from_utf8(stderr).unwrap()
}

/// Runs a command that must succeed, and returns its standard output.
pub async fn run_expecting_success(command: &mut Command) -> String {
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn execute_sql(url: &str, sql: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
}
