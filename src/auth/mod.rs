//! Authentication (who the caller is) and authorization (what the caller's roles allow).

mod api_tokens;
mod error;
mod identity;
mod oidc;
mod refreshing_cache;
pub mod roles;
mod scope;
mod scoped_tokens;
mod secret;
mod signing;
mod token_snapshot;

use std::sync::Arc;

pub use self::{
    api_tokens::ApiTokens,
    error::AuthError,
    identity::Identity,
    oidc::{ClaimRules, ConsoleClient, IssuerAddress, Oidc, OidcSettings, RoleMapping},
    scope::Scope,
    scoped_tokens::ScopedTokens,
    secret::Secret,
};

/// Authenticates the three kinds of bearer token: API tokens, scoped tokens and JWTs.
pub struct Authenticator {
    pub api_tokens: ApiTokens,
    pub scoped_tokens: ScopedTokens,
    pub oidc: Option<Oidc>,
}

impl Authenticator {
    pub async fn authenticate(&self, bearer: &str) -> Result<Arc<Identity>, AuthError> {
        if let Some(identity) = self.api_tokens.authenticate(bearer).await? {
            return Ok(identity);
        }
        if bearer.starts_with(signing::SCOPED_TOKEN_PREFIX) {
            return Box::pin(self.scoped_tokens.authenticate(&self.api_tokens, bearer)).await;
        }
        match &self.oidc {
            Some(oidc) if bearer.contains('.') => Box::pin(oidc.authenticate(bearer)).await,
            _ => Err(AuthError::Unauthenticated(
                "this token is unknown or was revoked; request a new one from an admin".into(),
            )),
        }
    }
}
