//! Refreshing, releasing and the expiry of feature locks.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn refresh_and_release_accept_the_entries_sent_to_or_returned_by_acquire() {
    let (_database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let sent = [shared("source"), typed_lock("target", "featureData", "exclusive")];
    for uses_returned_entries in [false, true] {
        let held = job.acquire(&sent).await.expect_data();
        let entries = if uses_returned_entries { as_array(&held) } else { &sent };
        assert_eq!(
            job.with_body_field("ttlSeconds", 1).refresh(entries).await.expect_data(),
            mark_renewed(&held)
        );

        let refreshed = job.with_body_field("ttlMinutes", 90).refresh(entries).await.expect_data();
        assert_eq!(collect_field(&refreshed, "fencingToken"), collect_field(&held, "fencingToken"));
        assert!(
            parse_unix_millis(&refreshed[4]["expiresAt"])
                >= parse_unix_millis(&held[4]["expiresAt"]) + 60 * MINUTE_MS
        );
        assert_eq!(job.release(entries).await, 5);
        assert_eq!(job.release(entries).await, 0);
    }
}

#[tokio::test]
async fn refresh_reports_the_lost_locks_and_refreshes_the_others() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let held = job.acquire(&[shared("kept"), shared("gone")]).await.expect_data();
    expire_leases(&database, "feature_lock", "feature_id = 'gone' AND type = 'featureData'").await;
    assert_eq!(
        job.release(&[json!({"featureId": "gone", "type": "observationCreation"})]).await,
        1
    );

    let reply =
        job.with_body_field("ttlMinutes", 90).refresh(&[exclusive("kept"), shared("gone")]).await;
    let expected_lost = json!([
        {"featureId": "gone", "type": "featureData"},
        {"featureId": "gone", "type": "observationCreation"},
    ]);
    assert_eq!(reply.expect_error(409, "LOCK_LOST")["lost"], expected_lost);
    let expected_status = build_status("gone", [[0, 0], [1, 0], [1, 0], [0, 0]]);
    assert_eq!(get_status(&job.client, "gone").await, expected_status);

    let kept = job.with_body_field("ttlSeconds", 1).refresh(&[shared("kept")]).await.expect_data();
    assert_eq!(kept[0]["mode"], "shared");
    assert!(
        parse_unix_millis(&kept[0]["expiresAt"])
            >= parse_unix_millis(&held[0]["expiresAt"]) + 60 * MINUTE_MS
    );
}

#[tokio::test]
async fn request_with_an_old_fencing_token_does_not_affect_a_newer_lock() {
    let (_database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let old_locks = job.acquire(&[exclusive("well")]).await.expect_data();
    job.release(as_array(&old_locks)).await;
    let new_locks = job.acquire(&[exclusive("well")]).await.expect_data();

    assert_eq!(job.release(as_array(&old_locks)).await, 0);
    job.with_body_field("ttlMinutes", 90)
        .refresh(as_array(&old_locks))
        .await
        .expect_error(409, "LOCK_LOST");
    assert_eq!(
        job.with_body_field("ttlSeconds", 1).refresh(as_array(&new_locks)).await.expect_data(),
        mark_renewed(&new_locks)
    );
}

#[tokio::test]
async fn expired_feature_lock_keeps_its_row_and_behaves_as_unlocked() {
    let (database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let held = job
        .with_body_field("ttlSeconds", 1)
        .acquire(&["a", "b", "c", "d"].map(exclusive))
        .await
        .expect_data();
    wait_until("the lease expires", async || {
        get_status(&admin, "a").await == build_unlocked_status("a")
    })
    .await;
    assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.feature_lock").await, 16);

    assert_eq!(admin.get("/v1/admin/feature-locks").await.expect_data(), json!([]));
    let operations = admin.get("/v1/features/a/operations").await.expect_ok();
    assert_eq!(operations["operations"]["deleteFeature"]["allowed"], true);
    assert_eq!(
        as_array(&job.refresh(as_array(&held)).await.expect_error(409, "LOCK_LOST")["lost"]).len(),
        16
    );
    assert_eq!(job.release(&[shared("a")]).await, 0);
    assert_eq!(
        admin.delete("/v1/admin/features/b/locks").await.expect_ok(),
        json!({"released": 0})
    );

    let reacquired = job.acquire(&[shared("c")]).await.expect_data();
    assert_eq!(reacquired[0]["mode"], "shared");
    assert!(reacquired[0]["fencingToken"].as_i64() > held[0]["fencingToken"].as_i64());
    Job::new_as_admin(&service, "other").acquire_one(exclusive("d")).await;
}

#[tokio::test]
async fn refresh_blocked_on_a_row_until_its_expiry_does_not_revive_the_lock() {
    let (database, service) = start_service().await;
    let (job, entries) = (Job::new_as_admin(&service, "job"), [exclusive("well")]);
    // An instance retries a blocked statement after a short lock timeout. The lock might expire
    // between two attempts instead of during one, so the test runs five times.
    for _ in 0..5 {
        job.acquire(&entries).await.expect_ok();
        let mut blocker =
            open_transaction(&database, "SELECT FROM holdfast.feature_lock FOR UPDATE").await;
        let (refresh, ()) = tokio::join!(job.refresh(&entries), async {
            wait_until_blocking(&mut blocker).await;
            let expire_and_commit_sql =
                "UPDATE holdfast.feature_lock SET expires_at = holdfast.read_clock(); COMMIT";
            execute_sql(&mut blocker, expire_and_commit_sql).await;
        });
        refresh.expect_error(409, "LOCK_LOST");
    }
}
