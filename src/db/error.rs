//! The ways in which a database call can fail.

use super::schema;
use crate::capacity::LimitExceeded;

/// The reason why a call has no result. A refused lock is a result, so it is never an `Error`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the database is unreachable or does not accept writes")]
    Unavailable,
    #[error(
        "schema version mismatch: this instance requires version {}, and the database has another",
        *schema::VERSION
    )]
    SchemaMismatch,
    #[error("timed out waiting for rows that another transaction has locked")]
    Busy,
    /// The text names the resource and its limit.
    #[error("too many {0}")]
    LimitExceeded(&'static str),
    #[error("this instance is shutting down")]
    ShuttingDown,
    #[error("internal error; the service's log has the details")]
    Internal,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Classifies a statement's failure by its SQLSTATE.
    pub(super) fn from_statement_error(error: &sqlx::Error) -> Self {
        let Some(sqlstate) = get_sqlstate(error) else { return Self::Unavailable };
        match (&*sqlstate, sqlstate.get(..2).unwrap_or_default()) {
            // A lock timeout, a deadlock or a serialization failure. Nothing was written.
            ("55P03" | "40P01" | "40001", _) => Self::Busy,
            ("HF100", _) => Self::SchemaMismatch,
            // These classes are: connection exception, read-only transaction, invalid authorization,
            // unknown database, insufficient resources, not ready, operator intervention, system error.
            (_, "08" | "25" | "28" | "3D" | "53" | "55" | "57" | "58") => Self::Unavailable,
            _ => Self::Internal,
        }
    }
}

/// Converts the error for a result that cannot be decoded.
impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        tracing::error!(error = error.to_string(), "cannot decode the database's response");
        Self::Internal
    }
}

impl From<LimitExceeded> for Error {
    fn from(LimitExceeded(description): LimitExceeded) -> Self {
        Self::LimitExceeded(description)
    }
}

/// The SQLSTATE with which a server rejects a connection above `max_connections`.
pub(super) const TOO_MANY_CONNECTIONS: &str = "53300";

/// Returns the SQLSTATE, if `error` was sent by the server.
pub(super) fn get_sqlstate(error: &sqlx::Error) -> Option<std::borrow::Cow<'_, str>> {
    error.as_database_error()?.code()
}
