//! Derives the caller's name and roles from the claims of a verified JWT.

use std::{collections::BTreeSet, str::FromStr};

use serde_json::Value;

use super::errors::{describe_misconfiguration, reject_as_misconfigured};
use crate::{
    auth::{AuthError, Identity},
    domain::{InvalidValue, Name, Role, Timestamp},
};

#[derive(Debug, Clone)]
pub struct ClaimRules {
    pub name_claim: String,
    pub role_claim: String,
    pub roles: Vec<RoleMapping>,
}

/// `VALUE=ROLE`: a value of the role claim, and the holdfast role that it grants.
#[derive(Debug, Clone)]
pub struct RoleMapping {
    claim_value: String,
    role: Role,
}

impl FromStr for RoleMapping {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let parts = text.rsplit_once('=').filter(|(value, _)| !value.trim().is_empty());
        let (value, role) = parts.ok_or_else(|| InvalidValue::expected("VALUE=ROLE", text))?;
        Ok(Self { claim_value: value.trim().into(), role: role.trim().parse()? })
    }
}

impl ClaimRules {
    pub(super) fn build_identity(&self, claims: &Value) -> Result<Identity, AuthError> {
        let expires_at = claims["exp"]
            .as_f64()
            .and_then(|seconds| Timestamp::from_unix_millis((seconds * 1e3) as i64));
        Ok(Identity {
            expires_at,
            ..Identity::new(self.get_name(claims)?, self.get_roles(claims)?)
        })
    }

    fn get_name(&self, claims: &Value) -> Result<Name, AuthError> {
        let path = &self.name_claim;
        let name =
            find_claim(claims, path).and_then(Value::as_str).and_then(|name| name.parse().ok());
        let name = name.ok_or_else(|| {
            reject_as_misconfigured(
                &format!("has no valid name in the `{path}` claim"),
                "--oidc-name-claim",
            )
        })?;
        if path == "email" {
            require_verified_email(&claims["email_verified"])?;
        }
        Ok(name)
    }

    fn get_roles(&self, claims: &Value) -> Result<Vec<Role>, AuthError> {
        let path = &self.role_claim;
        // Some issuers omit the claim for a user who has no roles.
        let role_claim = find_claim(claims, path).ok_or_else(|| {
            let reason = format!("has no `{path}` claim, so the user has no role or the issuer does not send the claim");
            AuthError::Forbidden(describe_misconfiguration(&reason, "--oidc-role-claim"))
        })?;
        let roles =
            self.roles.iter().filter(|mapping| contains_value(role_claim, &mapping.claim_value));
        let roles: BTreeSet<Role> = roles.map(|mapping| mapping.role).collect();
        if roles.is_empty() {
            return Err(AuthError::Forbidden(format!(
                "no value in this JWT's `{path}` claim maps to a role; ask an admin for a role"
            )));
        }
        Ok(roles.into_iter().collect())
    }
}

/// Rejects an unverified address, with which anyone could act as its owner and take over their
/// locks.
fn require_verified_email(flag: &Value) -> Result<(), AuthError> {
    match flag {
        Value::Null => Err(reject_as_misconfigured("lacks `email_verified`", "--oidc-name-claim")),
        // Some issuers send the flag as a string.
        _ if *flag == true || *flag == "true" => Ok(()),
        _ => Err(AuthError::Unauthenticated(
            "this JWT has an email address that is not verified; verify it and sign in again"
                .into(),
        )),
    }
}

fn contains_value(role_claim: &Value, value: &str) -> bool {
    match role_claim {
        Value::Array(items) => items.iter().any(|item| item == value),
        Value::Object(fields) => {
            fields.get(value).is_some_and(|field| !field.is_null() && *field != false)
        }
        Value::String(text) => text == value || text.split(' ').any(|word| word == value),
        _ => false,
    }
}

/// Follows a dotted path. A key may itself contain dots, as a URL or a client id does.
fn find_claim<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    claims.get(path).or_else(|| {
        let mut dots = path.match_indices('.');
        dots.find_map(|(dot, _)| find_claim(claims.get(&path[..dot])?, &path[dot + 1..]))
    })
}
