//! Short-lived tokens for specific datasets and features. An instance caches each token's row.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use moka::{Expiry, future::Cache, policy::EvictionPolicy};

use super::{
    ApiTokens, AuthError, Identity, Scope, Secret, scope::compute_fingerprint, secret,
    signing::Claims,
};
use crate::{
    db::{self, Database},
    domain::{DatasetIds, ScopedTokenGrant, Timestamp, TokenTtl},
    repo::{ScopedTokenRepository, ScopedTokenRow, SecretHash},
    task,
};

/// Fits 10,000 tokens of 1,000 ids. Beyond that, the least recently used tokens are evicted.
const MAX_CACHE_BYTES: u64 = 88_000_000;
/// An entry's size, excluding its ids.
const ENTRY_OVERHEAD_BYTES: usize = 700;

pub struct ScopedTokens {
    rows: ScopedTokenRepository,
    cache: Cache<SecretHash, CacheEntry>,
}

#[derive(Clone)]
struct CacheEntry {
    /// `None` if the row is missing, as after a restore from backup. Caching that avoids repeated
    /// queries.
    identity: Option<Arc<Identity>>,
    ttl: Duration,
}

impl ScopedTokens {
    pub fn new(database: &Database) -> Self {
        let cache = Cache::builder()
            .max_capacity(MAX_CACHE_BYTES)
            .weigher(|_, entry: &CacheEntry| entry.estimate_bytes() as u32)
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(ExpireWithToken);
        Self { rows: ScopedTokenRepository::new(database), cache: cache.build() }
    }

    /// Returns the token and its expiry, which is never later than that of `issuer`.
    pub async fn issue_token(
        &self,
        api_tokens: &ApiTokens,
        issuer: &Identity,
        grant: ScopedTokenGrant,
        ttl: TokenTtl,
    ) -> Result<(Secret, Timestamp), AuthError> {
        let key = api_tokens.read_snapshot(|snapshot| snapshot.index.signing_key.clone())?;
        let random = secret::generate_random_bytes();
        let hash = secret::hash_secret(random);
        let feature_fingerprints = task::block_if_large(grant.features.len(), || {
            let mut fingerprints =
                Vec::from_iter(grant.features.iter().map(|id| compute_fingerprint(&hash, id)));
            fingerprints.sort_unstable();
            fingerprints
        });
        let row = ScopedTokenRow {
            name: grant.name,
            role: grant.role.into(),
            dataset_ids: grant.datasets.map(DatasetIds::into_vec),
            feature_fingerprints,
        };
        let created = self.rows.create_token(hash, &row, ttl, issuer.expires_at).await?;
        let expires_at = created.ok_or_else(AuthError::new_token_expired)?;
        let issuer = issuer.api_token_hash.map(|hash| key.compute_issuer_tag(&hash));
        Ok((key.sign_claims(&Claims { random, expires_at, issuer }), expires_at))
    }

    pub async fn authenticate(
        &self,
        api_tokens: &ApiTokens,
        bearer: &str,
    ) -> Result<Arc<Identity>, AuthError> {
        let (claims, now) = api_tokens.read_snapshot(|snapshot| {
            (snapshot.index.signing_key.verify_token(bearer), snapshot.estimate_database_time())
        })?;
        let claims = claims.ok_or_else(|| reject_token("is unknown"))?;
        if claims.expires_at <= now {
            return Err(AuthError::new_token_expired());
        }
        if let Some(issuer) = &claims.issuer
            && !api_tokens.is_issuer_valid(issuer).await?
        {
            return Err(reject_token("was issued by a token that has expired or was revoked"));
        }
        let hash = secret::hash_secret(claims.random);
        let entry =
            self.cache.try_get_with(hash, self.load_entry(hash, claims.expires_at, now)).await;
        entry.map_err(|error| *error)?.identity.ok_or_else(|| reject_token("is unknown"))
    }

    async fn load_entry(
        &self,
        hash: SecretHash,
        signed_expiry: Timestamp,
        now: Timestamp,
    ) -> db::Result<CacheEntry> {
        let stored = self.rows.find_token(hash).await?;
        // A reader of the signing key could have signed a later expiry than the stored one.
        let expires_at = stored.as_ref().map_or(signed_expiry, |(_, expires_at)| *expires_at);
        let identity = stored.map(|(row, _)| {
            let ScopedTokenRow { name, role, dataset_ids: datasets, feature_fingerprints } = row;
            let scope = Some(Scope { datasets, feature_fingerprints, salt: hash });
            Arc::new(Identity {
                name,
                roles: vec![role],
                expires_at: Some(expires_at),
                api_token_hash: None,
                feature_prefix: None,
                scope,
            })
        });
        let ttl_millis = expires_at.unix_millis().abs_diff(now.unix_millis());
        Ok(CacheEntry { identity, ttl: Duration::from_millis(ttl_millis) })
    }
}

impl CacheEntry {
    fn estimate_bytes(&self) -> usize {
        let scope = self.identity.as_ref().and_then(|identity| identity.scope.as_ref());
        ENTRY_OVERHEAD_BYTES + scope.map_or(0, Scope::count_heap_bytes)
    }
}

/// Evicts an entry when its token expires, so that expired tokens never displace valid ones.
struct ExpireWithToken;

impl Expiry<SecretHash, CacheEntry> for ExpireWithToken {
    fn expire_after_create(
        &self,
        _: &SecretHash,
        entry: &CacheEntry,
        _: Instant,
    ) -> Option<Duration> {
        Some(entry.ttl)
    }
}

fn reject_token(reason: &str) -> AuthError {
    AuthError::Unauthenticated(format!("this scoped token {reason}; request a new one"))
}
