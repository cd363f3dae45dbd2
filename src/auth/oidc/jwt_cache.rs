//! Caches the identities of verified JWTs, so that a signature is not verified on every request.
//! The cache is dropped together with the key set that verified its entries.

use std::sync::Arc;

use moka::{future::Cache, policy::EvictionPolicy};

use crate::{auth::Identity, repo::SecretHash};

/// Beyond this, the least recently used JWTs are evicted, and verified again on their next use.
const MAX_ENTRIES: u64 = 20_000;

#[derive(Clone)]
pub struct VerifiedJwt {
    pub identity: Arc<Identity>,
    /// The `exp` claim: the last Unix second in which the cache may return the JWT.
    pub expiry_seconds: u64,
}

pub struct JwtCache(Cache<SecretHash, VerifiedJwt, foldhash::fast::RandomState>);

impl JwtCache {
    pub fn new() -> Self {
        let builder =
            Cache::builder().max_capacity(MAX_ENTRIES).eviction_policy(EvictionPolicy::lru());
        Self(builder.build_with_hasher(Default::default()))
    }

    /// Expiry is checked here because `exp` is wall-clock time, and moka's clock is monotonic.
    pub async fn get(&self, jwt_hash: &SecretHash) -> Option<Arc<Identity>> {
        let jwt = self.0.get(jwt_hash).await?;
        (jsonwebtoken::get_current_timestamp() <= jwt.expiry_seconds).then_some(jwt.identity)
    }

    pub async fn insert(&self, jwt_hash: SecretHash, jwt: VerifiedJwt) {
        self.0.insert(jwt_hash, jwt).await;
    }
}
