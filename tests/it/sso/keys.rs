//! Which JWT signatures are accepted, and how an instance fetches and refreshes the issuer's keys.

use std::time::Instant;

use aws_lc_rs::hmac;
use futures_util::future::join_all;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use super::issuer::{
    Issuer, SigningKey, assert_rejected, build_header, build_jwt, get_caller, merge_fields,
};
use crate::support::{Instance, TestDatabase, build_lock_path, wait_until};

const UNKNOWN_KEY_MESSAGE: &str = "not signed by a key of the issuer";

#[tokio::test]
async fn rsa_ec_and_ed25519_keys_are_accepted_and_unparsable_keys_are_ignored() {
    let issuer = Issuer::start().await;
    let (rsa, ec, ed) =
        (SigningKey::generate_rsa(), SigningKey::generate_ec(), SigningKey::generate_ed25519());
    let unparsable_keys =
        [json!({"kty": "future"}), json!({"kid": 7}), json!({"kty": "RSA", "n": "?"})];
    issuer.state.lock().keys.extend(unparsable_keys);
    issuer.state.lock().keys.extend([rsa.to_jwk("rsa"), ec.to_jwk("ec"), ed.to_jwk("ed")]);
    let (_database, service) = issuer.start_service(&[]).await;
    for (key, header) in [
        (&rsa, build_header("RS256", "rsa")),
        (&rsa, build_header("PS256", "rsa")),
        (&ec, build_header("ES256", "ec")),
        (&ec, json!({"alg": "ES256", "typ": "at+jwt"})),
        (&ed, build_header("EdDSA", "ed")),
    ] {
        let caller =
            get_caller(&service, &key.sign(header, &issuer.build_claims())).await.expect_ok();
        assert_eq!(caller, json!({"name": "alice", "role": "curator", "roles": ["curator"]}));
    }
}

#[tokio::test]
async fn jwt_without_a_valid_signature_of_the_issuer_is_rejected() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    let (unpublished_key, claims) = (SigningKey::generate_ec(), issuer.build_claims());
    let header_with_embedded_key = json!({"alg": "ES256", "jwk": unpublished_key.to_jwk("own")});
    let (valid_token, admin_token) =
        (issuer.issue_token(json!({})), issuer.issue_token(json!({"roles": "cn=ops,dc=example"})));
    let tampered = format!(
        "{}.{}",
        admin_token.rsplit_once('.').unwrap().0,
        valid_token.rsplit_once('.').unwrap().1
    );
    let forged = [
        unpublished_key.sign(build_header("ES256", "first"), &claims),
        unpublished_key.sign(header_with_embedded_key, &claims),
        build_jwt(&build_header("ES256", "first"), &claims, |_| Vec::new()),
        tampered,
    ];
    join_all(forged.iter().map(|token| assert_rejected(&service, token, UNKNOWN_KEY_MESSAGE)))
        .await;
}

#[tokio::test]
async fn unsigned_symmetric_and_malformed_jwts_are_rejected() {
    let issuer = Issuer::start().await;
    let rsa = SigningKey::generate_rsa();
    let published_secret = json!({"kid": "secret", "kty": "oct", "k": "c2VjcmV0"});
    issuer.state.lock().keys.extend([rsa.to_jwk("rsa"), published_secret]);
    let (_database, service) = issuer.start_service(&[]).await;
    let claims = issuer.build_claims();
    let sign_hs256 = |key_id, secret| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        build_jwt(&build_header("HS256", key_id), &claims, |message| {
            hmac::sign(&key, message).as_ref().into()
        })
    };
    let build_unsigned_jwt = |alg| build_jwt(&build_header(alg, "rsa"), &claims, |_| Vec::new());
    let malformed_tokens = ["..", "a.b.c", "a.b.c.d.e"].map(String::from);
    let tokens = [
        build_unsigned_jwt("none"),
        build_unsigned_jwt("None"),
        sign_hs256("rsa", rsa.get_public_key_bytes()),
        sign_hs256("secret", b"secret"),
    ];
    for token in tokens.iter().chain(&malformed_tokens) {
        assert_rejected(&service, token, "not signed with").await;
    }
    let header_with_critical_extension = merge_fields(
        build_header("RS256", "rsa"),
        json!({"crit": ["unknown-extension"], "unknown-extension": 1}),
    );
    assert_rejected(&service, &rsa.sign(header_with_critical_extension, &claims), "malformed")
        .await;
}

#[tokio::test]
async fn key_is_used_only_for_its_published_algorithm_and_purpose() {
    let issuer = Issuer::start().await;
    let rsa = SigningKey::generate_rsa();
    let restrictions = [
        ("pss", json!({"alg": "PS256", "use": "sig", "key_ops": ["verify"]})),
        ("encrypts", json!({"use": "enc"})),
        ("wraps", json!({"key_ops": ["wrapKey"]})),
    ];
    issuer.state.lock().keys = restrictions
        .clone()
        .map(|(key_id, fields)| merge_fields(rsa.to_jwk(key_id), fields))
        .into();
    let (_database, service) = issuer.start_service(&[]).await;
    get_caller(&service, &rsa.sign(build_header("PS256", "pss"), &issuer.build_claims()))
        .await
        .expect_ok();
    let tokens = restrictions
        .map(|(key_id, _)| rsa.sign(build_header("RS256", key_id), &issuer.build_claims()));
    join_all(tokens.iter().map(|token| assert_rejected(&service, token, UNKNOWN_KEY_MESSAGE)))
        .await;
}

