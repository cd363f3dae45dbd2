//! Encodes and signs scoped tokens. A token contains its expiry and its issuer, so a forged,
//! expired or revoked token is rejected without a query.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{Secret, secret::RandomBytes};
use crate::{domain::Timestamp, repo::SecretHash};

pub(super) const SCOPED_TOKEN_PREFIX: &str = "hfs_";
const SIGNATURE_BYTES: usize = 16;

/// Identifies the API token that issued a scoped token, without revealing its secret.
pub(super) type IssuerTag = [u8; 16];
const NO_ISSUER: IssuerTag = [0; 16];

pub(super) struct Claims {
    /// The hash of these bytes is the primary key of the token's row.
    pub random: RandomBytes,
    pub expires_at: Timestamp,
    /// `None` if the issuer is a JWT, which cannot be revoked.
    pub issuer: Option<IssuerTag>,
}

#[derive(Clone)]
pub(super) struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn new(key: &[u8]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    pub fn compute_issuer_tag(&self, issuer: &SecretHash) -> IssuerTag {
        let mac = self.compute_mac(b"issuer", issuer).finalize().into_bytes();
        *mac.first_chunk().expect("a MAC has 32 bytes")
    }

    pub fn sign_claims(&self, claims: &Claims) -> Secret {
        let expiry = claims.expires_at.unix_millis().to_be_bytes();
        let mut bytes = [&claims.random[..], &expiry, &claims.issuer.unwrap_or(NO_ISSUER)].concat();
        let signature = self.compute_mac(b"claims", &bytes).finalize().into_bytes();
        bytes.extend(&signature[..SIGNATURE_BYTES]);
        Secret(format!("{SCOPED_TOKEN_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)))
    }

    /// Returns `None` unless this key signed `token`.
    pub fn verify_token(&self, token: &str) -> Option<Claims> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(SCOPED_TOKEN_PREFIX)?).ok()?;
        let (signed, signature) = bytes.split_last_chunk::<SIGNATURE_BYTES>()?;
        self.compute_mac(b"claims", signed).verify_truncated_left(signature).ok()?;
        let (&random, rest) = signed.split_first_chunk()?;
        let (&expiry, issuer) = rest.split_first_chunk()?;
        Some(Claims {
            random,
            expires_at: Timestamp::from_unix_millis(i64::from_be_bytes(expiry))?,
            issuer: Some(issuer.try_into().ok()?).filter(|tag| *tag != NO_ISSUER),
        })
    }

    /// `purpose` keeps an issuer tag from being valid as a signature, and the reverse.
    fn compute_mac(&self, purpose: &[u8], message: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(purpose).chain_update(message)
    }
}
