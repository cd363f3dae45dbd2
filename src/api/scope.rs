//! Restricts a scoped token to its scope. The extractors require `EnforceScope` of every path
//! variable, query and body, so a new input type does not compile until it has a rule here.

use std::{slice, sync::Arc};

use axum::http::Extensions;

use crate::{
    auth::{AuthError, Identity, Scope},
    domain::{DatasetId, FeatureId, Name, RunId, TokenId},
    wire,
};

pub trait EnforceScope {
    /// Fails if `self` names an id outside `scope`. An input that means "every dataset" is narrowed
    /// to the datasets in `scope`.
    fn enforce_scope(&mut self, scope: &Scope) -> Result<(), AuthError>;
}

/// The caller's identity if it has a scope, which the role extractor stores in the request.
pub struct CallerScope(Option<Arc<Identity>>);

impl CallerScope {
    pub fn from_extensions(extensions: &Extensions) -> Self {
        Self(extensions.get().cloned())
    }

    pub fn enforce_on<T: EnforceScope>(&self, mut input: T) -> Result<T, AuthError> {
        if let Some(scope) = self.0.as_ref().and_then(|caller| caller.scope.as_ref()) {
            input.enforce_scope(scope)?;
        }
        Ok(input)
    }
}

macro_rules! impl_enforce_scope {
    ($($($type:ty),+ => |$input:pat_param, $scope:pat_param| $rule:expr;)*) => {$($(
        impl EnforceScope for $type {
            fn enforce_scope(&mut self, $scope: &Scope) -> Result<(), AuthError> {
                let $input = self;
                $rule
            }
        }
    )+)*};
}

impl_enforce_scope! {
    DatasetId => |id, scope| scope.require_datasets(&[*id]);
    wire::Datasets => |body, scope| scope.require_datasets(&body.dataset_ids);
    wire::DatasetsQuery =>
        |query, scope| scope.require_datasets(query.datasets.as_deref().unwrap_or_default());
    wire::WatchedDatasets => |body, scope| match &body.dataset_ids {
        Some(ids) => scope.require_datasets(ids),
        None => {
            let ids_in_scope = scope.datasets().map(|ids| ids.to_vec().try_into());
            body.dataset_ids =
                ids_in_scope.transpose().expect("a scope has at most DatasetIds::MAX datasets");
            Ok(())
        }
    };
    FeatureId => |id, scope| scope.require_features(slice::from_ref(id));
    wire::Features, wire::OperationCheck => |body, scope| scope.require_features(&body.feature_ids);

    // These name no dataset or feature. The handlers that list active locks and runs apply the
    // scope themselves.
    wire::EmptyInput, wire::AcquireQuery, wire::RefreshQuery, wire::ReleaseQuery, wire::HeldQuery,
    wire::ActiveLocksQuery, wire::RunsQuery, wire::WatchQuery, wire::ReaderQuery, wire::OperationsQuery => |_, _| Ok(());

    // These belong to routes that require a role which a scoped token cannot have.
    Name, RunId, TokenId, wire::LeaseQuery, wire::ForceReleaseQuery, wire::LockedFeaturesQuery, wire::DeadJob,
    wire::RightsChange, wire::TokenRequest, wire::ScopedTokenRequest, wire::AcquireFeatures,
    wire::RefreshFeatures, wire::ReleaseFeatures, wire::SeenAtQuery, wire::ReadersQuery,
    wire::ProcessesQuery, wire::ForceReleaseDatasets => |_, _| Err(AuthError::new_scoped_token_not_allowed());
}
