//! An OpenID Connect issuer on loopback. `openssl` generates its key and signs with RS256.

use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::daemon::capture_output;

pub struct Issuer {
    url: String,
    directory: TempDir,
}

impl Issuer {
    /// Starts an issuer, which serves requests until the benchmark exits.
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let issuer = Self { url: url.clone(), directory: TempDir::new()? };
        issuer.run_openssl("genrsa -out key 2048")?;
        let modulus = issuer.run_openssl("rsa -in key -noout -modulus")?;
        let modulus = BASE64.encode(hex::decode(modulus.trim_start_matches("Modulus="))?);
        let key = json!({"kid": "bench", "kty": "RSA", "n": modulus, "e": "AQAB"});
        // One JSON object serves as both the discovery document and the key set.
        let document = json!({"issuer": url, "jwks_uri": url, "keys": [key]});
        let response = format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{document}");
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                _ = stream.read(&mut [0; 4096]).await;
                _ = stream.write_all(response.as_bytes()).await;
            }
        });
        Ok(issuer)
    }

    /// Configures a `holdfast serve` command to accept this issuer's JWTs.
    pub fn add_oidc_flags(&self, command: &mut Command) {
        command.args(["--oidc-issuer", &self.url, "--oidc-audience", "holdfast"]);
        command.args(["--oidc-name-claim", "sub", "--oidc-role", "curators=curator"]);
    }

    pub fn sign_jwt(&self, subject: &str) -> Result<String> {
        let expires_at = chrono::Utc::now().timestamp() + 3600;
        let claims = json!({
            "iss": self.url, "aud": "holdfast", "exp": expires_at,
            "sub": subject, "roles": ["curators"],
        });
        let parts = [json!({"alg": "RS256", "kid": "bench"}), claims];
        let message = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        std::fs::write(self.directory.path().join("message"), &message)?;
        self.run_openssl("dgst -sha256 -sign key -out signature message")?;
        let signature = std::fs::read(self.directory.path().join("signature"))?;
        Ok(format!("{message}.{}", BASE64.encode(signature)))
    }

    fn run_openssl(&self, arguments: &str) -> Result<String> {
        capture_output(
            Command::new("openssl").args(arguments.split(' ')).current_dir(&self.directory),
        )
    }
}
