//! Request ids, the log entries of force-releases, and the absence of secrets from the log.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    sso::issuer::{Issuer, get_caller},
    support::*,
};

const JSON_LOG_FORMAT: (&str, &str) = ("HOLDFAST_LOG_FORMAT", "json");

/// Stops the instance, which flushes its log, and returns the log.
async fn stop_and_read_log(mut service: Instance) -> String {
    assert!(service.stop(Signal::SIGTERM).await.success());
    service.read_log()
}

/// Returns the entries of `log` that have `message`. Every line of `log` must be JSON.
fn find_log_entries(log: &str, message: &str) -> Vec<Value> {
    let parsed = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    parsed.filter(|entry| entry["message"] == message).collect()
}

/// Sends a request with `id` as its `X-Request-Id`, and returns that header of the response.
async fn send_with_request_id(service: &Instance, method: Method, path: &str, id: &str) -> String {
    let reply =
        Reply::receive(service.admin().request(method, path).header("X-Request-Id", id)).await;
    reply.headers["x-request-id"].to_str().unwrap().into()
}

#[tokio::test]
async fn request_id_from_the_caller_is_in_the_response_and_the_log() {
    let (_database, service) = start_service_with_env(&[JSON_LOG_FORMAT]).await;
    let requests = [("trace-1", build_lock_path(1), 200), (r#"a"b\c"#, "/v1/nowhere".into(), 404)];
    for (id, path, _) in &requests {
        assert_eq!(send_with_request_id(&service, Method::POST, path, id).await, *id);
    }
    service.admin().get(&build_lock_path(1)).await.expect_ok();

    let response_entries = find_log_entries(&stop_and_read_log(service).await, "request completed");
    assert_eq!(
        response_entries.len(),
        2,
        "a request without an id should not be logged: {response_entries:?}"
    );
    for ((id, _, status), entry) in requests.iter().zip(&response_entries) {
        assert_eq!(entry["span"]["request_id"], *id);
        assert_eq!(entry["status"], *status);
        assert!(entry["timestamp"].is_string() && entry["seconds"].is_f64(), "{entry}");
    }
    assert_eq!(response_entries[0]["route"], build_lock_path("{id}"));
}

#[tokio::test]
async fn empty_or_invalid_request_id_is_replaced() {
    let (_database, service) =
        start_service_with_env(&[JSON_LOG_FORMAT, ("RUST_LOG", "holdfast=debug")]).await;
    let mut generated_ids = Vec::new();
    for invalid_id in ["", "two words", &"x".repeat(129)] {
        let id = send_with_request_id(&service, Method::GET, "/v1/me", invalid_id).await;
        assert!(id.len() == 16 && !generated_ids.contains(&id), "{id}");
        generated_ids.push(id);
    }
    let response_entries = find_log_entries(&stop_and_read_log(service).await, "request completed");
    let logged_ids: Vec<_> =
        response_entries.iter().map(|entry| entry["span"]["request_id"].clone()).collect();
    assert_eq!(logged_ids, generated_ids);
}

#[tokio::test]
async fn force_release_is_logged_with_the_admins_name() {
    let (_database, service) = start_service_with_env(&[JSON_LOG_FORMAT]).await;
    let (operator, force_release_path) =
        (service.create_client("ops", "admin").await, "/v1/admin/datasets/7/curation/lock");
    operator.post_empty(&(build_lock_path(7) + "?onBehalfOf=alice")).await.expect_ok();
    assert_eq!(
        operator.delete(&format!("{force_release_path}?lockedBy=bob")).await.expect_ok()["released"],
        false
    );
    let reply = operator.delete(force_release_path).await;
    let locks = json!([{"featureId": "well-7", "mode": "shared"}]);
    operator
        .post("/v1/feature-locks", json!({"process": "private-job", "locks": locks}))
        .await
        .expect_ok();
    operator.delete("/v1/admin/features/well-7/locks").await.expect_ok();

    let log = stop_and_read_log(service).await;
    let [curation] = &find_log_entries(&log, "force-released a curation lock")[..] else {
        panic!("{log}")
    };
    let logged_fields = ["level", "by", "dataset", "holder"].map(|field| curation[field].clone());
    assert_eq!(logged_fields, ["WARN", "ops", "7", "alice"]);
    assert_eq!(curation["span"]["request_id"], reply.headers["x-request-id"].to_str().unwrap());
    let [feature] = &find_log_entries(&log, "force-released feature locks")[..] else {
        panic!("{log}")
    };
    assert!(feature["by"] == "ops" && feature["released"] == 4, "{feature}");
    assert!(feature.to_string().contains("well-7") && !log.contains("private-job"), "{log}");
}

#[tokio::test]
async fn force_release_logs_on_behalf_of_for_each_released_lock() {
    let (_database, service) = start_service_with_env(&[JSON_LOG_FORMAT]).await;
    let admin = service.admin();
    admin.post_bulk("?onBehalfOf=alice", [1, 2, 3]).await.expect_ok();
    admin.delete("/v1/admin/datasets/1/curation/lock?onBehalfOf=bob").await.expect_ok();
    let bulk_path = format!("{BULK_FORCE_RELEASE}?onBehalfOf=carol");
    admin.post(&bulk_path, json!({"datasetIds": [1, 2, 3]})).await.expect_ok();

    let log = stop_and_read_log(service).await;
    let entries = find_log_entries(&log, "force-released a curation lock");
    let logged_fields = entries.iter().map(|entry| {
        ["dataset", "holder", "by", "on_behalf_of"]
            .map(|field| entry[field].as_str().unwrap())
            .join(" ")
    });
    let expected = ["1 alice admin bob", "2 alice admin carol", "3 alice admin carol"];
    assert_eq!(Vec::from_iter(logged_fields), expected);
}

#[tokio::test]
async fn force_release_with_an_unknown_outcome_is_logged_with_the_admins_name() {
    let (database, service) = start_service_with_env(&[JSON_LOG_FORMAT]).await;
    let lock_tables_sql = "LOCK holdfast.curation_lock, holdfast.feature_lock";
    let _blocker = open_transaction(&database, lock_tables_sql).await;
    let admin = service.admin();
    let paths = ["/v1/admin/datasets/7/curation/lock", "/v1/admin/features/well-7/locks"];
    let (dataset, feature) = tokio::join!(admin.delete(paths[0]), admin.delete(paths[1]));
    assert_eq!([dataset.status, feature.status], [503; 2]);

    let log = stop_and_read_log(service).await;
    let failure_entries =
        find_log_entries(&log, "a force-release failed, and may have released locks");
    assert_eq!(
        Vec::from_iter(failure_entries.iter().map(|entry| &entry["by"])),
        ["admin"; 2],
        "{log}"
    );
}

#[tokio::test]
async fn text_log_escapes_quotes_in_a_holder_name() {
    let (_database, service) = start_service_with_env(&[]).await;
    service
        .admin()
        .post_empty(&(build_lock_path(7) + "?onBehalfOf=x%22%20by=%22bob"))
        .await
        .expect_ok();
    send_with_request_id(&service, Method::DELETE, "/v1/admin/datasets/7/curation/lock", "trace-2")
        .await;
    let log = stop_and_read_log(service).await;
    let line = log.lines().find(|line| line.contains("force-released")).expect(&log);
    assert!(line.ends_with(r#"by="admin" dataset=7 holder="x\" by=\"bob""#), "{line}");
    assert!(line.contains("trace-2"), "{line}");
}

#[tokio::test]
async fn no_secret_is_logged_at_trace_level() {
    let (issuer, database) = (Issuer::start().await, TestDatabase::new().await);
    let (password, wrong_token) = ("the-database-password", "a-mistyped-token");
    let url = database.url().replace('@', &format!(":{password}@")) + "?password=" + password;
    let (_unused_database, service) =
        issuer.start_service(&[("DATABASE_URL", &url), ("RUST_LOG", "trace")]).await;

    let api_token = service.create_client("alice", "admin").await.token.unwrap();
    let (valid_jwt, expired_jwt) =
        (issuer.issue_token(json!({})), issuer.issue_token(json!({"exp": 1})));
    for token in [ADMIN_TOKEN, &api_token, &valid_jwt] {
        service.with_token(token).post_empty(&build_lock_path(1)).await;
        open_stream(&service.with_token(token), json!({})).await;
    }
    get_caller(&service, wrong_token).await.expect_status(401);
    get_caller(&service, &expired_jwt).await.expect_status(401);
    service
        .build_anonymous_client()
        .get(&format!("/v1/me?access_token={api_token}"))
        .await
        .expect_status(401);

    let output = service.banner.clone() + &stop_and_read_log(service).await;
    assert!(output.contains("TRACE") && output.contains("request completed"), "{output}");
    let jwt_parts = [&valid_jwt, &expired_jwt].into_iter().flat_map(|jwt| jwt.split('.').skip(1));
    for secret in [ADMIN_TOKEN, &api_token, password, wrong_token].into_iter().chain(jwt_parts) {
        assert!(!output.contains(secret), "{secret} is in the log");
    }
}
