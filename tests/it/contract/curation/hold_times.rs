//! The times of each hold, and how acquires and refreshes change them.

use serde_json::{Value, json};

use crate::support::*;

/// Returns the time from the hold's last activity to its expiry.
fn get_active_to_expiry_millis(hold: &Value) -> i64 {
    parse_unix_millis(&hold["expiresAt"]) - parse_unix_millis(&hold["lastActiveAt"])
}

#[tokio::test]
async fn write_to_one_hold_leaves_the_times_of_the_other_unchanged() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let run_lock = admin.acquire(1, "runId=r&ttlMinutes=60").await.expect_ok();
    assert_eq!(run_lock["personHold"], Value::Null);
    let joined = admin.acquire(1, "ttlMinutes=5").await.expect_ok();
    assert_eq!(joined["runHold"], run_lock["runHold"]);
    assert_eq!(get_active_to_expiry_millis(&joined["personHold"]), 5 * MINUTE_MS);
    assert_eq!(joined["lockedAt"], joined["personHold"]["lockedAt"]);
    assert_eq!(joined["expiresAt"], joined["runHold"]["expiresAt"]);

    backdate_holds(&database, "person").await;
    let person_hold = admin.get_lock(1).await["personHold"].take();
    admin.post_empty("/v1/runs/r/refresh").await.expect_ok();
    let reacquired = admin.acquire(1, "runId=r").await.expect_ok();
    assert_eq!(reacquired["personHold"], person_hold);
    assert_eq!(reacquired["lastActiveAt"], reacquired["runHold"]["lastActiveAt"]);

    assert!(admin.release(1, "runId=r").await);
    let remaining = admin.get_lock(1).await;
    assert_eq!((&remaining["personHold"], &remaining["runHold"]), (&person_hold, &Value::Null));
    for field in ["lockedAt", "lastActiveAt", "expiresAt"] {
        assert_eq!(remaining[field], person_hold[field]);
    }
}

#[tokio::test]
async fn idle_seconds_sets_the_last_activity_but_never_moves_it_earlier() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.post_bulk("", [1, 2]).await.expect_ok();
    admin.acquire(3, "runId=r").await.expect_ok();
    backdate_holds(&database, "person").await;
    backdate_holds(&database, "run").await;

    let query = "ttlMinutes=40&idleSeconds=120";
    let hold = admin.refresh(1, query).await.expect_ok()["personHold"].take();
    admin.post_bulk(&format!("/refresh?{query}"), [2]).await.expect_ok();
    admin.post_empty(&format!("/v1/runs/r/refresh?{query}")).await.expect_ok();
    for id in 1..=3 {
        assert_eq!(get_active_to_expiry_millis(&admin.get_lock(id).await), 42 * MINUTE_MS);
    }

    for idle_seconds in [600, i64::MAX] {
        let query = format!("ttlMinutes=50&idleSeconds={idle_seconds}");
        let lock = admin.refresh(1, &query).await.expect_ok();
        assert_eq!(lock["lastActiveAt"], hold["lastActiveAt"]);
        assert!(get_active_to_expiry_millis(&lock) >= 52 * MINUTE_MS);
    }
    let active = admin.refresh(1, "idleSeconds=0").await.expect_ok();
    assert_eq!(get_active_to_expiry_millis(&active), 50 * MINUTE_MS);
    for invalid in ["-1", "1.5", "soon", "9223372036854775808"] {
        admin.refresh(1, &format!("idleSeconds={invalid}")).await.expect_invalid("idleSeconds");
    }
}

#[tokio::test]
async fn repeated_acquire_never_shortens_a_hold() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    for (id, hold) in [(1, ""), (2, "runId=r"), (3, "agentName=tagger"), (4, "steal=true")] {
        let first = admin.acquire(id, &format!("{hold}&ttlSeconds=300")).await.expect_ok();
        let shorter = admin.acquire(id, &format!("{hold}&ttlSeconds=60")).await.expect_ok();
        assert_eq!(shorter["expiresAt"], first["expiresAt"], "{hold}");
        let longer = admin.acquire(id, &format!("{hold}&ttlMinutes=10")).await.expect_ok();
        assert_eq!(get_active_to_expiry_millis(&longer), 10 * MINUTE_MS, "{hold}");
    }
    let stolen = admin.acquire(1, "onBehalfOf=bob&steal=true&ttlMinutes=1").await.expect_ok();
    assert_eq!(get_active_to_expiry_millis(&stolen), MINUTE_MS);
}

#[tokio::test]
async fn hold_with_an_agent_name_and_no_run_id_is_a_job_on_every_route() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let lock = admin.acquire(1, "agentName=tagger").await.expect_ok();
    assert_eq!(
        json!([lock["inPerson"], lock["personHold"], lock["runId"]]),
        json!([false, null, null])
    );
    assert_eq!(lock["runHold"]["expiresAt"], lock["expiresAt"]);
    assert_eq!(admin.get_lock(1).await, lock);
    for (kind, matches) in [("person", false), ("job", true)] {
        let held_path = format!("{}/held?username=admin&kind={kind}", build_lock_path(1));
        assert_eq!(admin.get(&held_path).await.expect_ok()["held"], matches);
        let listed = admin.get(&format!("{CURATION_LOCKS}/active?kind={kind}")).await.expect_data();
        assert_eq!(as_array(&listed).len(), usize::from(matches));
    }
    admin.refresh(1, "").await.expect_ok();
    admin.refresh(1, "runId=r").await.expect_error(409, "NOT_HELD");
    admin.acquire(1, "agentName=tagger").await.expect_ok();
    admin.acquire(1, "agentName=indexer").await.expect_error(409, "HELD_BY_ANOTHER");
    assert!(!admin.release(1, "kind=person").await);
    let refusal = admin.acquire(1, "onBehalfOf=bob").await.expect_error(409, "HELD_BY_ANOTHER");
    assert_mentions(&refusal, &["held by admin in a job of tagger"]);

    // After the person has joined, only `kind=job` selects the job's hold.
    admin.acquire(1, "").await.expect_ok();
    assert!(admin.release(1, "kind=job").await);
    assert_eq!(admin.get_lock(1).await["inPerson"], true);
    admin.acquire(1, "agentName=tagger").await.expect_error(409, "HELD_BY_ANOTHER");
}
