//! Requests are batched into shared statements, but a blocked, cancelled or large one must not fail
//! or starve the others.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::support::*;

/// Asserts that concurrent callers can acquire, read and release uncontended locks of both
/// families.
async fn assert_unrelated_requests_succeed(client: &Client) {
    join_all((1_000_000..1_000_008).map(async |id: i64| {
        let lock = client.acquire(id, "").await.expect_ok();
        assert_eq!(client.get_lock(id).await, lock);
        assert!(client.release(id, "").await);
        let job = Job::new(client, &id.to_string());
        job.acquire_one(exclusive(&id.to_string())).await;
        assert_eq!(job.release_all().await, 4);
    }))
    .await;
}

#[tokio::test]
async fn blocked_row_fails_only_the_requests_that_need_it() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let lock = admin.acquire(1, "").await.expect_ok();
    let lock_rows_sql = [build_dataset_row_lock_sql(1), build_stripe_lock_sql("well")].join(";");
    let mut blocker = open_transaction(&database, &lock_rows_sql).await;

    let mut blocked = JoinSet::new();
    for _ in 0..5 {
        let (client, job) = (admin.clone(), Job::new(&admin, "job"));
        blocked.spawn(async move { client.refresh(1, "").await });
        blocked.spawn(async move { job.acquire(&[shared("well")]).await });
    }
    wait_until_blocking(&mut blocker).await;
    assert_eq!(admin.get_lock(1).await, lock);
    assert_eq!(get_status(&admin, "well").await, build_unlocked_status("well"));
    while !blocked.is_empty() {
        assert_unrelated_requests_succeed(&admin).await;
        while let Some(reply) = blocked.try_join_next() {
            let reply = reply.unwrap();
            assert!(reply.headers.contains_key("retry-after"));
            reply.expect_error(503, "OVERLOADED");
        }
    }

    execute_sql(&mut blocker, "ROLLBACK").await;
    admin.refresh(1, "").await.expect_ok();
    Job::new(&admin, "job").acquire_one(shared("well")).await;
}

#[tokio::test]
async fn cancelled_requests_do_not_fail_other_requests() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("", 0..8).await.expect_ok();
    for _ in 0..5 {
        // The table lock keeps all requests in progress until half of them have been cancelled.
        let sql = "LOCK holdfast.curation_lock IN SHARE MODE";
        let mut blocker = open_transaction(&database, sql).await;
        let send_refresh = |id| {
            let client = admin.clone();
            async move { client.refresh(id, "").await.expect_ok() }
        };
        let cancelled_requests = JoinSet::from_iter((0..8).map(send_refresh));
        let remaining_requests = JoinSet::from_iter((0..8).map(send_refresh));
        wait_until_blocking(&mut blocker).await;
        drop(cancelled_requests);
        execute_sql(&mut blocker, "ROLLBACK").await;
        assert_eq!(remaining_requests.join_all().await.len(), 8);
    }
    assert_unrelated_requests_succeed(&admin).await;
}

#[tokio::test]
async fn small_requests_are_served_during_a_bulk_acquire_of_50_000_datasets() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let client = admin.clone();
    let bulk_acquire =
        tokio::spawn(async move { client.post_bulk("?runId=import", 0..50_000).await });

    wait_until("the bulk acquire has locked its first dataset", async || {
        admin.get_lock(0).await["locked"] == true
    })
    .await;
    let single_lock = admin.acquire(50_000, "").await.expect_ok();
    assert_unrelated_requests_succeed(&admin).await;

    let outcomes = bulk_acquire.await.unwrap().expect_data();
    assert!((0..50_000).all(|id| outcomes[id.to_string()]["granted"] == true));
    assert!(
        parse_unix_millis(&single_lock["lockedAt"])
            < parse_unix_millis(&outcomes["49999"]["lock"]["lockedAt"])
    );
    assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.curation_lock").await, 50_001);
}

#[tokio::test]
async fn list_overload_does_not_block_issuing_using_or_revoking_tokens() {
    let (database, service) = start_service().await;
    let (admin, lister) = (service.admin(), service.create_client("lister", "viewer").await);
    admin.post_bulk("", 0..3000).await.expect_ok();
    slow_down_lists(&database).await;
    let (mut list_tasks, overload_signal) = (JoinSet::new(), CancellationToken::new());
    for _ in 0..60 {
        let (lister, overload_signal) = (lister.clone(), overload_signal.clone());
        list_tasks.spawn(async move {
            loop {
                let list_request = lister.request(Method::GET, &format!("{CURATION_LOCKS}/active"));
                let reply = list_request.send().await.unwrap();
                if reply.status() == 503 {
                    overload_signal.cancel();
                }
                let _ = reply.bytes().await;
            }
        });
    }
    await_with_timeout(overload_signal.cancelled()).await;

    for _ in 0..3 {
        let alice = service.create_scoped_client(json!({"datasetIds": [5000]})).await;
        alice.acquire(5000, "").await.expect_ok();
    }
    admin.delete("/v1/admin/tokens/1").await.expect_status(204);
}
