//! The failures of authentication and authorization.

use crate::db;

#[derive(Debug)]
pub enum AuthError {
    Unauthenticated(String),
    Forbidden(String),
    /// An agent's curation write has neither `onBehalfOf` nor `runId`.
    HolderMissing,
    Database(db::Error),
    IssuerUnavailable,
    /// The OIDC issuer responds, but not with usable keys.
    IssuerMisconfigured,
}

impl AuthError {
    pub(super) fn new_token_expired() -> Self {
        Self::Unauthenticated("this token has expired; request a new one".into())
    }

    pub fn new_scoped_token_not_allowed() -> Self {
        Self::Forbidden("this route does not accept a scoped token; use an API token".into())
    }
}

impl From<db::Error> for AuthError {
    fn from(error: db::Error) -> Self {
        Self::Database(error)
    }
}
