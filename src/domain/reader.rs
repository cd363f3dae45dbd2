//! An entry in the list of readers.

use serde::Serialize;
use utoipa::ToSchema;

use super::Name;

/// A name that has read rights.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({"reader": "alice", "allFeatures": false, "features": 3})))]
pub struct FeatureReader {
    pub reader: Name,
    pub all_features: bool,
    /// The number of features that the reader may read, or 0 if `allFeatures` is true.
    #[schema(minimum = 0)]
    pub features: i64,
}
