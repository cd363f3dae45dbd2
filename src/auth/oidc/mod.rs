//! Authenticates JWTs from one OpenID Connect issuer.

mod claims;
mod errors;
mod issuer;
mod jwt_cache;
mod keys;

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::ensure;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, errors::ErrorKind};
use serde::Serialize;
use serde_json::Value;

pub use self::{
    claims::{ClaimRules, RoleMapping},
    issuer::IssuerAddress,
};
use self::{
    errors::{describe_validation_error, reject_as_misconfigured},
    issuer::{Issuer, IssuerMetadata},
    jwt_cache::VerifiedJwt,
    keys::VerificationKey,
};
use super::{
    AuthError, Identity,
    refreshing_cache::{RefreshingCache, ReloadPolicy},
    secret::hash_secret,
};
use crate::repo::SecretHash;

/// A key that the issuer removes is rejected within a minute. A new key is fetched on first use.
const RELOAD_POLICY: ReloadPolicy = ReloadPolicy {
    interval: Duration::from_secs(60),
    min_interval: Duration::from_secs(1),
    ttl: Duration::from_hours(24),
};
const CLOCK_LEEWAY_SECONDS: u64 = 5;

#[derive(Debug, Clone)]
pub struct OidcSettings {
    pub issuer: IssuerAddress,
    pub audience: String,
    pub claims: ClaimRules,
    pub console: Option<ConsoleClient>,
}

/// The console's OAuth settings. The console is a public client, so none of them is secret.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsoleClient {
    pub issuer: String,
    pub client_id: String,
    pub scope: String,
    pub login_query: String,
}

pub struct Oidc {
    settings: OidcSettings,
    metadata: Arc<RefreshingCache<IssuerMetadata>>,
    /// Whether the last fetch failed for a reason other than an outage, so that retrying cannot
    /// help.
    is_misconfigured: Arc<AtomicBool>,
}

impl Oidc {
    /// Does not wait for the issuer, which may be down.
    pub fn start(settings: OidcSettings) -> anyhow::Result<Self> {
        ensure!(!settings.audience.is_empty(), "--oidc-audience must not be empty");
        let issuer = Arc::new(Issuer::new(settings.issuer.clone())?);
        let is_misconfigured = Arc::new(AtomicBool::new(false));
        let misconfigured_flag = is_misconfigured.clone();
        let metadata = RefreshingCache::start(RELOAD_POLICY, move |_| {
            let (issuer, misconfigured_flag) = (issuer.clone(), misconfigured_flag.clone());
            async move {
                let fetched = issuer.fetch_metadata().await.inspect_err(|error| {
                    tracing::warn!(error = format!("{error:#}"), "cannot fetch the issuer's keys");
                });
                let is_permanent = fetched.as_ref().is_err_and(|error| !issuer::is_outage(error));
                misconfigured_flag.store(is_permanent, Ordering::Relaxed);
                fetched.ok().map(Arc::new)
            }
        });
        Ok(Self { settings, metadata, is_misconfigured })
    }

    pub fn console_client(&self) -> Option<&ConsoleClient> {
        self.settings.console.as_ref()
    }

    /// Returns the provider's origins that the console sends requests to. Some providers host their
    /// endpoints on a different origin than the issuer's.
    pub fn get_console_origins(&self) -> BTreeSet<String> {
        let Some(console) = self.console_client() else { return BTreeSet::new() };
        let metadata = self.metadata.get_even_if_stale();
        let endpoints = metadata.iter().flat_map(|metadata| &metadata.console_endpoints);
        endpoints
            .chain([&console.issuer])
            .filter_map(|url| issuer::get_browser_origin(url))
            .collect()
    }

    pub async fn authenticate(&self, jwt: &str) -> Result<Arc<Identity>, AuthError> {
        let hash = hash_secret(jwt);
        if let Some(metadata) = self.metadata.read_fresh(Arc::clone)
            && let Some(identity) = metadata.verified_jwts.get(&hash).await
        {
            return Ok(identity);
        }
        let header = jsonwebtoken::decode_header(jwt).ok();
        let header = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac);
        let header = header.ok_or_else(|| {
            reject_as_misconfigured(
                "is not signed with RS*, PS*, ES256, ES384 or EdDSA",
                "the issuer's algorithm",
            )
        })?;
        if let Some(identity) = self.verify_and_cache_jwt(jwt, hash, &header).await? {
            return Ok(identity);
        }
        // The issuer may have added the key since the last fetch.
        if !self.metadata.reload_now().await {
            return Err(match self.is_misconfigured.load(Ordering::Relaxed) {
                true => AuthError::IssuerMisconfigured,
                false => AuthError::IssuerUnavailable,
            });
        }
        self.verify_and_cache_jwt(jwt, hash, &header).await?.ok_or_else(|| {
            reject_as_misconfigured("is not signed by a key of the issuer", "--oidc-issuer")
        })
    }

    /// Returns `None` if the keys are stale, or if none of them made the signature.
    async fn verify_and_cache_jwt(
        &self,
        jwt: &str,
        hash: SecretHash,
        header: &Header,
    ) -> Result<Option<Arc<Identity>>, AuthError> {
        let Some(metadata) = self.metadata.read_fresh(Arc::clone) else { return Ok(None) };
        let Some(claims) = self.decode_claims(jwt, header, &metadata.keys)? else {
            return Ok(None);
        };
        let identity = Arc::new(self.settings.claims.build_identity(&claims)?);
        let expiry_seconds = claims["exp"].as_f64().unwrap_or_default() as u64;
        let verified = VerifiedJwt { identity: identity.clone(), expiry_seconds };
        metadata.verified_jwts.insert(hash, verified).await;
        Ok(Some(identity))
    }

    /// Verifies the signature and the standard claims. Returns `None` if none of `keys` signed
    /// `jwt`.
    fn decode_claims(
        &self,
        jwt: &str,
        header: &Header,
        keys: &[VerificationKey],
    ) -> Result<Option<Value>, AuthError> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer.url]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_LEEWAY_SECONDS;
        for key in keys.iter().filter(|key| key.matches_header(header)) {
            match jsonwebtoken::decode(jwt, &key.decoding_key, &validation) {
                Ok(verified) => return Ok(Some(verified.claims)),
                Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => {}
                Err(error) => return Err(describe_validation_error(error.kind())),
            }
        }
        Ok(None)
    }
}
