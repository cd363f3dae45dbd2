//! `seenAt` on steals and force-releases, and the bulk force-release.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::support::*;

/// Steals or force-releases dataset 1 through `route`, and returns whether its lock ended.
async fn end_lock(admin: &Client, route: &str, seen_at: &str) -> bool {
    let (query, ids) = (format!("seenAt={seen_at}"), json!({"datasetIds": [1]}));
    let result = match route {
        "steal" => {
            let reply = admin.acquire(1, &format!("steal=true&{query}")).await;
            if reply.status == 200 {
                return true;
            }
            assert_mentions(&reply.expect_error(409, "HELD_BY_ANOTHER"), &["after seenAt"]);
            return false;
        }
        "bulk steal" => admin.post_bulk(&format!("?steal=true&{query}"), [1]).await,
        "force-release" => {
            admin.delete(&format!("/v1/admin/datasets/1/curation/lock?{query}")).await
        }
        "bulk query" => admin.post(&format!("{BULK_FORCE_RELEASE}?{query}"), ids).await,
        _ => admin.post(BULK_FORCE_RELEASE, json!({"datasetIds": [1], "seenAt": seen_at})).await,
    };
    let body = result.expect_ok();
    let result = body.get("data").map_or(&body, |data| &data["1"]);
    result["released"] == true || result["granted"] == true
}

#[tokio::test]
async fn seen_at_spares_a_lock_with_a_live_hold_that_was_acquired_later() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let (person, run) = ("onBehalfOf=alice&kind=person", "onBehalfOf=alice&runId=r");
    for route in ["steal", "bulk steal", "force-release", "bulk query", "bulk body"] {
        for (older_hold, newer_hold) in [("run", person), ("person", run)] {
            let acquire_both_holds = async || {
                admin.acquire(1, &format!("{run}&steal=true")).await.expect_ok();
                admin.acquire(1, "onBehalfOf=alice").await.expect_ok();
                backdate_holds(&database, older_hold).await;
                parse_time(&admin.get_lock(1).await["lockedAt"])
            };
            let locked_at = acquire_both_holds().await;
            let just_before = (locked_at - TimeDelta::milliseconds(1)).to_rfc3339();
            let lock = admin.get_lock(1).await;
            assert!(!end_lock(&admin, route, &just_before).await, "{route}");
            assert_eq!(admin.get_lock(1).await, lock);

            // A hold that has ended does not count.
            assert!(admin.release(1, newer_hold).await);
            assert!(end_lock(&admin, route, &just_before).await, "{route}");

            // A refresh is not an acquire.
            let locked_at = acquire_both_holds().await;
            admin.refresh(1, newer_hold).await.expect_ok();
            assert!(end_lock(&admin, route, &locked_at.to_rfc3339()).await, "{route}");
        }
    }
}

#[tokio::test]
async fn steal_with_seen_at_acquires_a_free_dataset_and_can_be_retried() {
    let (_database, service) = start_service().await;
    let alice = service.create_scoped_client(json!({"datasetIds": [1]})).await;
    for _ in 0..2 {
        assert!(end_lock(&alice, "steal", DISTANT_PAST).await);
    }
}

#[tokio::test]
async fn bulk_force_release_returns_each_result_and_respects_locked_by() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let alice_locks = admin.post_bulk("?onBehalfOf=alice&runId=r", 0..2500).await.expect_data();
    admin.acquire(2500, "onBehalfOf=bob").await.expect_ok();
    admin.acquire(2501, "onBehalfOf=carol").await.expect_ok();
    let ids = Vec::from_iter(0..2503);

    let path = format!("{BULK_FORCE_RELEASE}?lockedBy=alice");
    let results = admin.post(&path, json!({"datasetIds": ids})).await.expect_data();
    assert_eq!(results.as_object().unwrap().len(), ids.len());
    for id in &ids {
        let lock = &alice_locks[id.to_string()]["lock"];
        assert_eq!(results[id.to_string()], json!({"released": *id < 2500, "lock": lock}));
    }
    admin.post(BULK_FORCE_RELEASE, json!({"datasetIds": ids, "lockedBy": "bob"})).await.expect_ok();
    let empty = admin.post(BULK_FORCE_RELEASE, json!({"datasetIds": []})).await.expect_data();
    assert_eq!(empty, json!({}));
    let remaining = admin.get(&format!("{CURATION_LOCKS}/active")).await.expect_data();
    assert_eq!(collect_field(&remaining, "datasetId"), json!([2501]));
}

#[tokio::test]
async fn invalid_preconditions_are_rejected_and_end_no_lock() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let lock = admin.acquire(1, "onBehalfOf=alice").await.expect_ok();
    let force_release = async |query: &str, field: &str, value: Value| {
        let mut body = json!({"datasetIds": [1]});
        body[field] = value;
        admin.post(&format!("{BULK_FORCE_RELEASE}?{query}"), body).await
    };

    let without_steal = admin.acquire(1, &format!("seenAt={DISTANT_FUTURE}")).await;
    assert_mentions(&without_steal.expect_invalid("seenAt"), &["steal=true"]);
    for time in ["", "yesterday", "2027-01-01", "-9999-01-01T00:00:00Z"] {
        let query = format!("seenAt={time}");
        admin.acquire(1, &format!("steal=true&{query}")).await.expect_invalid("seenAt");
        let single_path = format!("/v1/admin/datasets/1/curation/lock?{query}");
        admin.delete(&single_path).await.expect_invalid("seenAt");
        force_release(&query, "seenAt", Value::Null).await.expect_invalid("seenAt");
        force_release("", "seenAt", json!(time)).await.expect_invalid("seenAt");
    }
    force_release("", "lockedBy", json!("")).await.expect_invalid("lockedBy");
    force_release("lockedBy=alice", "lockedBy", json!("bob")).await.expect_invalid("lockedBy");
    let future_query = format!("seenAt={DISTANT_FUTURE}");
    force_release(&future_query, "seenAt", json!(DISTANT_PAST)).await.expect_invalid("seenAt");
    force_release("", "datasetIds", Value::Null).await.expect_invalid("datasetIds");
    force_release("", "datasetIds", Value::from_iter(0..50_001)).await.expect_invalid("datasetIds");

    let scoped = service.create_scoped_client(json!({"datasetIds": [1]})).await;
    scoped
        .post(BULK_FORCE_RELEASE, json!({"datasetIds": [1]}))
        .await
        .expect_error(403, "FORBIDDEN");
    assert_eq!(admin.get_lock(1).await, lock);
}
