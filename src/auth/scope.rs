//! The datasets and features that a scoped token may access.

use sha2::{Digest, Sha256};

use super::AuthError;
use crate::{
    domain::{DatasetId, FeatureId},
    repo::SecretHash,
};

#[derive(Debug)]
pub struct Scope {
    /// Sorted. `None` means every dataset.
    pub(super) datasets: Option<Vec<DatasetId>>,
    /// Sorted. See `compute_fingerprint`.
    pub(super) feature_fingerprints: Vec<i64>,
    pub(super) salt: SecretHash,
}

impl Scope {
    pub fn require_datasets(&self, ids: &[DatasetId]) -> Result<(), AuthError> {
        let Some(allowed) = &self.datasets else { return Ok(()) };
        reject_out_of_scope("dataset", ids.iter().find(|id| allowed.binary_search(id).is_err()))
    }

    pub fn require_features(&self, ids: &[FeatureId]) -> Result<(), AuthError> {
        let find_feature =
            |id| self.feature_fingerprints.binary_search(&compute_fingerprint(&self.salt, id));
        reject_out_of_scope("feature", ids.iter().find(|id| find_feature(id).is_err()))
    }

    /// Sorted. `None` means every dataset.
    pub fn datasets(&self) -> Option<&[DatasetId]> {
        self.datasets.as_deref()
    }

    pub(super) fn count_heap_bytes(&self) -> usize {
        self.datasets().map_or(0, size_of_val) + size_of_val(&*self.feature_fingerprints)
    }
}

/// Hashes a feature id to 8 bytes. A scope stores only these, since its features are never listed.
/// Each token has its own `salt`, so a collision cannot be precomputed. The probability that an id
/// collides by chance with one in the largest scope is below 1 in 10^14.
pub(super) fn compute_fingerprint(salt: &SecretHash, feature: &FeatureId) -> i64 {
    let digest = Sha256::new_with_prefix(salt).chain_update(feature.as_str()).finalize();
    i64::from_be_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

fn reject_out_of_scope(
    id_type: &str,
    id_out_of_scope: Option<impl std::fmt::Display>,
) -> Result<(), AuthError> {
    id_out_of_scope.map_or(Ok(()), |id| {
        Err(AuthError::Forbidden(format!(
            "{id_type} {id} is outside this token's scope; request a token that includes it"
        )))
    })
}
