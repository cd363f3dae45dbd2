//! One extractor for each access rule, so that a handler's signature shows which roles may call it.

use std::sync::Arc;

use axum::{
    extract::{FromRef, FromRequestParts},
    http::{HeaderMap, header::AUTHORIZATION, request::Parts},
};

use super::{AuthError, Authenticator, Identity};
use crate::domain::{Name, Role, RunId, ScopedRole, ScopedTokenGrant};

pub fn get_bearer_token(headers: &HeaderMap) -> Result<&str, AuthError> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(AuthError::Unauthenticated(
            "the header `Authorization: Bearer TOKEN` is required".into(),
        )),
    }
}

fn require_any_role(identity: &Identity, allowed: &[Role]) -> Result<(), AuthError> {
    if identity.has_any_role(allowed) {
        return Ok(());
    }
    let get_names = |roles: &[Role]| roles.iter().map(Into::into).collect::<Vec<&str>>();
    Err(AuthError::Forbidden(format!(
        "this token's role is {}; this route requires {}",
        get_names(&identity.roles).join(" and "),
        get_names(allowed).join(" or ")
    )))
}

macro_rules! role_extractor {
    ($(#[$meta:meta])* $name:ident: $($role:ident)|+) => {
        $(#[$meta])*
        pub struct $name(#[allow(dead_code, reason = "some handlers do not use the identity")] pub Arc<Identity>);

        impl<S: Sync> FromRequestParts<S> for $name
        where
            &'static Authenticator: FromRef<S>,
        {
            type Rejection = AuthError;

            async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, AuthError> {
                let authenticator = <&Authenticator>::from_ref(state);
                let identity = authenticator.authenticate(get_bearer_token(&parts.headers)?).await?;
                require_any_role(&identity, &[$(Role::$role),+])?;
                crate::capacity::set_caller(&identity.name);
                // `Input` and `PathValue` read the identity from here to enforce its scope.
                if identity.scope.is_some() {
                    parts.extensions.insert(identity.clone());
                }
                Ok(Self(identity))
            }
        }
    };
}

role_extractor! {
    /// May read locks.
    Viewer: Viewer | Curator | Agent | Application | Admin
}

role_extractor! {
    /// May write curation locks.
    Curator: Curator | Agent | Admin
}

role_extractor! {
    /// May refresh and release whole runs.
    Agent: Agent | Admin
}

role_extractor! {
    /// May write feature locks.
    Application: Application | Admin
}

role_extractor! {
    /// May issue scoped tokens.
    TokenIssuer: Agent | Application | Admin
}

role_extractor! {
    /// May do anything.
    Admin: Admin
}

/// May read the metrics. Metrics matter most while the database is down, and contain no names, so
/// this extractor accepts a stale token snapshot. It rejects scoped tokens, because the metrics
/// count every caller's requests.
pub struct MetricsReader;

impl<S: Sync> FromRequestParts<S> for MetricsReader
where
    &'static Authenticator: FromRef<S>,
{
    type Rejection = AuthError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, AuthError> {
        let (authenticator, token) =
            (<&Authenticator>::from_ref(state), get_bearer_token(&parts.headers)?);
        if !authenticator.api_tokens.is_valid_in_last_snapshot(token)
            && authenticator.authenticate(token).await?.scope.is_some()
        {
            return Err(AuthError::new_scoped_token_not_allowed());
        }
        Ok(Self)
    }
}

impl Curator {
    /// Returns the holder of a curation write: `on_behalf_of`, or else the caller's own name.
    pub fn resolve_holder(
        &self,
        on_behalf_of: Option<Name>,
        run_id: Option<&RunId>,
    ) -> Result<Name, AuthError> {
        let name = &self.0.name;
        let may_act_as_self = self.0.has_any_role(&[Role::Curator, Role::Admin]);
        let may_act_for_others = self.0.has_any_role(&[Role::Agent, Role::Admin]);
        match on_behalf_of {
            Some(other) if other != *name && !may_act_for_others => {
                Err(AuthError::Forbidden(format!(
                    "onBehalfOf={other} is not allowed: a curator token acts only in its own name, {name}"
                )))
            }
            None if run_id.is_none() && !may_act_as_self => Err(AuthError::HolderMissing),
            holder => Ok(holder.unwrap_or_else(|| name.clone())),
        }
    }
}

impl Viewer {
    /// Returns the name whose read rights a feature read requires. Returns `None` if it requires
    /// none, because the caller may read every feature or its scope has already been enforced.
    pub fn resolve_reader(&self, on_behalf_of: Option<Name>) -> Result<Option<Name>, AuthError> {
        let Identity { name, scope, .. } = &*self.0;
        match on_behalf_of {
            reader if self.0.has_any_role(&[Role::Application, Role::Admin]) => Ok(reader),
            Some(other) if other != *name => Err(AuthError::Forbidden(format!(
                "onBehalfOf={other} requires an application or admin token"
            ))),
            _ => Ok(scope.is_none().then(|| name.clone())),
        }
    }
}

impl TokenIssuer {
    /// Fails if `grant` includes access that the caller's roles may not delegate.
    pub fn authorize_grant(&self, grant: &ScopedTokenGrant) -> Result<(), AuthError> {
        let may_grant_features = self.0.has_any_role(&[Role::Application, Role::Admin]);
        let may_grant_datasets = self.0.has_any_role(&[Role::Agent, Role::Admin]);
        let reason = if !may_grant_features && !grant.features.is_empty() {
            "an agent token can grant only datasets; omit featureIds"
        } else if !may_grant_datasets && grant.has_datasets() {
            "an application token can grant only features; omit datasetIds and allDatasets"
        } else if !may_grant_datasets && grant.role != ScopedRole::Viewer {
            "an application token can issue only tokens with role=viewer"
        } else {
            return self.0.require_feature_prefix(grant.features.iter());
        };
        Err(AuthError::Forbidden(reason.into()))
    }
}
