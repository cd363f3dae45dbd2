//! Checks every role against every route.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const ALL_ROLES: &[&str] = &["viewer", "curator", "agent", "application", "admin"];
const CURATORS: &[&str] = &["curator", "agent", "admin"];
const AGENTS: &[&str] = &["agent", "admin"];
const APPLICATIONS: &[&str] = &["application", "admin"];
const ISSUERS: &[&str] = &["agent", "application", "admin"];
const ADMINS: &[&str] = &["admin"];

/// The routes in the OpenAPI document that need no token.
const PUBLIC_ROUTES: [&str; 2] = ["GET /healthz", "GET /readyz"];

const DATASETS_BODY: &str = r#"{"datasetIds": [1]}"#;
const LOCKS_BODY: &str = r#"{"process": "job", "locks": [{"featureId": 1, "mode": "shared"}]}"#;
const CHECK_BODY: &str = r#"{"featureIds": [1], "operation": "deleteFeature"}"#;
const RIGHTS_BODY: &str = r#"{"reader": "bob", "allFeatures": true}"#;

/// For each route: a valid request, the roles that may send it, and its body. Each `{variable}` is
/// sent as `1`.
const ROUTES: &[(&str, &[&str], &str)] = &[
    ("GET /v1/me", ALL_ROLES, ""),
    ("GET /v1/time", ALL_ROLES, ""),
    ("GET /metrics", ALL_ROLES, ""),
    ("POST /v1/tokens", ISSUERS, r#"{"name": "bob", "role": "viewer"}"#),
    ("POST /v1/datasets/{id}/curation/lock?runId=1", CURATORS, ""),
    ("POST /v1/datasets/{id}/curation/lock/refresh?runId=1", CURATORS, ""),
    ("DELETE /v1/datasets/{id}/curation/lock?runId=1", CURATORS, ""),
    ("GET /v1/datasets/{id}/curation/lock", ALL_ROLES, ""),
    ("GET /v1/datasets/{id}/curation/lock/held", ALL_ROLES, ""),
    ("GET /v1/datasets/curation/locks?datasets=1", ALL_ROLES, ""),
    ("GET /v1/datasets/curation/locks/active", ALL_ROLES, ""),
    ("POST /v1/datasets/curation/locks/query", ALL_ROLES, DATASETS_BODY),
    ("POST /v1/datasets/curation/locks/watch", ALL_ROLES, DATASETS_BODY),
    ("POST /v1/datasets/curation/locks?runId=1", CURATORS, DATASETS_BODY),
    ("POST /v1/datasets/curation/locks/refresh?runId=1", CURATORS, DATASETS_BODY),
    ("POST /v1/datasets/curation/locks/release?runId=1", CURATORS, DATASETS_BODY),
    ("GET /v1/runs", ALL_ROLES, ""),
    ("POST /v1/runs/{runId}/refresh", AGENTS, ""),
    ("POST /v1/runs/{runId}/release", AGENTS, ""),
    ("POST /v1/feature-locks", APPLICATIONS, LOCKS_BODY),
    ("POST /v1/feature-locks/refresh", APPLICATIONS, LOCKS_BODY),
    ("POST /v1/feature-locks/release", APPLICATIONS, LOCKS_BODY),
    ("POST /v1/feature-locks/query", ALL_ROLES, r#"{"featureIds": [1]}"#),
    ("POST /v1/feature-locks/check", ALL_ROLES, CHECK_BODY),
    ("GET /v1/features/{id}/locks", ALL_ROLES, ""),
    ("GET /v1/features/{id}/operations", ALL_ROLES, ""),
    ("DELETE /v1/admin/datasets/{id}/curation/lock", ADMINS, ""),
    ("POST /v1/admin/datasets/curation/locks/release", ADMINS, DATASETS_BODY),
    ("GET /v1/admin/feature-locks", ADMINS, ""),
    ("GET /v1/admin/feature-processes", ADMINS, ""),
    ("POST /v1/admin/feature-locks/release", ADMINS, r#"{"tokenName": "bob"}"#),
    ("DELETE /v1/admin/features/{id}/locks", ADMINS, ""),
    ("POST /v1/admin/feature-readers/grant", ADMINS, RIGHTS_BODY),
    ("POST /v1/admin/feature-readers/revoke", ADMINS, RIGHTS_BODY),
    ("GET /v1/admin/feature-readers", ADMINS, ""),
    ("GET /v1/admin/feature-readers/{reader}", ADMINS, ""),
    ("GET /v1/admin/tokens", ADMINS, ""),
    ("POST /v1/admin/tokens", ADMINS, r#"{"name": "bob", "role": "viewer"}"#),
    ("DELETE /v1/admin/tokens/{id}", ADMINS, ""),
];

fn build_request(client: &Client, route: &str, body: &str) -> reqwest::RequestBuilder {
    let (method, path) = route.split_once(' ').unwrap();
    let path = ["{id}", "{runId}", "{reader}"]
        .iter()
        .fold(path.to_owned(), |path, variable| path.replace(variable, "1"));
    client.request(method.parse().unwrap(), &path).body(body.to_owned())
}

#[test]
fn route_table_has_every_route_in_the_openapi_document() {
    let (mut path, mut documented_routes) = ("", BTreeSet::new());
    for line in
        include_str!("../../../../openapi.yaml").lines().filter_map(|line| line.strip_suffix(':'))
    {
        if line.starts_with("  /") {
            path = line.trim();
        } else if let Some(method @ ("get" | "post" | "put" | "patch" | "delete")) =
            line.strip_prefix("    ")
        {
            documented_routes.insert(format!("{} {path}", method.to_uppercase()));
        }
    }
    let tested_routes =
        ROUTES.iter().map(|(route, ..)| route.split('?').next().unwrap()).chain(PUBLIC_ROUTES);
    assert_eq!(documented_routes, tested_routes.map(String::from).collect());
}

#[tokio::test]
async fn each_role_may_call_only_its_own_routes() {
    let (_database, service) = start_service().await;
    let read_rights = json!({"reader": "alice", "featureIds": [1]});
    service.admin().post("/v1/admin/feature-readers/grant", read_rights).await.expect_status(204);
    for role in ALL_ROLES {
        let client = service.create_client("alice", role).await;
        assert_eq!(
            client.get("/v1/me").await.expect_ok(),
            json!({"name": "alice", "role": role, "roles": [role]})
        );
        for (route, allowed_roles, body) in ROUTES {
            let response = build_request(&client, route, body).send().await.unwrap();
            if allowed_roles.contains(role) {
                assert!(response.status().is_success(), "{role}: {route}: {response:?}");
            } else {
                assert_eq!(response.status(), 403, "{role}: {route}");
                let body: Value = response.json().await.unwrap();
                assert_eq!(body["error"]["errors"][0]["reason"], "FORBIDDEN");
            }
        }
    }
}

#[tokio::test]
async fn only_health_and_documentation_routes_need_no_token() {
    let (_database, service) = start_service().await;
    for route in PUBLIC_ROUTES.into_iter().chain(["GET /openapi.yaml", "GET /docs"]) {
        Reply::receive(build_request(&service.build_anonymous_client(), route, ""))
            .await
            .expect_ok();
    }
    for unauthenticated in
        [service.build_anonymous_client(), service.with_token("wrong"), service.with_token("")]
    {
        for (route, _, body) in ROUTES {
            let reply = Reply::receive(build_request(&unauthenticated, route, body)).await;
            assert_eq!(reply.status, 401, "{route}");
            assert!(reply.headers["www-authenticate"].to_str().unwrap().starts_with("Bearer"));
            reply.expect_error(401, "UNAUTHENTICATED");
        }
    }
}

#[tokio::test]
async fn every_route_rejects_an_unknown_parameter_or_field() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    for (route, _, body) in ROUTES.iter().filter(|(route, ..)| route.contains("/v1/")) {
        let reply =
            Reply::receive(build_request(&admin, route, body).query(&[("colour", "red")])).await;
        assert_mentions(&reply.expect_error(400, "UNKNOWN_QUERY_PARAMETER"), &["colour"]);

        let mut body: Value = serde_json::from_str(body).unwrap_or_default();
        body["colour"] = "red".into();
        Reply::receive(build_request(&admin, route, &body.to_string()))
            .await
            .expect_invalid("colour");
    }
}

#[tokio::test]
async fn curator_acts_only_as_itself_and_agent_must_name_a_holder_or_run() {
    let (_database, service) = start_service().await;
    let alice = service.create_client("alice", "curator").await;
    let relay = service.create_client("relay", "agent").await;
    for (route, _, body) in ROUTES.iter().filter(|(_, allowed_roles, _)| *allowed_roles == CURATORS)
    {
        let route = route.split('?').next().unwrap();
        let send_request = async |client, query| {
            Reply::receive(build_request(client, &format!("{route}?{query}"), body)).await
        };
        send_request(&alice, "onBehalfOf=bob").await.expect_error(403, "FORBIDDEN");
        assert_mentions(&send_request(&relay, "").await.expect_invalid("onBehalfOf"), &["runId"]);
        send_request(&relay, "onBehalfOf=").await.expect_invalid("onBehalfOf");
    }
    relay.acquire(1, "agentName=tagger").await.expect_invalid("onBehalfOf");
    assert_eq!(alice.get_lock(1).await, build_unlocked_dataset(1));

    assert_eq!(alice.acquire(1, "onBehalfOf=alice").await.expect_ok()["lockedBy"], "alice");
    assert_eq!(relay.acquire(2, "onBehalfOf=bob").await.expect_ok()["lockedBy"], "bob");
    assert_eq!(relay.acquire(3, "runId=nightly").await.expect_ok()["lockedBy"], "relay");
}
