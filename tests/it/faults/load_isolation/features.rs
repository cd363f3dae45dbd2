//! Heartbeats succeed under heavy loads of feature lock requests.

use futures_util::future::join_all;
use serde_json::json;
use tokio::join;

use super::fixture::{LoadFixture, run_request_loops};
use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_large_requests_behind_large_waiter() {
    let load = async |client: Client| {
        let entries = build_numbered_entries("f", 5000, exclusive);
        let requester = Job::new(&client, "requester");
        requester.acquire(&build_numbered_entries("own", 100, exclusive)).await.expect_ok();
        let holder = Job::new(&client, "holder");
        holder.acquire(&entries).await.expect_ok();
        let assert_refused =
            async || assert_eq!(requester.expect_conflicts(&entries).await.len(), 5000);
        assert_refused().await;
        let _waiter = Job::new(&client, "waiter").enqueue(&entries).await;
        // The waiter stays blocked on the first feature, and is the only conflict on the others.
        holder.release(&entries[1..]).await;
        run_request_loops(1, async |_| assert_refused().await).await;
    };
    LoadFixture::start(0).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_acquire_retry_loops_on_one_feature() {
    let load = async |client: Client| {
        let try_acquire = async |worker: usize| {
            // The heartbeat client holds this feature, so its refreshes are on the hot key too.
            let reply =
                Job::new(&client, &worker.to_string()).acquire(&[exclusive("healthy-0")]).await;
            assert!(matches!(reply.status, 409 | 503), "{}", reply.text);
        };
        run_request_loops(2500, try_acquire).await;
    };
    LoadFixture::start(5).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_while_many_waiters_enqueue_simultaneously() {
    let load = async |client: Client| {
        let waiters = join_all((0..1000).map(async |worker| {
            let job = Job::new(&client, &worker.to_string()).with_body_field("waitSeconds", 120);
            job.acquire(&[exclusive("well")]).await.expect_ok();
            // The one process that gets the lock never releases it.
            std::future::pending::<()>().await;
        }));
        tokio::select! {
            _ = waiters => {}
            () = wait_for_waiter_count(&client, "well", 999) => {}
        }
    };
    LoadFixture::start(5).await.assert_heartbeats_succeed_during(load).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn heartbeats_succeed_during_reads_of_feature_with_many_holders() {
    let load = async |client: Client| {
        join_all((0..100).map(async |worker| {
            for index in 0..50 {
                Job::new(&client, &format!("{worker}-{index}")).acquire_one(shared("hot")).await;
            }
        }))
        .await;
        let read_feature = async |worker: usize, feature: &str| {
            let route = ["locks", "operations"][worker % 2];
            client.get(&format!("/v1/features/{feature}/{route}")).await.expect_ok();
        };
        join!(
            run_request_loops(64, async |worker| read_feature(worker, "hot").await),
            run_request_loops(2, async |worker| read_feature(worker, "healthy-0").await),
        );
        let body = json!({"featureIds": ["hot", "free"], "operation": "deleteFeature"});
        let results = client.post(&format!("{FEATURE_LOCKS}/check"), body).await.expect_data();
        assert_eq!(results["hot"]["blockedBy"], json!(LOCK_TYPES));
        assert_eq!(results["free"]["blockedBy"], json!([]));
    };
    let fixture = LoadFixture::start(0).await;
    fixture.assert_heartbeats_succeed_during(load).await;
    for statement in ["feature_status", "check_operations"] {
        let labels = [("statement", statement), ("lane", "slow")];
        let batch_count = sum_metric(&fixture.instance, "batch_size_count", &labels).await;
        assert!(batch_count > 0.0, "no {statement} request was moved to the slow queue");
    }
}
