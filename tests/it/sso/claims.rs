//! The claims that a correctly signed JWT must have, and the name and roles that they give the
//! caller.

use serde_json::json;

use super::issuer::{Issuer, assert_rejected, get_caller, get_unix_seconds};
use crate::support::*;

#[tokio::test]
async fn jwt_claims_set_the_callers_name_and_role() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    let alice = service.with_token(&issuer.issue_token(json!({"aud": ["account", "holdfast"]})));
    assert_eq!(alice.post_empty(&build_lock_path(1)).await.expect_ok()["lockedBy"], "alice");
    alice
        .post_empty(&(build_lock_path(2) + "?onBehalfOf=bob"))
        .await
        .expect_error(403, "FORBIDDEN");
    alice.get("/v1/admin/tokens").await.expect_error(403, "FORBIDDEN");
}

#[tokio::test]
async fn scoped_token_expires_with_the_jwt_that_issued_it() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    let create_admin_client = |expiry| {
        service
            .with_token(&issuer.issue_token(json!({"roles": "cn=ops,dc=example", "exp": expiry})))
    };
    let expiry = get_unix_seconds() + 300;
    let issued = issue_scoped_token(&create_admin_client(expiry), json!({"datasetIds": [1]})).await;
    assert_eq!(parse_unix_millis(&issued.body["expiresAt"]), expiry as i64 * 1000);
    service.with_issued_token(issued).acquire(1, "").await.expect_ok();
    // This JWT has expired. The leeway for clock skew authenticates it, but it cannot issue a
    // token.
    issue_scoped_token(&create_admin_client(get_unix_seconds() - 1), json!({}))
        .await
        .expect_error(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn jwt_is_rejected_if_no_issuer_is_configured() {
    let (_database, service) = start_service().await;
    assert_rejected(&service, &Issuer::start().await.issue_token(json!({})), "unknown").await;
}

#[tokio::test]
async fn invalid_claim_is_rejected_with_a_message_that_names_it() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    for (changes, expected_message) in [
        (json!({"exp": get_unix_seconds() - 30}), "has expired"),
        (json!({"nbf": get_unix_seconds() + 600}), "not valid yet"),
        (json!({"aud": "another-service"}), "another audience"),
        (json!({"aud": []}), "another audience"),
        (json!({"iss": format!("{}/", issuer.url)}), "another issuer"),
        (json!({"exp": null}), "lacks `exp`"),
        (json!({"exp": "never"}), "lacks `exp`"),
        (json!({"iss": null}), "lacks `iss`"),
        (json!({"aud": null}), "lacks `aud`"),
        (json!({"preferred_username": null}), "`preferred_username`"),
        (json!({"preferred_username": " "}), "`preferred_username`"),
        (json!({"preferred_username": "alice\nbob"}), "`preferred_username`"),
    ] {
        assert_rejected(&service, &issuer.issue_token(changes), expected_message).await;
    }
}

#[tokio::test]
async fn caller_gets_every_mapped_role_and_no_access_without_one() {
    let issuer = Issuer::start().await;
    let mapping = "curators=curator;staff=viewer;lab guests=viewer;cn=ops,dc=example=admin";
    let (_database, service) = issuer.start_service(&[("HOLDFAST_OIDC_ROLE", mapping)]).await;
    for (claim, roles) in [
        (json!("staff"), &["viewer"][..]),
        (json!("lab guests"), &["viewer"]),
        (json!("openid curators staff"), &["viewer", "curator"]),
        (json!(["curators", "unmapped", "staff", "lab guests"]), &["viewer", "curator"]),
        (json!({"staff": true, "cn=ops,dc=example": {"7": "lab"}}), &["viewer", "admin"]),
    ] {
        let caller =
            get_caller(&service, &issuer.issue_token(json!({"roles": claim}))).await.expect_ok();
        assert_eq!(caller, json!({"name": "alice", "role": roles.last(), "roles": roles}));
    }
    for roles in [
        json!(null),
        json!([]),
        json!(["admin", "Curators", "former staff"]),
        json!({"staff": false, "curators": null, "other": "staff"}),
    ] {
        let caller_without_role = service.with_token(&issuer.issue_token(json!({"roles": roles})));
        caller_without_role.get(&build_lock_path(1)).await.expect_error(403, "FORBIDDEN");
        caller_without_role.get("/metrics").await.expect_error(403, "FORBIDDEN");
    }
}

