//! Connects to one server, with start-up options if it accepts them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};

use super::tls;
use crate::db::error::get_sqlstate;

/// These are sent at start-up and never with `SET`, which would leak to a pooler's other clients.
const STARTUP_OPTIONS: [(&str, &str); 2] = [
    // If this timeout fires while a commit waits for a standby, PostgreSQL reports success.
    ("statement_timeout", "0"),
    // Without this, a statement keeps running after its socket has been closed.
    ("client_connection_check_interval", "250"),
];

/// The SQLSTATEs with which `STARTUP_OPTIONS` are rejected by PgBouncer, RDS Proxy, a server on Windows,
/// and a server that is too old. Connecting to the last lets the version check report a clear error.
const OPTIONS_REJECTED_SQLSTATES: [&str; 4] = ["08P01", "0A000", "22023", "42704"];

pub struct Host {
    base_options: PgConnectOptions,
    rejects_startup_options: AtomicBool,
}

impl Host {
    pub fn new(options: PgConnectOptions) -> Self {
        // PgBouncer rejects `extra_float_digits`, and no column is a float.
        let mut base_options = options.extra_float_digits(None).disable_statement_logging();
        if base_options.get_application_name().is_none() {
            base_options = base_options.application_name("holdfast");
        }
        Self { base_options, rejects_startup_options: AtomicBool::new(false) }
    }

    pub fn build_connect_options(&self) -> PgConnectOptions {
        let options = tls::clone_without_certificate_cache(&self.base_options);
        if self.rejects_startup_options.load(Relaxed) {
            options
        } else {
            options.options(STARTUP_OPTIONS)
        }
    }

    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        if !self.rejects_startup_options.load(Relaxed) {
            match tls::clone_without_certificate_cache(&self.base_options)
                .options(STARTUP_OPTIONS)
                .connect()
                .await
            {
                Err(error)
                    if get_sqlstate(&error).is_some_and(|sqlstate| {
                        OPTIONS_REJECTED_SQLSTATES.contains(&&*sqlstate)
                    }) => {}
                result => return result,
            }
        }
        let connection = tls::clone_without_certificate_cache(&self.base_options).connect().await?;
        // Those SQLSTATEs have other causes too. Only this success proves that the options caused it.
        if !self.rejects_startup_options.swap(true, Relaxed) {
            tracing::info!("the database rejects start-up options; connecting without them");
        }
        Ok(connection)
    }
}
