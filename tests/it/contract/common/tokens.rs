//! Creating, rotating, revoking and expiring API tokens.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

const TOKENS: &str = "/v1/admin/tokens";

/// Creates a token for alice, and returns its description and its secret.
async fn create_token(service: &Instance) -> (Value, String) {
    let request = json!({"name": "alice", "role": "curator"});
    let mut token = service.admin().post(TOKENS, request).await.expect_status(201);
    let secret = token.as_object_mut().unwrap().remove("token").unwrap();
    (token, secret.as_str().unwrap().into())
}

#[tokio::test]
async fn token_secret_is_returned_once_and_is_not_stored_or_logged() {
    let (database, service) = start_service().await;
    let (token, secret) = create_token(&service).await;
    let (id, created_at) = (&token["id"], &token["createdAt"]);
    assert_eq!(
        token,
        json!({"id": id, "name": "alice", "role": "curator", "createdAt": created_at})
    );
    assert!(parse_unix_millis(created_at) <= get_database_millis(&database).await);
    assert_eq!(service.admin().get(TOKENS).await.expect_data(), json!([token]));

    service.with_token(&secret).get("/v1/me").await.expect_ok();
    for encoded_secret in [secret.clone(), hex::encode(&secret)] {
        let sql = format!(
            "SELECT count(*) FROM holdfast.token t WHERE strpos(t::text, '{encoded_secret}') > 0"
        );
        assert_eq!(database.query_i64(&sql).await, 0);
    }
    assert!(!service.read_log().contains(&secret));
}

#[tokio::test]
async fn token_rotation_applies_on_every_instance_and_keeps_the_locks() {
    let (_database, [first_instance, second_instance]) = start_two_instances().await;
    let (old_token, old_secret) = create_token(&first_instance).await;
    second_instance.with_token(&old_secret).acquire(1, "").await.expect_ok();
    let (new_token, new_secret) = create_token(&first_instance).await;

    let path = format!("{TOKENS}/{}", old_token["id"]);
    first_instance.admin().delete(&path).await.expect_status(204);
    let revoked_at = Instant::now();
    for instance in [&first_instance, &second_instance] {
        let client = instance.with_token(&old_secret);
        wait_until("the old token is refused", async || {
            // A revocation applies within 5 s. The time is read before the request is sent, so a
            // slow response cannot fail the assertion.
            let is_overdue = revoked_at.elapsed() > Duration::from_secs(5);
            let status = client.get("/v1/me").await.status;
            assert!(!(is_overdue && status == 200), "the token works 5 s after its revocation");
            status == 401
        })
        .await;
        instance.with_token(&new_secret).refresh(1, "").await.expect_ok();
    }
    second_instance.admin().delete(&path).await.expect_error(404, "NOT_FOUND");
    assert_eq!(second_instance.admin().get(TOKENS).await.expect_data(), json!([new_token]));
}

#[tokio::test]
async fn expired_token_is_rejected_and_stays_listed() {
    let (_database, service) = start_service().await;
    let create_token = async |expires_at: Value| {
        service
            .admin()
            .post(TOKENS, json!({"name": "alice", "role": "viewer", "expiresAt": expires_at}))
            .await
    };
    for invalid_time in ["2020-01-01T00:00:00Z", "+10000-01-01T00:00:00Z", "2999-01-01", ""] {
        create_token(invalid_time.into()).await.expect_invalid("expiresAt");
    }
    let long_lived = create_token("2999-01-01T02:00:00.1239+02:00".into()).await;
    assert_eq!(long_lived.body["expiresAt"], "2999-01-01T00:00:00.123+00:00");

    let short_lived = create_token(json!(get_current_time() + Duration::from_secs(3))).await;
    let expiries = json!([long_lived.body["expiresAt"], short_lived.body["expiresAt"]]);
    let short_lived = service.with_issued_token(short_lived);
    Watch::open(&short_lived, json!({})).await.expect_end_of_stream().await;
    wait_for_token_rejection(&short_lived).await;
    assert_mentions(
        &short_lived.get("/metrics").await.expect_error(401, "UNAUTHENTICATED"),
        &["expired"],
    );
    service.with_issued_token(long_lived).get("/v1/me").await.expect_ok();
    assert_eq!(
        collect_field(&service.admin().get(TOKENS).await.expect_data(), "expiresAt"),
        expiries
    );
}
