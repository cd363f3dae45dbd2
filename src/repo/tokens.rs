//! The repository for API tokens.

use crate::{
    db::{Database, Priority, Result, build_call, decode_column, packed::unpack_rows},
    domain::{Name, Role, Timestamp, Token, TokenId, TokenRestrictions},
};

pub type SecretHash = [u8; 32];

/// A snapshot of all tokens.
pub struct TokenTable {
    pub now: Timestamp,
    /// A digest of the signing key and of all tokens.
    pub digest: i64,
    pub signing_key: Vec<u8>,
    pub tokens: Vec<(SecretHash, Token)>,
}

#[derive(Clone)]
pub struct TokenRepository {
    database: Database,
}

impl TokenRepository {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    pub async fn create_token(
        &self,
        name: Name,
        role: Role,
        secret_hash: SecretHash,
        TokenRestrictions { expires_at, feature_prefix }: TokenRestrictions,
    ) -> Result<Token> {
        let query = build_call("CALL holdfast.create_token($1, $2, $3, $4, $5, $6, NULL, NULL)");
        let query =
            query.bind(&name).bind(role).bind(secret_hash).bind(expires_at).bind(&feature_prefix);
        let rows = self.database.write(query, 1, Priority::Low).await?;
        let (id, created_at) = (decode_column(&rows, "id")?, decode_column(&rows, "created_at")?);
        Ok(Token { id, name, role, created_at, expires_at, feature_prefix })
    }

    /// Returns false if there is no such token.
    pub async fn revoke_token(&self, id: TokenId) -> Result<bool> {
        let query = build_call("CALL holdfast.revoke_token($1, $2, NULL)").bind(id);
        Ok(decode_column(&self.database.write(query, 1, Priority::Low).await?, 0)?)
    }

    pub async fn list_tokens(&self) -> Result<Vec<Token>> {
        let table = self.read_table_if_changed(None, Priority::Low).await?;
        Ok(table.tokens.into_iter().map(|(_, token)| token).collect())
    }

    /// Reads the token table. If its digest equals `known_digest`, `tokens` is empty.
    pub async fn read_table_if_changed(
        &self,
        known_digest: Option<i64>,
        priority: Priority,
    ) -> Result<TokenTable> {
        let query =
            build_call("SELECT now, digest, signing_key, tokens FROM holdfast.list_tokens($1, $2)");
        let rows = self.database.read(query.bind(known_digest), 1, priority).await?;
        let tokens = unpack_rows(&rows, "tokens", |fields| {
            let (secret_hash, id, name) =
                (fields.read_required()?, fields.read_required()?, fields.read_required()?);
            let (role, created_at) = (fields.read_required()?, fields.read_required()?);
            let (expires_at, feature_prefix) = (fields.read_nullable()?, fields.read_nullable()?);
            Some((secret_hash, Token { id, name, role, created_at, expires_at, feature_prefix }))
        })?;
        Ok(TokenTable {
            now: decode_column(&rows, "now")?,
            digest: decode_column(&rows, "digest")?,
            signing_key: decode_column(&rows, "signing_key")?,
            tokens,
        })
    }
}
