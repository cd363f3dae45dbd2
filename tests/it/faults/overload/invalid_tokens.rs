//! Requests with invalid tokens cause no database queries.

use std::time::Instant;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::join;

use crate::{faults::fixture::DatabaseServer, support::*};

const WORKER_COUNT: usize = 250;
const REQUESTS_PER_WORKER: usize = 12;
/// An idle instance runs about five statements per second.
const MAX_STATEMENTS_PER_SECOND: f64 = 10.0;

#[tokio::test]
async fn invalid_token_flood_adds_no_queries_and_does_not_block_valid_tokens() {
    let database = DatabaseServer::start("-c log_statement=all");
    let instance = Instance::start(&database.url()).await;
    let valid_client = instance.create_client("alice", "curator").await;
    let anonymous_client = instance.build_anonymous_client();
    let count_statements = || database.read_log().matches(" LOG: ").count();

    let send_invalid_tokens = async |worker: usize| {
        for index in 0..REQUESTS_PER_WORKER {
            // Half of the tokens have the format of a real token.
            let digit_count = if index % 2 == 0 { 48 } else { 8 };
            let token = format!("hf_{:0digit_count$x}", worker * REQUESTS_PER_WORKER + index);
            let request = anonymous_client.request(Method::POST, &build_lock_path(1));
            Reply::receive(request.bearer_auth(token)).await.expect_error(401, "UNAUTHENTICATED");
        }
    };
    let run_flood = || join_all((0..WORKER_COUNT).map(send_invalid_tokens));
    let valid_requests = async {
        loop {
            valid_client.get("/v1/me").await.expect_ok();
        }
    };
    let (initial_count, started_at) = (count_statements(), Instant::now());
    tokio::select! {
        _ = run_flood() => {}
        () = valid_requests => {}
    }
    let statement_count = count_statements() - initial_count;
    let seconds = started_at.elapsed().as_secs_f64();
    assert!(statement_count > 0, "PostgreSQL logged no statement, so none can be counted");
    assert!(
        statement_count as f64 <= MAX_STATEMENTS_PER_SECOND * (seconds + 1.0),
        "{statement_count} statements in {seconds} s exceed {MAX_STATEMENTS_PER_SECOND} per second"
    );

    let acquire_with_new_token =
        async { instance.create_client("bob", "curator").await.acquire(1, "").await };
    let (_, reply) = join!(run_flood(), acquire_with_new_token);
    assert_eq!(reply.expect_ok()["lockedBy"], "bob");
}

#[tokio::test]
async fn scoped_token_is_queried_once_if_authentic_and_never_if_invalid() {
    let database = DatabaseServer::start("-c log_statement=all");
    let instance = Instance::start(&database.url()).await;
    let issuer = instance.create_client("relay", "agent").await;
    let revoked_client = instance.with_issued_token(issue_scoped_token(&issuer, json!({})).await);
    instance.admin().delete("/v1/admin/tokens/1").await.expect_status(204);
    let expired_client = instance.create_scoped_client(json!({"ttlSeconds": 1})).await;
    let deleted_client = instance.create_scoped_client(json!({"name": "deleted"})).await;
    database.execute("DELETE FROM holdfast.scoped_token WHERE name = 'deleted'").await;
    let valid_client = instance.create_scoped_client(json!({"datasetIds": [1]})).await;
    let has_expired = "NOT EXISTS (SELECT FROM holdfast.scoped_token
                                   WHERE expires_at BETWEEN now() AND now() + '1 minute')";
    database.wait_until(has_expired).await;
    let count_lookups = || database.read_log().matches("FROM holdfast.find_scoped_token").count();

    // For each index, the valid token is once truncated there and once altered there.
    let valid_token = valid_client.token.as_ref().unwrap();
    let corrupted_tokens = (0..valid_token.len()).flat_map(|index| {
        let (prefix, suffix) = valid_token.split_at(index);
        let replacement = if suffix.starts_with('A') { 'B' } else { 'A' };
        [prefix.to_owned(), format!("{prefix}{replacement}{}", &suffix[1..])]
    });
    let ended_tokens = [revoked_client, expired_client].map(|client| client.token.unwrap());
    for token in corrupted_tokens.chain(ended_tokens) {
        instance.with_token(&token).get("/v1/me").await.expect_error(401, "UNAUTHENTICATED");
    }
    assert_eq!(count_lookups(), 0);

    for _ in 0..2 {
        join_all((0..50).map(async |_| valid_client.get("/v1/me").await.expect_ok())).await;
        join_all((0..50).map(async |_| deleted_client.get("/v1/me").await.expect_status(401)))
            .await;
    }
    assert_eq!(count_lookups(), 2);
}
