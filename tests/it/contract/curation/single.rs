//! Acquiring, refreshing, stealing and releasing the lock of one dataset.

use serde_json::{Value, json};

use crate::support::*;

async fn is_held(client: &Client, id: i64, query: &str) -> bool {
    client.get(&format!("{}/held?{query}", build_lock_path(id))).await.expect_ok()["held"]
        .as_bool()
        .unwrap()
}

async fn force_release(admin: &Client, id: i64, query: &str) -> Value {
    admin.delete(&format!("/v1/admin/datasets/{id}/curation/lock?{query}")).await.expect_ok()
}

#[tokio::test]
async fn lock_is_acquired_read_refused_to_others_and_released() {
    let (_database, service) = start_service().await;
    let (alice, admin) = (service.create_client("alice", "curator").await, service.admin());
    assert_eq!(alice.get_lock(42).await, build_unlocked_dataset(42));

    let lock = alice.acquire(42, "steal=true").await.expect_ok();
    let expected = json!({
        "datasetId": 42, "locked": true, "lockedBy": "alice", "lockedAt": lock["lockedAt"],
        "lastActiveAt": lock["lockedAt"], "expiresAt": lock["expiresAt"],
        "stolenFrom": null, "stolenAt": null, "runId": null, "agentName": null, "inPerson": true,
        "personHold": {
            "lockedAt": lock["lockedAt"], "lastActiveAt": lock["lockedAt"], "expiresAt": lock["expiresAt"],
        },
        "runHold": null,
    });
    assert_eq!(lock, expected);

    let refusal = admin.acquire(42, "").await;
    assert_mentions(&refusal.body, &["alice", "steal=true"]);
    assert_eq!(expect_refusal_with_lock(refusal, "HELD_BY_ANOTHER"), lock);
    assert_eq!(expect_refusal_with_lock(admin.refresh(42, "").await, "NOT_HELD"), lock);
    assert!(
        !admin.release(42, "").await,
        "an admin's ordinary release should not release alice's lock"
    );
    assert_eq!(admin.get_lock(42).await, lock);
    assert!(is_held(&admin, 42, "username=alice").await);
    for query in ["username=Alice", "username=", ""] {
        assert!(!is_held(&alice, 42, query).await, "{query}");
    }

    assert_eq!(alice.delete(&build_lock_path(42)).await.expect_ok(), json!({"released": true}));
    assert!(!alice.release(42, "").await);
    assert_eq!(
        expect_refusal_with_lock(alice.refresh(42, "").await, "NOT_HELD"),
        build_unlocked_dataset(42)
    );
    assert_eq!(alice.get_lock(42).await, build_unlocked_dataset(42));
}

#[tokio::test]
async fn steal_is_recorded_and_kept_by_the_new_holders_next_acquire() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "onBehalfOf=alice").await.expect_ok();
    let stolen =
        admin.acquire(1, "onBehalfOf=bob&steal=true&runId=r&agentName=tagger").await.expect_ok();
    assert_eq!(
        (&stolen["stolenFrom"], &stolen["stolenAt"]),
        (&json!("alice"), &stolen["lockedAt"])
    );

    let stolen_at = parse_unix_millis(&stolen["stolenAt"]);
    wait_until("the database's clock advances", async || {
        get_database_millis(&database).await > stolen_at
    })
    .await;
    let reacquired = admin.acquire(1, "onBehalfOf=bob&steal=true&ttlMinutes=1").await.expect_ok();
    assert_eq!(
        (&reacquired["stolenFrom"], parse_unix_millis(&reacquired["stolenAt"])),
        (&json!("alice"), stolen_at)
    );
    assert!(reacquired["runId"].is_null() && reacquired["agentName"].is_null());
    assert!(parse_unix_millis(&reacquired["lockedAt"]) > stolen_at);
    assert_eq!(
        parse_unix_millis(&reacquired["expiresAt"]),
        parse_unix_millis(&reacquired["lockedAt"]) + MINUTE_MS
    );
}

