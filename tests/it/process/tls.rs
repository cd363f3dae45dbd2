//! TLS to the database: when it is required, and which certificates are trusted.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::PathBuf,
};

use tokio::process::Command;

use super::{run_expecting_failure, run_expecting_success};
use crate::support::{Cluster, Instance, TestDatabase, build_lock_path, wait_until};

/// Writes `NAME.key` and a self-signed `NAME.crt` for the user postgres and for 127.0.0.1, and
/// returns the certificate's path.
async fn create_certificate(cluster: &Cluster, name: &str) -> String {
    let data_dir = cluster.data_directory();
    let (key, certificate) =
        (data_dir.join(format!("{name}.key")), data_dir.join(format!("{name}.crt")));
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-nodes", "-subj", "/CN=postgres"]);
    openssl.args(["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]);
    openssl.args(["-addext", "subjectAltName=IP:127.0.0.1"]);
    openssl.args(["-addext", "basicConstraints=CA:FALSE"]);
    run_expecting_success(openssl.arg("-keyout").arg(&key).arg("-out").arg(&certificate)).await;
    chown(&key, Some(data_dir.metadata().unwrap().uid()), None).unwrap();
    fs::set_permissions(&key, PermissionsExt::from_mode(0o600)).unwrap();
    certificate.to_str().unwrap().into()
}

/// Creates a cluster that accepts only TLS connections, without starting it. Also returns the path
/// of its certificate.
async fn create_tls_only_cluster(auth_method: &str) -> (Cluster, String) {
    let cluster = Cluster::create();
    let hba_rule = format!("hostssl all all 127.0.0.1/32 {auth_method}");
    fs::write(cluster.data_directory().join("pg_hba.conf"), hba_rule).unwrap();
    let certificate = create_certificate(&cluster, "server").await;
    (cluster, certificate)
}

fn build_serve_command(cluster: &Cluster, query: &str) -> Command {
    Instance::build_command(&format!("{}?{query}", cluster.url("postgres", "postgres")))
}

async fn assert_service_becomes_ready(command: &mut Command) {
    Instance::spawn(command).await.build_anonymous_client().get("/readyz").await.expect_ok();
}

async fn assert_certificate_is_rejected(command: &mut Command) {
    let stderr = run_expecting_failure(command).await;
    assert!(stderr.contains("invalid peer certificate"), "{stderr}");
}

#[tokio::test]
async fn required_tls_never_falls_back_to_plaintext() {
    let url = TestDatabase::new().await.url();
    for (query, variable) in [
        ("sslmode=require", None),
        ("ssl=true", None),
        ("ssl=true&sslmode=prefer", None),
        ("requiressl=1", None),
        ("sslrootcert=system", None),
        ("", Some(("PGREQUIRESSL", "1"))),
        ("", Some(("PGSSLMODE", "require"))),
        ("", Some(("PGSSLROOTCERT", "system"))),
    ] {
        let stderr = run_expecting_failure(
            Instance::build_command(&format!("{url}?{query}")).envs(variable),
        )
        .await;
        assert!(stderr.contains("does not support TLS"), "{query} {variable:?}: {stderr}");
    }
}

/// sqlx logs a warning if it tries to load the trust store and cannot read it.
#[tokio::test]
async fn plaintext_connection_does_not_load_the_trust_store() {
    let mut serve = Instance::build_command(&TestDatabase::new().await.url());
    let service = Instance::spawn(serve.env("SSL_CERT_FILE", "/nonexistent")).await;
    service.admin().post_empty(&build_lock_path(1)).await.expect_ok();
    assert!(!service.read_log().contains("certificates"), "{}", service.read_log());
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn tls_is_used_and_the_certificate_is_verified() {
    let (cluster, server_cert) = create_tls_only_cluster("trust").await;
    let other_cert = create_certificate(&cluster, "other").await;
    cluster.start("-c ssl=on");
    let mismatched_host = "host=localhost&hostaddr=127.0.0.1";

    for query in [
        String::new(),
        "ssl=true".into(),
        "sslmode=require".into(),
        format!("sslmode=verify-full&sslrootcert={server_cert}"),
        format!("ssl-mode=require&ssl-ca={server_cert}&{mismatched_host}"),
    ] {
        assert_service_becomes_ready(
            build_serve_command(&cluster, &query).env("SSL_CERT_FILE", "/nonexistent"),
        )
        .await;
    }
    let certificate_pem = fs::read_to_string(&server_cert).unwrap();
    assert_service_becomes_ready(
        build_serve_command(&cluster, "sslmode=verify-full").env("PGSSLROOTCERT", certificate_pem),
    )
    .await;

    for query in [
        "sslmode=verify-full".into(),
        "sslmode=verify-full&ssl=true".into(),
        format!("sslmode=require&sslrootcert={other_cert}"),
        format!("ssl=true&sslrootcert={other_cert}"),
        format!("sslmode=verify-full&sslrootcert={server_cert}&{mismatched_host}"),
    ] {
        assert_certificate_is_rejected(&mut build_serve_command(&cluster, &query)).await;
    }
    assert_certificate_is_rejected(
        build_serve_command(&cluster, "sslmode=require").env("PGSSLROOTCERT", other_cert),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn system_trust_store_is_used() {
    let (cluster, server_cert) = create_tls_only_cluster("trust").await;
    cluster.start("-c ssl=on");
    let trust_store = [("SSL_CERT_FILE", &server_cert)];

    assert_service_becomes_ready(
        build_serve_command(&cluster, "sslmode=verify-full").envs(trust_store),
    )
    .await;
    assert_service_becomes_ready(
        build_serve_command(&cluster, "sslrootcert=system").envs(trust_store),
    )
    .await;
    assert_service_becomes_ready(
        build_serve_command(&cluster, "").env("PGSSLROOTCERT", "system").envs(trust_store),
    )
    .await;
    assert_certificate_is_rejected(&mut build_serve_command(&cluster, "sslrootcert=system")).await;
    let mismatched_host = "sslrootcert=system&host=localhost&hostaddr=127.0.0.1";
    assert_certificate_is_rejected(
        build_serve_command(&cluster, mismatched_host).envs(trust_store),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn rotated_certificates_are_used_without_a_restart() {
    let (cluster, server_cert) = create_tls_only_cluster("cert").await;
    let client_cert = create_certificate(&cluster, "client").await;
    let key = PathBuf::from(&client_cert).with_extension("key");
    let settings = "-c ssl=on -c ssl_ca_file=client.crt";
    cluster.start(settings);
    let file_parameters =
        format!("sslrootcert={server_cert}&sslcert={client_cert}&sslkey={}", key.display());
    let mut command =
        build_serve_command(&cluster, &format!("sslmode=verify-full&{file_parameters}"));
    let service = Instance::spawn(&mut command).await;
    service.admin().post_empty(&build_lock_path(1)).await.expect_ok();

    cluster.run_program("pg_ctl", &["stop", "--mode=fast"]);
    create_certificate(&cluster, "server").await;
    create_certificate(&cluster, "client").await;
    cluster.start(settings);

    let is_connected = async || service.admin().get(&build_lock_path(1)).await.status == 200;
    wait_until("the service connects with the new certificates", is_connected).await;
}
