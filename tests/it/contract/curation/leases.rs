//! A refresh or a repeated acquire without a lease parameter reuses the lock's last lease.

use serde_json::Value;

use crate::support::*;

fn get_lease_minutes(lock: Value) -> i64 {
    (parse_unix_millis(&lock["expiresAt"]) - parse_unix_millis(&lock["lastActiveAt"])) / MINUTE_MS
}

#[tokio::test]
async fn curation_request_without_a_lease_reuses_the_holds_last_lease() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    for (id, lease_minutes) in [(1, 1), (2, 480)] {
        admin.acquire(id, &format!("ttlMinutes={lease_minutes}")).await.expect_ok();
        assert_eq!(get_lease_minutes(admin.refresh(id, "").await.expect_ok()), lease_minutes);
        assert_eq!(get_lease_minutes(admin.acquire(id, "").await.expect_ok()), lease_minutes);
    }
    admin.refresh(1, "ttlMinutes=5").await.expect_ok();
    assert_eq!(get_lease_minutes(admin.refresh(1, "").await.expect_ok()), 5);
    assert_eq!(get_lease_minutes(admin.refresh(1, "ttlMinutes=0").await.expect_ok()), 30);
    assert_eq!(
        get_lease_minutes(admin.acquire(2, "onBehalfOf=bob&steal=true").await.expect_ok()),
        30
    );

    admin.acquire(3, "runId=r&ttlMinutes=2").await.expect_ok();
    assert_eq!(get_lease_minutes(admin.acquire(3, "").await.expect_ok()), 30);
    admin.release(3, "").await;
    admin.post_empty("/v1/runs/r/refresh").await.expect_ok();
    assert_eq!(get_lease_minutes(admin.get_lock(3).await), 2);
    expire_leases(&database, "curation_lock", "true").await;
    assert_eq!(get_lease_minutes(admin.acquire(3, "runId=r").await.expect_ok()), 30);
}

#[tokio::test]
async fn feature_request_without_a_lease_reuses_the_locks_last_lease() {
    let (database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let get_lease_minutes = async |reply: Reply| {
        let remaining_ms = parse_unix_millis(&reply.expect_data()[0]["expiresAt"])
            - get_database_millis(&database).await;
        (remaining_ms + MINUTE_MS / 2) / MINUTE_MS
    };
    for (feature, lease_minutes) in [("short", 2), ("long", 480)] {
        let entries = [shared(feature)];
        job.with_body_field("ttlMinutes", lease_minutes).acquire(&entries).await.expect_ok();
        for refreshes_by_acquiring in [false, true] {
            database
                .execute(
                    "UPDATE holdfast.feature_lock SET expires_at = holdfast.read_clock() + '1 minute'",
                )
                .await;
            let reply = if refreshes_by_acquiring {
                job.acquire(&entries).await
            } else {
                job.refresh(&entries).await
            };
            assert_eq!(get_lease_minutes(reply).await, lease_minutes);
        }
    }
    assert_eq!(
        get_lease_minutes(job.with_body_field("ttlMinutes", 0).refresh(&[shared("short")]).await)
            .await,
        30
    );
    assert_eq!(get_lease_minutes(job.acquire(&[shared("new")]).await).await, 30);
}