#[tokio::test]
async fn refresh_moves_the_expiry_later_and_never_earlier() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let mut lock = admin.acquire(1, "ttlMinutes=10&runId=r&agentName=tagger").await.expect_ok();
    let locked_at = parse_unix_millis(&lock["lockedAt"]);
    wait_until("the database's clock advances", async || {
        get_database_millis(&database).await > locked_at
    })
    .await;

    let with_shorter_lease = admin.refresh(1, "ttlMinutes=1").await.expect_ok();
    assert!(parse_unix_millis(&with_shorter_lease["lastActiveAt"]) > locked_at);
    lock["lastActiveAt"] = with_shorter_lease["lastActiveAt"].clone();
    lock["runHold"]["lastActiveAt"] = with_shorter_lease["lastActiveAt"].clone();
    assert_eq!(with_shorter_lease, lock);

    let with_longer_lease = admin.refresh(1, "ttlMinutes=30").await.expect_ok();
    assert_eq!(
        parse_unix_millis(&with_longer_lease["expiresAt"]),
        parse_unix_millis(&with_longer_lease["lastActiveAt"]) + 30 * MINUTE_MS
    );
}

#[tokio::test]
async fn force_release_returns_the_released_lock_and_is_logged() {
    let (_database, service) = start_service().await;
    let operator = service.create_client("operator-on-call", "admin").await;
    let not_released = json!({"released": false, "lock": null});
    for query in ["", "lockedBy=alice"] {
        let lock = operator.acquire(1, "onBehalfOf=alice").await.expect_ok();
        assert_eq!(force_release(&operator, 1, "lockedBy=bob").await, not_released);
        assert_eq!(
            force_release(&operator, 1, query).await,
            json!({"released": true, "lock": lock})
        );
        assert_eq!(force_release(&operator, 1, query).await, not_released);
    }
    let count_logged_force_releases = || {
        let log = service.read_log();
        log.lines()
            .filter(|line| line.contains("force") && line.contains("operator-on-call"))
            .count()
    };
    wait_until("both force-releases are logged", async || count_logged_force_releases() == 2).await;
}

#[tokio::test]
async fn expired_curation_lock_keeps_its_row_and_behaves_as_unlocked() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("?onBehalfOf=alice", 1..=3).await.expect_ok();
    admin.post_bulk("?steal=true&runId=r&ttlSeconds=1", 1..=3).await.expect_ok();
    wait_until("the lease expires", async || admin.get_lock(1).await == build_unlocked_dataset(1))
        .await;
    assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.curation_lock").await, 3);

    assert!(!is_held(&admin, 1, "username=admin").await);
    assert_eq!(admin.post_bulk("/query", [1]).await.expect_data(), json!({}));
    assert_eq!(admin.get(&format!("{CURATION_LOCKS}/active")).await.expect_data(), json!([]));
    assert_eq!(Watch::open(&admin, json!({})).await.snapshot, json!({}));
    assert_eq!(
        expect_refusal_with_lock(admin.refresh(1, "").await, "NOT_HELD"),
        build_unlocked_dataset(1)
    );
    for route in ["/v1/runs/r/refresh", "/v1/runs/r/release"] {
        assert_eq!(admin.post_empty(route).await.expect_data(), json!([]));
    }
    assert!(!admin.release(1, "").await);
    assert_eq!(force_release(&admin, 1, "").await, json!({"released": false, "lock": null}));
    for (id, query) in [(1, ""), (2, "onBehalfOf=bob"), (3, "onBehalfOf=bob&steal=true")] {
        let lock = admin.acquire(id, query).await.expect_ok();
        assert!(lock["stolenFrom"].is_null() && lock["stolenAt"].is_null(), "{lock}");
    }
}

#[tokio::test]
async fn curation_locks_write_no_history_and_are_independent_of_feature_locks() {
    let (database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let count_all_rows_sql = "SELECT sum((xpath('//n/text()', query_to_xml(
                        format('SELECT count(*) n FROM holdfast.%I', tablename), false, true, ''
                    )))[1]::text::bigint)::bigint FROM pg_tables WHERE schemaname = 'holdfast'";
    let initial_row_count = database.query_i64(count_all_rows_sql).await;

    admin.acquire(7, "onBehalfOf=alice").await.expect_ok();
    job.acquire_one(exclusive("7")).await;
    admin.acquire(7, "steal=true").await.expect_ok();
    admin.post_bulk("/refresh", [7, 8]).await.expect_ok();
    assert_eq!(database.query_i64(count_all_rows_sql).await, initial_row_count + 1 + 4);
    admin.post_bulk("/release", [7, 9]).await.expect_ok();
    assert_eq!(job.release_all().await, 4);
    assert_eq!(database.query_i64(count_all_rows_sql).await, initial_row_count);
}
