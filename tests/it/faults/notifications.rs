//! Instances send each other lock changes and waiter wake-ups by `NOTIFY`, and do not only poll.

use serde_json::json;
use sqlx::postgres::PgListener;

use super::fixture::DatabaseServer;
use crate::support::*;

/// Dataset 1 is updated directly in SQL, which sends no notification, and dataset 2 through the
/// other instance. A poll would report both, so an event with only dataset 2 came from `NOTIFY`.
#[tokio::test]
async fn watcher_is_notified_of_change_made_through_another_instance() {
    let (database, [local_instance, remote_instance]) = start_two_instances().await;
    let (local_client, remote_client) = (local_instance.admin(), remote_instance.admin());
    local_client.acquire(1, "").await.expect_ok();
    let mut watch = Watch::open(&local_client, json!({"datasetIds": [1, 2]})).await;
    // The poll interval grows with the number of watchers, so these make polls rare.
    let mut other_watches = Vec::new();
    for _ in 0..100 {
        other_watches.push(Watch::open_for_dataset(&local_instance, 3).await);
    }

    wait_until("an event reports only dataset 2", async || {
        let sql = "UPDATE holdfast.curation_lock SET locked_by = random() WHERE dataset_id = 1";
        database.execute(sql).await;
        let lock = remote_client.acquire(2, "").await.expect_ok();
        watch.next_change().await == Some(json!({"2": lock}))
    })
    .await;
}

#[tokio::test]
async fn release_notifies_next_waiter_and_notification_triggers_retry() {
    let server = DatabaseServer::start("-c fsync=off");
    let holder_instance = Instance::start(&server.url()).await;
    let waiter_instance = Instance::start(&server.url()).await;
    let holder = Job::new_as_admin(&holder_instance, "holder");
    holder.acquire_one(exclusive("well")).await;
    let first_waiter =
        Job::new_as_admin(&waiter_instance, "first").enqueue(&[exclusive("well")]).await;
    let _second_waiter =
        Job::new_as_admin(&holder_instance, "second").enqueue(&[exclusive("well")]).await;
    let mut listener = PgListener::connect(&server.url()).await.unwrap();
    let first_ticket: i64 = sqlx::query_scalar("SELECT min(ticket) FROM holdfast.feature_waiter")
        .fetch_one(&mut listener)
        .await
        .unwrap();
    let wakeup = json!({"WakeWaiters": [first_ticket]});

    // The lock is still held, so a poll does not retry the acquire. Only the notification can.
    wait_until("a notification makes the waiter retry", async || {
        server.execute(&format!("NOTIFY holdfast, '[0, {wakeup}]'")).await;
        let labels = [("statement", "acquire_features")];
        sum_metric(&waiter_instance, "batch_size_count", &labels).await > 1.0
    })
    .await;

    listener.listen("holdfast").await.unwrap();
    holder.release_all().await;
    let notification = await_with_timeout(listener.recv()).await.unwrap();
    assert!(notification.payload().contains(&wakeup.to_string()), "{notification:?}");
    first_waiter.await.unwrap().expect_ok();
}
