//! Runs nginx on loopback, with the configuration from docs/proxy.md.

use std::{fs, net::TcpStream, process::Stdio};

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::run_expecting_success;
use crate::support::{ADMIN_TOKEN, Instance, create_shared_temp_dir, find_free_port, wait_until};

/// Replaces a distribution's `nginx.conf`. nginx runs as one process, so that killing it leaves no
/// worker running.
const MAIN_CONFIG: &str = "
daemon off; master_process off; user daemon; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include holdfast.conf;
}";

/// Returns the `nginx` code blocks of docs/proxy.md, in order.
pub fn read_documented_configs() -> Vec<String> {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/proxy.md")).unwrap();
    let blocks = page.split("```nginx\n").skip(1);
    blocks.map(|block| block.split_once("```").unwrap().0.into()).collect()
}

pub struct Nginx {
    pub url: String,
    dir: TempDir,
    child: Child,
}

impl Nginx {
    pub async fn start(config: &str, instances: &[Instance; 2]) -> Self {
        let (dir, address) = (create_shared_temp_dir(), format!("127.0.0.1:{}", find_free_port()));
        let openssl_args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
            -nodes -subj /CN=holdfast \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
            -keyout holdfast.key -out holdfast.crt";
        run_expecting_success(
            Command::new("openssl").current_dir(&dir).args(openssl_args.split(' ')),
        )
        .await;

        let mut config = config.to_owned();
        for (documented, actual) in [
            ("10.0.0.11:8080", instances[0].url.trim_start_matches("http://")),
            ("10.0.0.12:8080", instances[1].url.trim_start_matches("http://")),
            ("listen 443", &format!("listen {address}")),
            ("/etc/ssl", dir.path().to_str().unwrap()),
        ] {
            assert!(config.contains(documented), "docs/proxy.md no longer contains {documented}");
            config = config.replace(documented, actual);
        }
        assert!(!config.contains("10.0.0."), "docs/proxy.md has an address that was not replaced");
        fs::write(dir.path().join("holdfast.conf"), config).unwrap();
        fs::write(dir.path().join("nginx.conf"), MAIN_CONFIG).unwrap();

        let mut command = Command::new("nginx");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin").kill_on_drop(true);
        command.args(["-c", "nginx.conf", "-e", "error.log", "-p"]).arg(dir.path());
        let child = command.stdin(Stdio::null()).spawn().unwrap();
        let mut nginx = Self { url: format!("https://{address}"), dir, child };
        wait_until("nginx listens", async || {
            assert!(nginx.child.try_wait().unwrap().is_none(), "nginx rejected the configuration");
            TcpStream::connect(&address).is_ok()
        })
        .await;
        nginx
    }

    /// Returns an HTTP/1.1 client that trusts the certificate of this nginx.
    pub fn build_client(&self) -> reqwest::Client {
        let pem = fs::read(self.dir.path().join("holdfast.crt")).unwrap();
        let roots = [reqwest::Certificate::from_pem(&pem).unwrap()];
        reqwest::Client::builder().no_proxy().tls_certs_only(roots).build().unwrap()
    }

    /// Returns a request that uses HTTP/2 if nginx offers it: a POST of `body`, or else a GET.
    pub fn build_curl_command(&self, path: &str, body: Option<&Value>) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-qsSN", "--http2", "--noproxy", "*", "--max-time", "50", "--cacert"]);
        curl.arg(self.dir.path().join("holdfast.crt")).args(["--oauth2-bearer", ADMIN_TOKEN]);
        if let Some(body) = body {
            curl.args(["-d", &body.to_string()]);
        }
        curl.arg(format!("{}{path}", self.url)).kill_on_drop(true);
        curl
    }

    /// Asserts that the response uses HTTP/2 and has `expected_status`, and returns its body.
    pub async fn send_request(
        &self,
        path: &str,
        body: Option<&Value>,
        expected_status: u16,
    ) -> Value {
        let mut curl = self.build_curl_command(path, body);
        let output =
            run_expecting_success(curl.args(["-w", "\n%{http_code} HTTP/%{http_version}"])).await;
        let (response_body, status_line) = output.rsplit_once('\n').unwrap();
        assert_eq!(status_line, format!("{expected_status} HTTP/2"), "{path}: {response_body}");
        serde_json::from_str(response_body).unwrap()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.dir.path().join("error.log")).unwrap_or_default();
            eprintln!("--- log of nginx\n{}", Vec::from_iter(log.lines().take(20)).join("\n"));
        }
    }
}
