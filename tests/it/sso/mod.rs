//! Single sign-on with JWTs from an OpenID Connect issuer.

mod claims;
mod configuration;
pub mod issuer;
mod keys;
