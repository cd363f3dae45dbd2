//! An instance's snapshot of the API tokens, and of the database's clock that decides their expiry.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;

use super::{
    ApiTokens, Identity,
    signing::{IssuerTag, SigningKey},
};
use crate::{
    db::Priority,
    domain::{Role, Timestamp, Token},
    repo::{SecretHash, TokenRepository, TokenTable},
};

pub(super) struct TokenSnapshot {
    pub index: Arc<TokenIndex>,
    database_time: Timestamp,
    /// Taken before `database_time` was read.
    load_started_at: Instant,
}

pub(super) struct TokenIndex {
    /// The digest of the token table. The index is reused while it is unchanged.
    digest: i64,
    pub signing_key: SigningKey,
    pub by_hash: HashMap<SecretHash, Arc<Identity>>,
    pub by_tag: HashMap<IssuerTag, Arc<Identity>>,
}

impl TokenSnapshot {
    /// Returns `None` if the query fails.
    pub async fn load(
        store: TokenRepository,
        configured_admin: Option<SecretHash>,
        previous: Option<Arc<Self>>,
    ) -> Option<Arc<Self>> {
        let load_started_at = Instant::now();
        let previous_index = previous.map(|snapshot| snapshot.index.clone());
        let previous_digest = previous_index.as_ref().map(|index| index.digest);
        let table = store.read_table_if_changed(previous_digest, Priority::High).await.ok()?;
        let database_time = table.now;
        let unchanged_index = previous_index.filter(|index| index.digest == table.digest);
        let index =
            unchanged_index.unwrap_or_else(|| Arc::new(TokenIndex::new(table, configured_admin)));
        Some(Arc::new(Self { index, database_time, load_started_at }))
    }

    /// The estimate is at most one round trip ahead of the database's clock, and never behind it.
    pub fn estimate_database_time(&self) -> Timestamp {
        self.database_time.saturating_add(self.load_started_at.elapsed())
    }

    pub fn has_expired(&self, identity: &Identity) -> bool {
        identity.expires_at.is_some_and(|expires_at| expires_at <= self.estimate_database_time())
    }
}

impl TokenIndex {
    fn new(table: TokenTable, configured_admin: Option<SecretHash>) -> Self {
        let stored = table.tokens.into_iter().map(|(hash, token)| {
            let Token { name, role, expires_at, feature_prefix, .. } = token;
            (hash, Identity { expires_at, feature_prefix, ..Identity::new(name, vec![role]) })
        });
        let admin = configured_admin
            .map(|hash| (hash, Identity::new(ApiTokens::get_admin_name(), vec![Role::Admin])));
        let by_hash = HashMap::from_iter(stored.chain(admin).map(|(hash, identity)| {
            (hash, Arc::new(Identity { api_token_hash: Some(hash), ..identity }))
        }));
        let signing_key = SigningKey::new(&table.signing_key);
        let by_tag = by_hash
            .iter()
            .map(|(hash, identity)| (signing_key.compute_issuer_tag(hash), identity.clone()))
            .collect();
        Self { digest: table.digest, signing_key, by_hash, by_tag }
    }
}
