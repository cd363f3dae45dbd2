//! The access that a scoped token grants.

use super::{
    DatasetIds, FeatureId, InvalidValue, Name, Role,
    id_list::sort_and_deduplicate,
    scalar::{keywords, ranged_integer},
};

/// Maximum number of dataset ids and feature ids combined.
const MAX_IDS: usize = 50_000;

keywords! {
    /// What a scoped token may do within its scope.
    ScopedRole { Viewer, Curator }
}

impl From<ScopedRole> for Role {
    fn from(role: ScopedRole) -> Self {
        match role {
            ScopedRole::Viewer => Self::Viewer,
            ScopedRole::Curator => Self::Curator,
        }
    }
}

ranged_integer! {
    /// A scoped token's lifetime in seconds, up to an hour. The default is 15 minutes.
    #[derive(sqlx::Type)]
    #[sqlx(transparent)]
    #[schema(as = TokenTtlSeconds, minimum = 1, maximum = 3600, examples(900))]
    TokenTtl in 1..=3600
}

impl Default for TokenTtl {
    fn default() -> Self {
        Self(15 * 60)
    }
}

pub struct ScopedTokenGrant {
    pub name: Name,
    pub role: ScopedRole,
    /// `None` means every dataset.
    pub datasets: Option<DatasetIds>,
    pub features: Vec<FeatureId>,
}

impl ScopedTokenGrant {
    pub fn new(
        name: Name,
        role: ScopedRole,
        datasets: Option<DatasetIds>,
        features: Vec<FeatureId>,
    ) -> Result<Self, InvalidValue> {
        let features = sort_and_deduplicate(features, "feature ids", MAX_IDS)?;
        match datasets.as_deref().map_or(0, <[_]>::len) + features.len() {
            ..=MAX_IDS => Ok(Self { name, role, datasets, features }),
            count => {
                Err(InvalidValue::new_count_exceeded(count, "dataset and feature ids", MAX_IDS))
            }
        }
    }

    pub fn has_datasets(&self) -> bool {
        self.datasets.as_ref().is_none_or(|ids| !ids.is_empty())
    }
}