#[tokio::test]
async fn caller_with_several_roles_has_the_union_of_their_rights() {
    let issuer = Issuer::start().await;
    let mapping = "curator=curator;agent=agent;application=application";
    let (_database, service) = issuer.start_service(&[("HOLDFAST_OIDC_ROLE", mapping)]).await;
    let create_client_with_roles =
        |roles: &str| service.with_token(&issuer.issue_token(json!({"roles": roles})));
    let path_on_behalf_of_bob = build_lock_path(2) + "?onBehalfOf=bob";

    let alice = create_client_with_roles("curator application");
    assert_eq!(alice.post_empty(&build_lock_path(1)).await.expect_ok()["lockedBy"], "alice");
    alice.get("/v1/features/1/locks").await.expect_ok();
    alice.post_empty(&path_on_behalf_of_bob).await.expect_error(403, "FORBIDDEN");
    issue_scoped_token(&alice, json!({"datasetIds": [1]})).await.expect_error(403, "FORBIDDEN");

    let alice = create_client_with_roles("curator agent");
    assert_eq!(alice.post_empty(&build_lock_path(3)).await.expect_ok()["lockedBy"], "alice");
    assert_eq!(alice.post_empty(&path_on_behalf_of_bob).await.expect_ok()["lockedBy"], "bob");
    alice.get("/v1/features/1/locks").await.expect_error(403, "FORBIDDEN");
    issue_scoped_token(&alice, json!({"featureIds": [1]})).await.expect_error(403, "FORBIDDEN");

    let alice = create_client_with_roles("agent application");
    alice.post_empty(&build_lock_path(4)).await.expect_status(400);
    let issued = issue_scoped_token(&alice, json!({"datasetIds": [5], "featureIds": [1]})).await;
    service.with_issued_token(issued).acquire(5, "").await.expect_ok();
    alice.get("/v1/admin/tokens").await.expect_error(403, "FORBIDDEN");
}

#[tokio::test]
async fn role_claim_path_may_be_nested_and_contain_dots() {
    let issuer = Issuer::start().await;
    for (path, claims) in [
        ("realm_access.roles", json!({"realm_access": {"roles": ["staff"]}})),
        (
            "resource_access.queue.ui.roles",
            json!({"resource_access": {"queue.ui": {"roles": ["staff"]}}}),
        ),
        ("https://example.org/roles", json!({"https://example.org/roles": ["staff"]})),
    ] {
        let (_database, service) =
            issuer.start_service(&[("HOLDFAST_OIDC_ROLE_CLAIM", path)]).await;
        assert_eq!(
            get_caller(&service, &issuer.issue_token(claims)).await.expect_ok()["role"],
            "viewer",
            "{path}"
        );
        get_caller(&service, &issuer.issue_token(json!({}))).await.expect_error(403, "FORBIDDEN");
    }
}

#[tokio::test]
async fn email_name_claim_is_normalized_and_must_be_verified() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[("HOLDFAST_OIDC_NAME_CLAIM", "email")]).await;
    let decomposed_email_token =
        issuer.issue_token(json!({"email": " zoe\u{308}@example.org", "email_verified": true}));
    assert_eq!(
        get_caller(&service, &decomposed_email_token).await.expect_ok()["name"],
        "zoë@example.org"
    );
    assert_rejected(&service, &issuer.issue_token(json!({})), "`email`").await;
    let issue_bob_token = |email_verified| {
        issuer.issue_token(json!({"email": "bob@example.org", "email_verified": email_verified}))
    };
    get_caller(&service, &issue_bob_token(json!("true"))).await.expect_ok();
    for email_verified in [json!(false), json!("false"), json!(0), json!("")] {
        assert_rejected(&service, &issue_bob_token(email_verified), "not verified").await;
    }
    assert_rejected(&service, &issue_bob_token(json!(null)), "lacks `email_verified`").await;
}

#[tokio::test]
async fn expiry_of_an_accepted_jwt_ends_its_watch_stream_and_rejects_its_requests() {
    let issuer = Issuer::start().await;
    let (_database, service) = issuer.start_service(&[]).await;
    let long_lived = service.with_token(&issuer.issue_token(json!({})));
    let mut long_lived_watch = Watch::open(&long_lived, json!({})).await;
    let expiry = get_unix_seconds() + 2;
    let short_lived = service.with_token(&issuer.issue_token(json!({"exp": expiry})));
    // From here on, the JWT is in the instance's cache of verified tokens.
    short_lived.get("/v1/me").await.expect_ok();
    let short_lived_stream = open_stream(&short_lived, json!({})).await;

    let body = await_with_timeout(short_lived_stream.text()).await.unwrap();
    assert!(body.starts_with("event: snapshot") && get_unix_seconds() >= expiry, "{body}");
    wait_for_token_rejection(&short_lived).await;

    let lock = service.admin().acquire(1, "").await.expect_ok();
    assert_eq!(long_lived_watch.next_change().await, Some(json!({"1": lock})));
}
