//! Generates, validates and hashes the secrets of tokens.

use sha2::{Digest, Sha256};

use crate::repo::SecretHash;

const API_TOKEN_PREFIX: &str = "hf_";
const RANDOM_BYTES: usize = 24;

pub(super) type RandomBytes = [u8; RANDOM_BYTES];

/// A token's secret. It has no `Debug` or `Display`, so it cannot reach a log by accident.
pub struct Secret(pub(super) String);

impl Secret {
    pub(super) fn generate() -> Self {
        Self(
            generate_random_bytes()
                .iter()
                .fold(API_TOKEN_PREFIX.into(), |text, byte| format!("{text}{byte:02x}")),
        )
    }

    /// Validates a secret that an operator configured.
    pub fn from_configured(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.len() < 32 {
            return Err("must be at least 32 characters; try `openssl rand -hex 24`");
        }
        if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err("must be printable ASCII, or it cannot be sent in a header");
        }
        Ok(Self(text.into()))
    }

    pub fn expose_secret(&self) -> &str {
        &self.0
    }
}

pub(super) fn generate_random_bytes() -> RandomBytes {
    let mut random = [0; RANDOM_BYTES];
    getrandom::fill(&mut random).expect("the system has a source of randomness");
    random
}

/// Secrets are long and random, so a fast hash protects them as well as a slow one would.
pub(super) fn hash_secret(secret: impl AsRef<[u8]>) -> SecretHash {
    Sha256::digest(secret).into()
}

/// Returns whether `text` has the prefix and length of a secret from `Secret::generate`.
pub(super) fn has_generated_format(text: &str) -> bool {
    text.strip_prefix(API_TOKEN_PREFIX).is_some_and(|random| random.len() == 2 * RANDOM_BYTES)
}
