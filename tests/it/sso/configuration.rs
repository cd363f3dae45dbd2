//! The single sign-on settings, and how errors and the console's settings reflect them.

use serde_json::json;
use tokio::net::TcpSocket;

use super::issuer::{Issuer, get_caller, get_unix_seconds};
use crate::support::*;

#[tokio::test]
async fn start_up_fails_without_oidc_name_claim() {
    let (issuer, database) = (Issuer::start().await, TestDatabase::new().await);
    let mut command = Instance::build_command(&database.url());
    command.args(["--oidc-issuer", &issuer.url, "--oidc-audience", "a", "--oidc-role", "a=admin"]);
    let output = command.output().await.unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && stderr.contains("needs --oidc-name-claim"), "{stderr}");
}

#[tokio::test]
async fn keys_are_fetched_through_the_discovery_url_with_a_user_agent() {
    let issuer = Issuer::start().await;
    // A socket that is bound but not listening refuses connections.
    let refusing_socket = TcpSocket::new_v4().unwrap();
    refusing_socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let public_url = format!("http://{}/public", refusing_socket.local_addr().unwrap());
    let document_url = format!("{}/.well-known/openid-configuration", issuer.url);
    for (discovery_url, keys_base_url) in [(&issuer.url, &public_url), (&document_url, &issuer.url)]
    {
        issuer.state.lock().discovery =
            json!({"issuer": public_url, "jwks_uri": format!("{keys_base_url}/keys")});
        let settings = [
            ("HOLDFAST_OIDC_ISSUER", public_url.as_str()),
            ("HOLDFAST_OIDC_DISCOVERY_URL", discovery_url),
        ];
        let (_database, service) = issuer.start_service(&settings).await;
        get_caller(&service, &issuer.issue_token(json!({"iss": public_url}))).await.expect_ok();
        get_caller(&service, &issuer.issue_token(json!({})))
            .await
            .expect_error(401, "UNAUTHENTICATED");
    }
    let user_agent = issuer.state.lock().last_key_request_headers["user-agent"].clone();
    assert_eq!(user_agent, concat!("holdfast/", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn jwt_rejection_names_the_oidc_option_that_could_cause_it() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    for (changes, expected_hint) in [
        (json!({"aud": "account"}), "configuration (--oidc-audience)"),
        (json!({"iss": "another"}), "configuration (--oidc-issuer)"),
        (json!({"preferred_username": null}), "configuration (--oidc-name-claim)"),
        (json!({"roles": null}), "configuration (--oidc-role-claim)"),
        (json!({"roles": ["guests"]}), "ask an admin for a role"),
        (json!({"exp": get_unix_seconds() - 30}), "sign in again"),
    ] {
        let reply = get_caller(&service, &issuer.issue_token(changes)).await;
        assert!(reply.text.contains(expected_hint), "expected {expected_hint:?} in {}", reply.text);
    }
}

#[tokio::test]
async fn console_csp_allows_the_provider_only_if_a_client_id_is_set() {
    let (issuer, other_host) = (Issuer::start().await, Issuer::start().await);
    issuer.state.lock().discovery["token_endpoint"] = json!(other_host.url);
    let mut origins = [&issuer, &other_host].map(|server| server.url.replace("/realm", ""));
    origins.sort();
    for (client_id, expected_client_id, expected_sources) in [
        ("", json!(null), "'self'".to_owned()),
        ("console", json!("console"), format!("'self' {}", origins.join(" "))),
    ] {
        let (_database, service) =
            issuer.start_service(&[("HOLDFAST_OIDC_CLIENT_ID", client_id)]).await;
        get_caller(&service, &issuer.issue_token(json!({}))).await.expect_ok();
        let reply = service.build_anonymous_client().get("/console/sign-on.json").await;
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.contains(&format!("; connect-src {expected_sources};")), "{policy}");
        assert_eq!(reply.expect_ok()["clientId"], expected_client_id);
    }
}
