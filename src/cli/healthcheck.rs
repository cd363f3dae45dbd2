//! `holdfast healthcheck`: requests `/readyz`, for container images that have no curl.

use std::time::Duration;

pub use super::serve::ListenArg as Args;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn check_readiness(args: Args) -> anyhow::Result<()> {
    // The request is plain HTTP, and a minimal image has no CA certificates to load.
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = builder.timeout(REQUEST_TIMEOUT).build()?;
    client.get(format!("http://{}/readyz", args.listen)).send().await?.error_for_status()?;
    Ok(())
}
