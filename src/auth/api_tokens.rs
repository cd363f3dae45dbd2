//! API tokens. Requests are authenticated against an in-memory snapshot, without a query.

use std::{sync::Arc, time::Duration};

use super::{
    AuthError, Identity, Secret,
    refreshing_cache::{RefreshingCache, ReloadPolicy},
    secret::{self, hash_secret},
    signing::IssuerTag,
    token_snapshot::TokenSnapshot,
};
use crate::{
    db::{self, Database, Priority},
    domain::{Name, Role, Token, TokenId, TokenRestrictions},
    repo::TokenRepository,
};

/// A revoked token must stop working within 5 s, even on an instance that cannot reach the
/// database.
const RELOAD_POLICY: ReloadPolicy = ReloadPolicy {
    interval: Duration::from_millis(250),
    min_interval: Duration::ZERO,
    ttl: Duration::from_secs(4),
};

pub struct ApiTokens {
    store: TokenRepository,
    cache: Arc<RefreshingCache<TokenSnapshot>>,
}

impl ApiTokens {
    /// `configured_admin` is the value of `HOLDFAST_ADMIN_TOKEN`.
    pub fn start(database: &Database, configured_admin: Option<&Secret>) -> Self {
        let store = TokenRepository::new(database);
        let admin_hash = configured_admin.map(|secret| hash_secret(secret.expose_secret()));
        let cache = RefreshingCache::start(RELOAD_POLICY, {
            let store = store.clone();
            move |previous| TokenSnapshot::load(store.clone(), admin_hash, previous)
        });
        Self { store, cache }
    }

    /// Returns the name of `HOLDFAST_ADMIN_TOKEN`, and of the admin token that `serve` generates.
    pub fn get_admin_name() -> Name {
        "admin".parse().expect("a valid name")
    }

    /// Returns `None` if `bearer` is not an API token, and fails if it has expired.
    pub async fn authenticate(&self, bearer: &str) -> Result<Option<Arc<Identity>>, AuthError> {
        let hash = hash_secret(bearer);
        let find_identity = |snapshot: &TokenSnapshot| {
            let identity = snapshot.index.by_hash.get(&hash)?;
            Some(if snapshot.has_expired(identity) {
                Err(AuthError::new_token_expired())
            } else {
                Ok(identity.clone())
            })
        };
        self.find_token(find_identity, secret::has_generated_format(bearer)).await?.transpose()
    }

    /// Returns whether the API token that issued a scoped token is neither revoked nor expired.
    pub(super) async fn is_issuer_valid(&self, issuer: &IssuerTag) -> Result<bool, AuthError> {
        let check_validity = |snapshot: &TokenSnapshot| {
            snapshot.index.by_tag.get(issuer).map(|identity| !snapshot.has_expired(identity))
        };
        Ok(self.find_token(check_validity, true).await? == Some(true))
    }

    /// Applies `find` to the snapshot. Retries with the next snapshot if this one is stale, or if
    /// `find` returns `None` and the token `could_be_new`: just created through another instance.
    async fn find_token<T>(
        &self,
        find: impl Fn(&TokenSnapshot) -> Option<T>,
        could_be_new: bool,
    ) -> Result<Option<T>, AuthError> {
        match self.cache.read_fresh(|snapshot| find(snapshot)) {
            Some(found) if found.is_some() || !could_be_new => Ok(found),
            // This waits for a scheduled load, so that unknown tokens never cause extra queries.
            _ if self.cache.wait_for_next_load().await => self.read_snapshot(find),
            _ => Err(db::Error::Unavailable.into()),
        }
    }

    /// Fails if the snapshot is stale.
    pub(super) fn read_snapshot<T>(
        &self,
        read: impl FnOnce(&TokenSnapshot) -> T,
    ) -> Result<T, AuthError> {
        Ok(self.cache.read_fresh(|snapshot| read(snapshot)).ok_or(db::Error::Unavailable)?)
    }

    /// Returns whether `bearer` is an unexpired token of the last snapshot, even a stale one.
    pub fn is_valid_in_last_snapshot(&self, bearer: &str) -> bool {
        self.cache.get_even_if_stale().is_some_and(|snapshot| {
            let identity = snapshot.index.by_hash.get(&hash_secret(bearer));
            identity.is_some_and(|identity| !snapshot.has_expired(identity))
        })
    }

    pub async fn create_token(
        &self,
        name: Name,
        role: Role,
        restrictions: TokenRestrictions,
    ) -> db::Result<(Token, Secret)> {
        let secret = Secret::generate();
        let token = self
            .store
            .create_token(name, role, hash_secret(secret.expose_secret()), restrictions)
            .await?;
        self.cache.reload_now().await;
        Ok((token, secret))
    }

    /// Returns false if no token has this `id`.
    pub async fn revoke_token(&self, id: TokenId) -> db::Result<bool> {
        let revoked = self.store.revoke_token(id).await?;
        self.cache.reload_now().await;
        Ok(revoked)
    }

    pub async fn list_tokens(&self) -> db::Result<Vec<Token>> {
        self.store.list_tokens().await
    }

    /// Returns whether the database has an unexpired admin token.
    pub async fn has_admin(&self) -> db::Result<bool> {
        let table = self.store.read_table_if_changed(None, Priority::Low).await?;
        let is_unexpired = |token: &Token| token.expires_at.is_none_or(|expiry| expiry > table.now);
        Ok(table.tokens.iter().any(|(_, token)| token.role == Role::Admin && is_unexpired(token)))
    }
}
