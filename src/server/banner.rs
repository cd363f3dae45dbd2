//! The start-up message, which shows the service's URL and where to find an admin token.

use std::{
    io::Write,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::Context;
use tokio::time::{sleep, timeout};

use super::admin_token::ensure_admin_token;
use crate::{
    auth::{ApiTokens, Secret},
    embedded::DataDir,
};

const TOKEN_LOAD_TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Prints the start-up message. With a local database, it first saves the URL and an admin token in
/// `data_dir`, where the other subcommands find them.
pub async fn announce_startup(
    address: SocketAddr,
    data_dir: Option<&DataDir>,
    tokens: &ApiTokens,
    has_configured_admin: bool,
) -> anyhow::Result<()> {
    let url = format_service_url(address);
    if let Some(data_dir) = data_dir {
        data_dir.save_service_url(&url)?;
    }
    let (token_location, token_expression) = match data_dir {
        _ if has_configured_admin => {
            ("in HOLDFAST_ADMIN_TOKEN".into(), "$HOLDFAST_ADMIN_TOKEN".into())
        }
        Some(data_dir) if ensure_admin_token(data_dir, tokens).await? => {
            let file = data_dir.get_admin_token_path().display().to_string();
            (format!("in {file}"), format!("$(cat {})", shlex::try_quote(&file)?))
        }
        _ => {
            let create_command = "`holdfast token create NAME admin`";
            let hint = match tokens.has_admin().await {
                Ok(false) => format!("none yet; create one with {create_command}"),
                _ => format!("use an existing one, or create one with {create_command}"),
            };
            (hint, "$HOLDFAST_TOKEN".into())
        }
    };
    // A closed stdout must not stop the service, so a write error is ignored.
    let _ = writeln!(
        std::io::stdout(),
        "holdfast is listening on {url}\n  \
         console:      {url}/\n  \
         API docs:     {url}/docs\n  \
         admin token:  {token_location}\n\n\
         Take your first lock:\n  \
         curl -X POST -H \"Authorization: Bearer {token_expression}\" {url}/v1/datasets/42/curation/lock\n"
    );
    Ok(())
}

/// Prints the URL and `admin_token` as one line of JSON, once the token can be authenticated.
pub async fn announce_ephemeral_startup(
    address: SocketAddr,
    tokens: &ApiTokens,
    admin_token: &Secret,
) -> anyhow::Result<()> {
    let token = admin_token.expose_secret();
    let wait_for_tokens = async {
        while !tokens.is_valid_in_last_snapshot(token) {
            sleep(TOKEN_POLL_INTERVAL).await
        }
    };
    timeout(TOKEN_LOAD_TIMEOUT, wait_for_tokens)
        .await
        .with_context(|| format!("cannot load the tokens within {TOKEN_LOAD_TIMEOUT:?}"))?;
    let line = serde_json::json!({"url": format_service_url(address), "token": token});
    // Nobody can use the service without this line, so a write error stops it.
    writeln!(std::io::stdout(), "{line}").context("cannot print the URL and the token")
}

fn format_service_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}
