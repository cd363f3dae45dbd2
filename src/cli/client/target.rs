//! Resolves the service's URL and the token from flags, variables and the local data directory.

use std::path::PathBuf;

use reqwest::Url;

use super::Client;
use crate::{
    cli::{failure::FailureKind, storage::read_secret_variable},
    embedded::DataDir,
    url::is_loopback,
};

const DEFAULT_URL: &str = "http://127.0.0.1:8080";

#[derive(clap::Args)]
#[command(next_help_heading = "Service (the token comes from HOLDFAST_TOKEN)")]
pub struct TargetArgs {
    /// The service's URL [default: that of your local `holdfast serve`]
    #[arg(long, env = "HOLDFAST_URL", value_name = "URL", global = true, hide_env_values = true)]
    url: Option<String>,
    /// The data directory of your local `holdfast serve`, if it does not use the default
    #[arg(long, env = "HOLDFAST_DATA_DIR", value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,
}

/// A `holdfast serve` that this user is running with the local PostgreSQL.
struct LocalService {
    url: Url,
    admin_token: Option<String>,
}

impl TargetArgs {
    pub fn build_client(&self) -> anyhow::Result<Client> {
        let local_service = self.find_local_service();
        let token = read_secret_variable("HOLDFAST_TOKEN");
        let url = match (&self.url, &local_service) {
            (Some(url), _) => parse_base_url(url)?,
            (None, Some(service)) => service.url.clone(),
            (None, None) if token.is_some() => parse_base_url(DEFAULT_URL)?,
            (None, None) => {
                return Err(FailureKind::ServiceUnavailable.with_message(
                    "no local `holdfast serve` is running for this user; start one, or set \
                     HOLDFAST_URL and HOLDFAST_TOKEN",
                ));
            }
        };
        // The local admin token must be sent only to the local service.
        let local_service = local_service.filter(|service| service.url == url);
        let bypass_proxy = local_service.is_some() || is_loopback(&url);
        match token.or(local_service.and_then(|service| service.admin_token)) {
            Some(token) if !token.trim().is_empty() => Client::new(url, token.trim(), bypass_proxy),
            _ => {
                let message = format!("set HOLDFAST_TOKEN to a token for {url}");
                Err(FailureKind::Denied.with_message(message))
            }
        }
    }

    fn find_local_service(&self) -> Option<LocalService> {
        let data_dir = DataDir::locate(self.data_dir.as_deref()).ok()?;
        let url = parse_base_url(&data_dir.read_service_url()?).ok()?;
        let saved_token = data_dir.read_admin_token().ok();
        Some(LocalService {
            url,
            admin_token: saved_token.or(read_secret_variable("HOLDFAST_ADMIN_TOKEN")),
        })
    }
}

/// Parses the service's URL, and removes a trailing `/v1` if there is one.
fn parse_base_url(text: &str) -> anyhow::Result<Url> {
    let text = text.trim().trim_end_matches('/');
    let url = Url::parse(text.strip_suffix("/v1").unwrap_or(text)).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query()) == ("", None, None)
    });
    // The message omits `text`, which may contain a password.
    url.ok_or_else(|| {
        FailureKind::BadInput.with_message(
            "HOLDFAST_URL or --url must be a URL such as https://locks.example.org, with no \
             credentials or query",
        )
    })
}
