//! One of an issuer's public keys, which verifies JWT signatures.

use jsonwebtoken::{
    DecodingKey, Header,
    jwk::{CommonParameters, Jwk, KeyOperations, PublicKeyUse},
};
use serde_json::Value;

pub struct VerificationKey {
    pub decoding_key: DecodingKey,
    parameters: CommonParameters,
}

impl VerificationKey {
    /// Returns `None` for a key that is not for signatures or cannot be parsed. RFC 7517 says to
    /// ignore such keys, so that one of them does not invalidate the whole key set.
    pub fn from_jwk(jwk: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let (decoding_key, parameters) = (DecodingKey::from_jwk(&jwk).ok()?, jwk.common);
        let is_for_signatures = parameters
            .public_key_use
            .as_ref()
            .is_none_or(|key_use| *key_use == PublicKeyUse::Signature)
            && parameters
                .key_operations
                .as_ref()
                .is_none_or(|operations| operations.contains(&KeyOperations::Verify));
        is_for_signatures.then_some(Self { decoding_key, parameters })
    }

    /// A key that specifies an algorithm matches only that algorithm (RFC 8725).
    pub fn matches_header(&self, header: &Header) -> bool {
        (header.kid.is_none() || self.parameters.key_id == header.kid)
            && self.decoding_key.family() == header.alg.family()
            && self.parameters.key_algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
    }
}
