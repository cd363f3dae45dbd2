//! Helpers for outgoing HTTP requests, shared by the CLI client and the OIDC client.

use std::net::IpAddr;

pub const USER_AGENT: &str = concat!("holdfast/", env!("CARGO_PKG_VERSION"));

pub fn is_loopback(url: &reqwest::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
