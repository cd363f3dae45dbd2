//! `holdfast healthcheck`.

use super::{run_expecting_failure, run_expecting_success};
use crate::support::{build_holdfast_command, create_shared_temp_dir, start_service};

#[tokio::test]
async fn healthcheck_reports_readiness_and_needs_no_ca_certificates() {
    let (database, service) = start_service().await;
    let empty_dir = create_shared_temp_dir();
    let mut healthcheck = build_holdfast_command();
    healthcheck.env("SSL_CERT_FILE", "/dev/null").env("SSL_CERT_DIR", empty_dir.path());
    healthcheck.args(["healthcheck", "--listen", service.url.trim_start_matches("http://")]);
    run_expecting_success(&mut healthcheck).await;

    database.execute("DELETE FROM holdfast.migration").await;
    assert!(run_expecting_failure(&mut healthcheck).await.contains("503"));
}
