//! An application's database connection, which is reopened after a fault.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, postgres::PgRow};
use tokio::time::timeout;

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a statement failed. In each case the session is no longer in a transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SqlFailure {
    /// `HF001`
    BlockedByLock,
    /// `HF002`
    TokenNotLive,
    /// `40001`
    SerializationFailure,
    /// An injected fault interrupted the statement, so a `COMMIT` may or may not have succeeded.
    Unavailable,
}

impl SqlFailure {
    /// Panics on an error that neither the guard nor an injected fault should cause.
    fn from_error(error: &sqlx::Error) -> Self {
        let sqlstate = error.as_database_error().and_then(|error| error.code());
        match sqlstate.as_deref() {
            Some("HF001") => Self::BlockedByLock,
            Some("HF002") => Self::TokenNotLive,
            Some("40001") => Self::SerializationFailure,
            // These are an I/O error, a write on a read-only server, SERIALIZABLE on a standby, and a
            // server that is stopping or starting.
            None | Some("25006" | "0A000" | "57P01" | "57P02" | "57P03") => Self::Unavailable,
            Some(sqlstate) => panic!("unexpected SQLSTATE {sqlstate}: {error}"),
        }
    }
}

pub struct SqlSession {
    url: String,
    connection: Option<PgConnection>,
}

impl SqlSession {
    pub fn new(url: String) -> Self {
        Self { url, connection: None }
    }

    /// Runs `sql` and returns its rows.
    ///
    /// After `Unavailable`, the connection is dropped. If the proxy is dropping its packets, the
    /// server keeps the transaction open indefinitely, and that must not block any lock.
    pub async fn execute(&mut self, sql: &str) -> Result<Vec<PgRow>, SqlFailure> {
        let result = self.execute_with_timeout(sql).await;
        let is_usable = match result {
            Ok(_) => true,
            Err(SqlFailure::Unavailable) => false,
            Err(_) => self.execute_with_timeout("ROLLBACK").await.is_ok(),
        };
        if !is_usable {
            self.connection = None;
        }
        result
    }

    async fn execute_with_timeout(&mut self, sql: &str) -> Result<Vec<PgRow>, SqlFailure> {
        let query = async {
            let connection = match &mut self.connection {
                Some(connection) => connection,
                slot => slot.insert(PgConnection::connect(&self.url).await?),
            };
            connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(sql))).await
        };
        let result = timeout(STATEMENT_TIMEOUT, query).await.or(Err(SqlFailure::Unavailable))?;
        result.map_err(|error| SqlFailure::from_error(&error))
    }
}
