//! Fetches an issuer's keys and endpoints through OpenID Connect Discovery.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, StatusCode, Url, redirect};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{jwt_cache::JwtCache, keys::VerificationKey};
use crate::url::{USER_AGENT, is_loopback};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";

#[derive(Debug, Clone)]
pub struct IssuerAddress {
    /// The issuer's public URL, exactly as in the `iss` claim.
    pub url: String,
    /// Replaces `url` in the service's own requests to the issuer.
    pub discovery_url: Option<String>,
    /// Whether `discovery_url` may be plain http on any host.
    pub allow_http: bool,
}

/// The result of one fetch.
pub struct IssuerMetadata {
    pub keys: Vec<VerificationKey>,
    /// The JWTs that `keys` have verified.
    pub verified_jwts: JwtCache,
    /// The token and revocation endpoints, which the console sends requests to.
    pub console_endpoints: Vec<String>,
}

pub struct Issuer {
    url: String,
    /// The URL at which the service reaches the issuer: the discovery URL, or else `url`.
    base_url: String,
    /// A URL whose origin may use plain HTTP although it is not on loopback.
    allowed_http_url: Option<Url>,
    client: Client,
}

impl Issuer {
    pub fn new(address: IssuerAddress) -> anyhow::Result<Self> {
        let IssuerAddress { url, discovery_url, allow_http } = address;
        let public_url = parse_secure_url(&url, None).context("--oidc-issuer")?;
        let base_url = discovery_url.as_ref().unwrap_or(&url);
        let base_url = base_url.trim_end_matches('/').trim_end_matches(DISCOVERY_PATH).to_owned();
        let allowed_http_url = Url::parse(&base_url).ok().filter(|_| allow_http);
        let internal_url = parse_secure_url(&base_url, allowed_http_url.as_ref())
            .context("--oidc-discovery-url")?;

        let mut client = Client::builder().timeout(FETCH_TIMEOUT).user_agent(USER_AGENT);
        // A proxy would resolve loopback to its own host, and plain HTTP must not leave the
        // cluster.
        if is_loopback(&internal_url) || internal_url.scheme() == "http" {
            client = client.no_proxy();
        }
        // A minimal container image has no CA certificates, and plain HTTP needs none.
        if public_url.scheme() == "http" && internal_url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let client = client.redirect(redirect::Policy::none()).build()?;
        Ok(Self { url, base_url, allowed_http_url, client })
    }

    pub async fn fetch_metadata(&self) -> anyhow::Result<IssuerMetadata> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
            token_endpoint: Option<String>,
            revocation_endpoint: Option<String>,
        }
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let Discovery { issuer, jwks_uri, token_endpoint, revocation_endpoint } =
            self.fetch_json(&format!("{}{DISCOVERY_PATH}", self.base_url)).await?;
        ensure!(
            issuer == self.url,
            "the discovery document's issuer is {issuer:?}, but --oidc-issuer is {:?}; they must be equal",
            self.url
        );
        let KeySet { keys } = self.fetch_json(&self.to_internal_url(jwks_uri)).await?;
        Ok(IssuerMetadata {
            keys: keys.into_iter().filter_map(VerificationKey::from_jwk).collect(),
            verified_jwts: JwtCache::new(),
            console_endpoints: token_endpoint.into_iter().chain(revocation_endpoint).collect(),
        })
    }

    /// Rewrites a URL under the issuer's public address to one under `base_url`. An issuer may
    /// publish public URLs even when it is reached at an internal address.
    fn to_internal_url(&self, url: String) -> String {
        match url.strip_prefix(self.url.trim_end_matches('/')) {
            Some(path) if path.starts_with('/') => format!("{}{path}", self.base_url),
            _ => url,
        }
    }

    async fn fetch_json<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        let url = parse_secure_url(url, self.allowed_http_url.as_ref())?;
        let response = self.client.get(url.clone()).send().await?;
        let status = response.status();
        if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            response.error_for_status_ref()?;
        }
        ensure!(status.is_success(), "{url} responded with {status}");
        let body = Limited::new(reqwest::Body::from(response), MAX_RESPONSE_BYTES).collect().await;
        let body = body.map_err(|error| match error.downcast::<reqwest::Error>() {
            Ok(network_error) => {
                anyhow!(*network_error).context(format!("the response from {url} was interrupted"))
            }
            Err(_) => anyhow!("the response from {url} is over 1 MiB"),
        })?;
        serde_json::from_slice(&body.to_bytes())
            .with_context(|| format!("the response from {url} is not the expected JSON document"))
    }
}

/// Returns whether a fetch failed with a network error, a 5xx or a 429, and not on its content.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.is::<reqwest::Error>()
}

/// Returns the origin of `url` for a Content-Security-Policy. Returns `None` if the URL is
/// insecure, or if the origin contains a wildcard or a separator of the policy's syntax.
pub fn get_browser_origin(url: &str) -> Option<String> {
    let origin = parse_secure_url(url, None).ok()?.origin().ascii_serialization();
    (!origin.contains(['*', ';', ','])).then_some(origin)
}

/// Requires HTTPS, because keys sent over plain HTTP could be replaced in transit. Loopback and the
/// origin of `allowed_http_url` are exempt.
fn parse_secure_url(text: &str, allowed_http_url: Option<&Url>) -> anyhow::Result<Url> {
    let url = Url::parse(text).context("expected a URL, such as https://sso.example.org")?;
    // Errors are logged with their URL, so a password in it would reach the log.
    ensure!(url.password().is_none(), "the URL must not contain a password");
    let is_allowed = allowed_http_url.is_some_and(|allowed| allowed.origin() == url.origin());
    let is_safe_http = url.scheme() == "http" && (is_loopback(&url) || is_allowed);
    ensure!(url.scheme() == "https" || is_safe_http, "{url} must use https");
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_trusted_only_at_the_origin_that_was_allowed() {
        let allowed = Url::parse("http://sso.invalid:8080/realm").unwrap();
        assert!(parse_secure_url("http://sso.invalid:8080/keys", Some(&allowed)).is_ok());
        assert!(parse_secure_url("http://sso.invalid:8080/keys", None).is_err());
        assert!(parse_secure_url("http://other.invalid:8080/keys", Some(&allowed)).is_err());
    }

    #[test]
    fn browser_origin_rejects_wildcards_separators_and_plain_http() {
        assert_eq!(get_browser_origin("https://sso.invalid/token").unwrap(), "https://sso.invalid");
        for url in ["https://*.invalid", "https://a.invalid;sandbox", "http://sso.invalid"] {
            assert_eq!(get_browser_origin(url), None, "{url}");
        }
    }
}
