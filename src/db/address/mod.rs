//! Parses the database's URL, and opens connections to it.
//!
//! sqlx accepts only one host, and ignores unknown settings, even those that require security. So the
//! URL is validated here first, and sqlx is given one URL for each host.

mod host;
mod host_list;
mod keys;
mod primary;
mod settings;
mod tls;

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context, ensure};
use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};

use self::{host::Host, settings::Settings, tls::TlsConfig};

const URL_FORMAT_ERROR: &str = "DATABASE_URL must look like postgres://USER:PASSWORD@HOST/DATABASE";

/// It does not implement `Debug`, because it contains the password.
pub struct Address {
    hosts: Vec<Host>,
    /// The index of the host that accepted the last connection.
    current_host_index: AtomicUsize,
    connect_timeout: Option<Duration>,
}

impl Address {
    /// Settings that `url` omits come from libpq's environment variables. No error message contains
    /// a value, because any value may be part of a password.
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        let url = url.trim();
        ensure!(!url.is_empty(), "DATABASE_URL is set but empty; give it a value, or unset it");
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            URL_FORMAT_ERROR
        );
        // The text after a `#` would be ignored as a fragment, and it may contain `sslmode`.
        ensure!(!url.contains('#'), "{URL_FORMAT_ERROR}; write # as %23");

        let (base_url, query) = url.split_once('?').unwrap_or((url, ""));
        let base_urls = host_list::split_hosts(base_url).context(URL_FORMAT_ERROR)?;
        let settings = Settings::parse(query)?;
        let tls = TlsConfig::new(&settings)?;
        let mut hosts = Vec::new();
        for url in host_list::build_host_urls(&base_urls, &settings)? {
            hosts.push(Host::new(
                tls.apply_to(PgConnectOptions::from_url(&url).context(URL_FORMAT_ERROR)?),
            ));
        }
        Ok(Self {
            hosts,
            current_host_index: 0.into(),
            connect_timeout: parse_connect_timeout(&settings)?,
        })
    }

    /// The caller must apply this timeout, because `connect` has none.
    pub fn connect_timeout(&self) -> Option<Duration> {
        self.connect_timeout
    }

    /// With several hosts, connects to the primary. With one, connects to it even if it is a standby.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        if let [host] = &self.hosts[..] {
            return host.connect().await;
        }
        let (index, connection) =
            primary::find_primary(&self.hosts, self.current_host_index.load(Relaxed)).await?;
        if self.current_host_index.swap(index, Relaxed) != index {
            tracing::info!("the primary is host {} of {}", index + 1, self.hosts.len());
        }
        Ok(connection)
    }

    /// Returns the options that last succeeded. Call it for each connection, because the result
    /// caches the certificate files.
    pub fn build_connect_options(&self) -> PgConnectOptions {
        self.hosts[self.current_host_index.load(Relaxed)].build_connect_options()
    }
}

impl From<PgConnectOptions> for Address {
    fn from(options: PgConnectOptions) -> Self {
        Self {
            hosts: vec![Host::new(options)],
            current_host_index: 0.into(),
            connect_timeout: None,
        }
    }
}

/// In libpq, zero or less means no timeout. Every wait is bounded here, so that selects the default.
fn parse_connect_timeout(settings: &Settings) -> anyhow::Result<Option<Duration>> {
    let Some(setting) = settings.get("connect_timeout") else { return Ok(None) };
    let seconds = setting.value.trim().parse::<i32>();
    let seconds = seconds.ok().with_context(|| format!("{setting} must be in whole seconds"))?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds as u64)))
}
