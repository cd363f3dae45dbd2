//! The messages for a rejected JWT. Each `reason` completes the sentence "this JWT ...".

use jsonwebtoken::errors::ErrorKind;

use crate::auth::AuthError;

pub fn describe_validation_error(kind: &ErrorKind) -> AuthError {
    match kind {
        ErrorKind::ExpiredSignature => reject_jwt("has expired"),
        ErrorKind::ImmatureSignature => reject_as_misconfigured("is not valid yet", "the clocks"),
        ErrorKind::InvalidAudience => {
            reject_as_misconfigured("is meant for another audience", "--oidc-audience")
        }
        ErrorKind::InvalidIssuer => {
            reject_as_misconfigured("comes from another issuer", "--oidc-issuer")
        }
        ErrorKind::MissingRequiredClaim(claim) => {
            reject_as_misconfigured(&format!("lacks `{claim}`"), "the issuer's access tokens")
        }
        _ => reject_jwt("is malformed"),
    }
}

/// For a failure that a new JWT can fix.
fn reject_jwt(reason: &str) -> AuthError {
    AuthError::Unauthenticated(format!("this JWT {reason}; sign in again"))
}

/// For a failure that every new JWT would have too. `setting` is what an admin should check.
pub fn reject_as_misconfigured(reason: &str, setting: &str) -> AuthError {
    AuthError::Unauthenticated(describe_misconfiguration(reason, setting))
}

pub fn describe_misconfiguration(reason: &str, setting: &str) -> String {
    format!("this JWT {reason}; an admin must check the single sign-on configuration ({setting})")
}
