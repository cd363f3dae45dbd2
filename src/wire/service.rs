//! The requests and responses for tokens, the caller's identity, the clock and health checks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{
    DatasetId, DatasetIds, FeatureId, FeaturePrefix, Name, Role, ScopedRole, Timestamp, Token,
    TokenTtl,
};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"name": "alice", "role": "curator"})))]
pub struct TokenRequest {
    /// Several tokens may share a name, so that they can be rotated.
    pub name: Name,
    pub role: Role,
    /// If omitted, the token is valid until it is revoked.
    #[schema(nullable = false)]
    pub expires_at: Option<Timestamp>,
    /// Restricts an application token to the features whose ids start with this prefix.
    #[schema(nullable = false)]
    pub feature_prefix: Option<FeaturePrefix>,
}

#[derive(Serialize, ToSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub details: Token,
    /// The secret. It is returned only in this response.
    #[schema(examples("THE-SECRET"))]
    pub token: String,
}

/// `datasetIds` and `featureIds` may have at most 50,000 ids combined.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"name": "alice", "role": "curator", "datasetIds": [42, 43]})))]
pub struct ScopedTokenRequest {
    /// The holder of the locks that the token acquires.
    pub name: Name,
    pub role: ScopedRole,
    #[schema(nullable = false)]
    pub ttl_seconds: Option<TokenTtl>,
    /// Pass this or `allDatasets: true`, not both.
    #[schema(value_type = Option<Vec<DatasetId>>, max_items = 50000)]
    pub dataset_ids: Option<DatasetIds>,
    #[schema(nullable = false)]
    pub all_datasets: Option<bool>,
    /// The features that the token may read, regardless of the read rights of `name`.
    #[schema(max_items = 50000)]
    pub feature_ids: Option<Vec<FeatureId>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScopedToken {
    /// The secret. It is returned only in this response.
    #[schema(examples("THE-SECRET"))]
    pub token: String,
    /// Earlier than `ttlSeconds` implies if the caller's own token expires first.
    pub expires_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct Me {
    pub name: Name,
    /// The last element of `roles`.
    pub role: Role,
    /// In the order viewer, curator, agent, application, admin. Only a JWT can have several.
    pub roles: Vec<Role>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Clock {
    pub now: Timestamp,
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    #[schema(examples("ok"))]
    pub status: &'static str,
}
