//! Decides, by libpq's rules, whether TLS is required and how certificates are verified.
//!
//! sqlx always trusts the system's roots as well as `sslrootcert`, and that cannot be disabled.

use std::fs::File;

use anyhow::{Context, bail};
use sqlx::postgres::{
    PgConnectOptions,
    PgSslMode::{self, Allow, Disable, Prefer, Require, VerifyCa, VerifyFull},
};

use super::settings::{Setting, Settings};

pub struct TlsConfig {
    mode: PgSslMode,
    roots: RootCertificates,
}

enum RootCertificates {
    System,
    File(String),
    /// sqlx lets `PGSSLROOTCERT` contain the certificates themselves.
    Inline(String),
}

impl TlsConfig {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let explicit_mode =
            settings.get("sslmode").map(|setting| setting.value.parse()).transpose()?;
        let mut mode = explicit_mode.unwrap_or_default();
        let flags = ["ssl", "requiressl"].into_iter().filter_map(|key| settings.get(key));
        for flag in flags.filter(|flag| flag.is_one_of(&["true", "1"])) {
            match mode {
                Disable => bail!("{flag} requires TLS, but sslmode=disable turns it off"),
                Allow | Prefer => mode = Require,
                Require | VerifyCa | VerifyFull => {}
            }
        }

        let Some(setting) = settings.get("sslrootcert").filter(|setting| !setting.value.is_empty())
        else {
            return Ok(Self { mode, roots: RootCertificates::System });
        };
        let roots = RootCertificates::new(setting);
        let mode = match (&roots, mode) {
            // Anyone can get a certificate from a public authority, so the host name must be verified.
            (RootCertificates::System, _) if matches!(explicit_mode, None | Some(VerifyFull)) => {
                VerifyFull
            }
            (RootCertificates::System, _) => bail!("{setting} needs sslmode=verify-full"),
            (_, Require) => VerifyCa,
            _ => mode,
        };
        if let (RootCertificates::File(path), VerifyCa | VerifyFull) = (&roots, mode) {
            // sqlx's own error would not name the file that is missing.
            File::open(path).with_context(|| format!("cannot read the file of {setting}"))?;
        }
        Ok(Self { mode, roots })
    }

    pub fn apply_to(&self, options: PgConnectOptions) -> PgConnectOptions {
        let options = options.ssl_mode(self.mode);
        match &self.roots {
            // This replaces `PGSSLROOTCERT=system`, which sqlx treats as a file name.
            RootCertificates::System => options.ssl_root_cert_from_pem(Vec::new()),
            RootCertificates::File(path) => options.ssl_root_cert(path),
            RootCertificates::Inline(pem) => options.ssl_root_cert_from_pem(pem.clone().into()),
        }
    }
}

impl RootCertificates {
    fn new(setting: &Setting) -> Self {
        match setting.value.as_str() {
            "system" => Self::System,
            pem if pem.trim_start().starts_with("-----BEGIN") => Self::Inline(pem.into()),
            path => Self::File(path.into()),
        }
    }
}

/// Returns a copy of `options` that reads its certificate files again. A plain clone shares sqlx's
/// cache of those files, and setting any TLS option resets that cache.
pub fn clone_without_certificate_cache(options: &PgConnectOptions) -> PgConnectOptions {
    options.clone().ssl_mode(options.get_ssl_mode())
}