#[tokio::test]
async fn key_rotation_accepts_the_new_key_at_once_and_rejects_the_old_key() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    let mut old_token = issuer.issue_token(json!({}));
    get_caller(&service, &old_token).await.expect_ok();
    // The second rotation keeps the key's id.
    for key in [SigningKey::generate_ec(), SigningKey::generate_ec()] {
        issuer.state.lock().keys = vec![key.to_jwk("second")];
        let new_token = key.sign(build_header("ES256", "second"), &issuer.build_claims());
        get_caller(&service, &new_token).await.expect_ok();
        assert_rejected(&service, &old_token, UNKNOWN_KEY_MESSAGE).await;
        old_token = new_token;
    }
}

#[tokio::test]
async fn unknown_key_ids_cause_at_most_one_key_fetch_per_second() {
    let (issuer, started_at) = (Issuer::start().await, Instant::now());
    let (_database, service) = issuer.start_service(&[]).await;
    let unpublished_key = SigningKey::generate_ec();
    for round in 0..3 {
        let sign_with_unknown_key_id = |index| {
            unpublished_key
                .sign(build_header("ES256", &format!("{round}-{index}")), &issuer.build_claims())
        };
        let tokens: Vec<_> = (0..50).map(sign_with_unknown_key_id).collect();
        join_all(tokens.iter().map(|token| assert_rejected(&service, token, UNKNOWN_KEY_MESSAGE)))
            .await;
        get_caller(&service, &issuer.issue_token(json!({}))).await.expect_ok();
    }
    let fetch_count = issuer.state.lock().key_fetch_count;
    assert!(
        fetch_count <= started_at.elapsed().as_secs() + 1,
        "{fetch_count} key fetches in {:?}",
        started_at.elapsed()
    );
}

#[tokio::test]
async fn unreachable_issuer_does_not_affect_api_tokens() {
    let issuer = Issuer::start().await;
    // The first socket refuses connections. The second accepts them and never responds.
    let refusing_socket = TcpSocket::new_v4().unwrap();
    refusing_socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for address in [refusing_socket.local_addr(), unresponsive_listener.local_addr()] {
        let url = format!("http://{}", address.unwrap());
        let (_database, service) = issuer.start_service(&[("HOLDFAST_OIDC_ISSUER", &url)]).await;
        service
            .create_client("bob", "curator")
            .await
            .post_empty(&build_lock_path(1))
            .await
            .expect_ok();
        service.build_anonymous_client().get("/readyz").await.expect_ok();
        let reply = get_caller(&service, &issuer.issue_token(json!({"iss": url}))).await;
        assert!(reply.headers.contains_key("retry-after"));
        reply.expect_error(503, "ISSUER_UNAVAILABLE");
    }
}

#[tokio::test]
async fn cached_keys_work_during_an_issuer_outage_and_new_keys_after_it() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    let (cached_key_token, key) = (issuer.issue_token(json!({})), SigningKey::generate_ec());
    let new_token = key.sign(build_header("ES256", "second"), &issuer.build_claims());
    get_caller(&service, &cached_key_token).await.expect_ok();

    issuer.state.lock().is_down = true;
    issuer.state.lock().keys.push(key.to_jwk("second"));
    let reply = get_caller(&service, &new_token).await;
    assert!(reply.text.contains("try again"), "{}", reply.text);
    reply.expect_error(503, "ISSUER_UNAVAILABLE");
    get_caller(&service, &cached_key_token).await.expect_ok();

    issuer.state.lock().is_down = false;
    get_caller(&service, &new_token).await.expect_ok();
}

#[tokio::test]
async fn invalid_discovery_document_gives_503_and_the_reason_is_logged() {
    for (field, value, expected_message) in [
        ("issuer", json!("another"), "the discovery document's issuer is"),
        ("jwks_uri", json!("file:///keys"), "must use https"),
        ("padding", json!("x".repeat(1 << 20)), "over 1 MiB"),
    ] {
        let issuer = Issuer::start().await;
        issuer.state.lock().discovery[field] = value;
        let (_database, service) = issuer.start_service(&[]).await;
        let reply = get_caller(&service, &issuer.issue_token(json!({}))).await;
        assert!(reply.text.contains("configuration"), "{}", reply.text);
        reply.expect_error(503, "ISSUER_UNAVAILABLE");
        wait_until("the cause is logged", async || service.read_log().contains(expected_message))
            .await;
    }
}

#[tokio::test]
async fn start_up_fails_with_invalid_oidc_options() {
    let (issuer, database) = (Issuer::start().await, TestDatabase::new().await);
    let url_with_password = issuer.url.replace("//", "//user:hunter2@");
    for (url, audience, role, expected_message) in [
        (issuer.url.replace("http", "ftp").as_str(), "holdfast", "staff=viewer", "must use https"),
        (&issuer.url.replace("http://", ""), "holdfast", "staff=viewer", "expected a URL"),
        (&url_with_password, "holdfast", "staff=viewer", "must not contain a password"),
        (&issuer.url, "", "staff=viewer", "--oidc-audience"),
        (&issuer.url, "holdfast", "=admin", "VALUE=ROLE"),
        (&issuer.url, "holdfast", "staff=boss", "one of: viewer"),
    ] {
        let mut command = Instance::build_command(&database.url());
        command.args(["--oidc-issuer", url, "--oidc-audience", audience, "--oidc-role", role]);
        command.args(["--oidc-name-claim", "sub"]);
        let output = command.output().await.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && stderr.contains(expected_message),
            "{expected_message}: {stderr}"
        );
        assert!(!stderr.contains("hunter2"), "{stderr}");
    }
}
