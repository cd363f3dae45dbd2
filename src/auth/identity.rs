//! An authenticated caller: its name, its roles and the restrictions of its token.

use super::{AuthError, Scope};
use crate::{
    domain::{DatasetId, FeatureId, FeaturePrefix, Name, Process, ProcessName, Role, Timestamp},
    repo::SecretHash,
};

#[derive(Debug)]
pub struct Identity {
    pub name: Name,
    /// Sorted and never empty. Only a JWT can have several roles.
    pub roles: Vec<Role>,
    /// Set only for a scoped token.
    pub scope: Option<Scope>,
    pub(super) expires_at: Option<Timestamp>,
    pub feature_prefix: Option<FeaturePrefix>,
    /// `None` for a JWT or a scoped token.
    pub(super) api_token_hash: Option<SecretHash>,
}

impl Identity {
    pub(super) fn new(name: Name, roles: Vec<Role>) -> Self {
        Self {
            name,
            roles,
            scope: None,
            expires_at: None,
            feature_prefix: None,
            api_token_hash: None,
        }
    }

    pub fn has_any_role(&self, roles: &[Role]) -> bool {
        self.roles.iter().any(|role| roles.contains(role))
    }

    /// Fails if the token has a feature prefix and one of `features` does not start with it.
    pub fn require_feature_prefix<'a>(
        &self,
        features: impl IntoIterator<Item = &'a FeatureId>,
    ) -> Result<(), AuthError> {
        let Some(prefix) = &self.feature_prefix else { return Ok(()) };
        match features.into_iter().find(|id| !id.as_str().starts_with(prefix.as_str())) {
            Some(id) => Err(AuthError::Forbidden(format!(
                "feature {id} does not start with this token's featurePrefix, {prefix}"
            ))),
            None => Ok(()),
        }
    }

    /// Returns the token name whose runs an agent means by a run id. The filter is needed because two
    /// agents can use the same run id. An admin may affect any run, and the other roles cannot affect
    /// another holder's runs, so for them a run id means any run that has it.
    pub fn get_run_owner_filter(&self) -> Option<Name> {
        (self.has_any_role(&[Role::Agent]) && !self.has_any_role(&[Role::Admin]))
            .then(|| self.name.clone())
    }

    /// Combines a process name with the caller's token name, which together identify a process.
    pub fn qualify_process(&self, name: ProcessName) -> Process {
        Process { token_name: self.name.clone(), name }
    }

    /// Returns the sorted ids of the datasets in the caller's scope, or `None` for every dataset.
    pub fn get_visible_datasets(&self) -> Option<&[DatasetId]> {
        self.scope.as_ref()?.datasets()
    }
}
