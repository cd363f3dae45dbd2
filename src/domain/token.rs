//! API tokens and their roles.

use super::{
    FeaturePrefix, InvalidValue, Name, Timestamp,
    scalar::{keywords, ranged_integer},
};

keywords! {
    /// What a token may do.
    Role { Viewer, Curator, Agent, Application, Admin }
}

ranged_integer! {
    /// A token's numeric id. It is not a secret.
    #[derive(sqlx::Type)]
    #[sqlx(transparent)]
    #[schema(minimum = 0, examples(3))]
    TokenId in 0..=i64::MAX
}

/// A token's metadata, without its secret.
#[derive(Debug, Clone, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "id": 3, "name": "alice", "role": "curator", "createdAt": Timestamp::EXAMPLE,
})))]
pub struct Token {
    pub id: TokenId,
    pub name: Name,
    pub role: Role,
    pub created_at: Timestamp,
    /// Omitted if the token never expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub expires_at: Option<Timestamp>,
    /// Omitted if the token may access any feature.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub feature_prefix: Option<FeaturePrefix>,
}

/// A new token's restrictions, besides its role.
#[derive(Default)]
pub struct TokenRestrictions {
    pub expires_at: Option<Timestamp>,
    pub feature_prefix: Option<FeaturePrefix>,
}

impl Role {
    /// Fails if there is a `prefix` and the role is not `Application`.
    pub fn validate_feature_prefix(
        self,
        prefix: Option<FeaturePrefix>,
    ) -> Result<Option<FeaturePrefix>, InvalidValue> {
        if prefix.is_some() && self != Self::Application {
            return Err(InvalidValue(format!(
                "a feature prefix requires the role application, not {self}"
            )));
        }
        Ok(prefix)
    }
}
