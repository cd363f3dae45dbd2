//! The repository for scoped tokens.

use super::SecretHash;
use crate::{
    db::{Database, Priority, Result, build_call, decode_column},
    domain::{DatasetId, Name, Role, Timestamp, TokenTtl},
};

/// The assumed size of a scope that has not been read yet. It determines the statement's timeout.
const ESTIMATED_SCOPE_SIZE: usize = 1000;

pub struct ScopedTokenRow {
    pub name: Name,
    pub role: Role,
    /// In ascending order. `None` means every dataset.
    pub dataset_ids: Option<Vec<DatasetId>>,
    /// In ascending order.
    pub feature_fingerprints: Vec<i64>,
}

pub struct ScopedTokenRepository {
    database: Database,
}

impl ScopedTokenRepository {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone() }
    }

    /// Returns the token's expiry time, or `None` if `not_after` has already passed.
    pub async fn create_token(
        &self,
        secret_hash: SecretHash,
        row: &ScopedTokenRow,
        ttl: TokenTtl,
        not_after: Option<Timestamp>,
    ) -> Result<Option<Timestamp>> {
        let query =
            build_call("CALL holdfast.create_scoped_token($1, $2, $3, $4, $5, $6, $7, $8, NULL)")
                .bind(secret_hash)
                .bind(&row.name)
                .bind(row.role)
                .bind(&row.dataset_ids)
                .bind(&row.feature_fingerprints)
                .bind(ttl)
                .bind(not_after);
        let row_count =
            row.dataset_ids.as_ref().map_or(0, Vec::len) + row.feature_fingerprints.len();
        Ok(decode_column(&self.database.write(query, row_count, Priority::Low).await?, 0)?)
    }

    /// Returns the token's row and its stored expiry, unless that has passed.
    pub async fn find_token(
        &self,
        secret_hash: SecretHash,
    ) -> Result<Option<(ScopedTokenRow, Timestamp)>> {
        let query = build_call(
            "SELECT name, role, dataset_ids, feature_fingerprints, expires_at
             FROM holdfast.find_scoped_token($1, $2)",
        );
        let rows = self
            .database
            .read(query.bind(secret_hash), ESTIMATED_SCOPE_SIZE, Priority::Low)
            .await?;
        if rows.is_empty() {
            return Ok(None);
        }
        let row = ScopedTokenRow {
            name: decode_column(&rows, "name")?,
            role: decode_column(&rows, "role")?,
            dataset_ids: decode_column(&rows, "dataset_ids")?,
            feature_fingerprints: decode_column(&rows, "feature_fingerprints")?,
        };
        Ok(Some((row, decode_column(&rows, "expires_at")?)))
    }
}
