//! The admin routes that list and force-release feature locks.

use serde_json::{Value, json};

use crate::support::*;

const ADMIN_LOCKS: &str = "/v1/admin/feature-locks";
const ADMIN_PROCESSES: &str = "/v1/admin/feature-processes";

#[tokio::test]
async fn admin_list_shows_each_locked_feature_with_its_last_expiry() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let longest_lock = Job::new_as_admin(&service, "long")
        .with_body_field("ttlMinutes", 90)
        .acquire(&[shared("a")])
        .await;
    job.acquire(&["c", "a", "b"].map(shared)).await.expect_ok();

    let mut expected = build_status("a", [[2, 0]; 4]);
    expected["expiresAt"] = longest_lock.expect_data()[0]["expiresAt"].take();
    let listed = admin.get(ADMIN_LOCKS).await.expect_data()[0].take();
    expected["seenAt"] = listed["seenAt"].clone();
    assert_eq!(listed, expected);
    let pages = fetch_all_pages(&admin, &format!("{ADMIN_LOCKS}?limit=2")).await;
    let ids = Value::from_iter(pages.iter().map(|page| collect_field(page, "featureId")));
    assert_eq!(ids, json!([["a", "b"], ["c"]]));

    job.acquire(&build_numbered_entries("well-", 1100, |id| {
        typed_lock(id, "featureData", "shared")
    }))
    .await
    .expect_ok();
    assert_eq!(
        as_array(&admin.get(&format!("{ADMIN_LOCKS}?after=c")).await.expect_data()).len(),
        1100
    );
}

#[tokio::test]
async fn force_release_ends_only_the_locks_of_the_given_feature_token_or_process() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let importer = service.create_client("importer", "application").await;
    let unrelated_job = Job::new(&admin, "job-0");
    unrelated_job.acquire(&["well", "spring"].map(shared)).await.expect_ok();
    for number in 0..12 {
        let job = Job::new(&importer, &format!("job-{number}"));
        job.acquire(&["well", "spring"].map(shared)).await.expect_ok();
    }

    assert_eq!(
        admin.delete("/v1/admin/features/well/locks").await.expect_ok(),
        json!({"released": 52})
    );
    assert_eq!(get_status(&admin, "well").await, build_unlocked_status("well"));
    unrelated_job.refresh(&[shared("well")]).await.expect_error(409, "LOCK_LOST");

    let force_release = async |body| admin.post(&format!("{ADMIN_LOCKS}/release"), body).await;
    force_release(json!({"process": "job-0"})).await.expect_invalid("tokenName");
    force_release(json!({"tokenName": "importer", "process": ""})).await.expect_invalid("process");
    assert_eq!(
        force_release(json!({"tokenName": "importer", "process": "job-0"})).await.expect_ok()["released"],
        4
    );
    assert_eq!(force_release(json!({"tokenName": "importer"})).await.expect_ok()["released"], 44);
    assert_eq!(unrelated_job.release_all().await, 4);
}

#[tokio::test]
async fn processes_are_listed_in_pages_with_counts_and_no_feature_ids() {
    let (database, service) = start_service().await;
    let (admin, importer) =
        (service.admin(), service.create_client("importer", "application").await);
    let job = Job::new(&importer, "a/\"b\", c");
    job.acquire(&[shared("well"), permit("spring", "createObservation")]).await.expect_ok();
    // This process has more rows than one query of the list reads.
    Job::new(&admin, "large")
        .acquire(&build_numbered_entries("well-", 5100, shared))
        .await
        .expect_ok();
    for name in ["expired", "small"] {
        Job::new(&importer, name).acquire_one(shared("well")).await;
    }
    expire_leases(&database, "feature_lock", "process = 'expired'").await;
    let expires_at = job
        .with_body_field("ttlMinutes", 90)
        .refresh(&[shared("well")])
        .await
        .expect_data()[0]["expiresAt"]
        .take();

    let processes = admin.get(ADMIN_PROCESSES).await.expect_data();
    assert_eq!(collect_field(&processes, "features"), json!([5100, 2, 1]));
    let last_active_at = &processes[1]["lastActiveAt"];
    assert_eq!(parse_unix_millis(last_active_at) + 90 * MINUTE_MS, parse_unix_millis(&expires_at));
    let expected = json!({
        "tokenName": "importer", "process": job.process, "features": 2,
        "lastActiveAt": last_active_at, "expiresAt": expires_at,
    });
    assert_eq!(processes[1], expected);
    let pages = fetch_all_pages(&admin, &format!("{ADMIN_PROCESSES}?limit=1")).await;
    assert_eq!(Value::from_iter(pages.iter().flat_map(as_array).cloned()), processes);
    admin.get(&format!("{ADMIN_PROCESSES}?after=importer")).await.expect_invalid("after");
}

#[tokio::test]
async fn force_release_with_seen_at_keeps_locks_granted_after_that_time() {
    let (database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "nightly"));
    job.acquire(&["well", "spring"].map(shared)).await.expect_ok();
    let last_active_at = admin.get(ADMIN_PROCESSES).await.expect_data()[0]["lastActiveAt"].take();
    let seen_at = admin.get(ADMIN_LOCKS).await.expect_data()[0]["seenAt"].take();
    wait_until("the database's clock advances", async || {
        get_database_millis(&database).await > parse_unix_millis(&seen_at)
    })
    .await;
    job.refresh(&[shared("well")]).await.expect_ok();
    let newer_job = Job::new_as_admin(&service, "newer");
    newer_job.acquire_one(shared("well")).await;
    job.acquire_one(shared("lake")).await;

    let force_release =
        async |time| admin.delete(&format!("/v1/admin/features/well/locks?seenAt={time}")).await;
    force_release("").await.expect_invalid("seenAt");
    force_release("yesterday").await.expect_invalid("seenAt");
    assert_eq!(force_release(seen_at.as_str().unwrap()).await.expect_ok()["released"], 4);
    let body = json!({"tokenName": "admin", "process": "nightly", "seenAt": last_active_at});
    assert_eq!(
        admin.post(&format!("{ADMIN_LOCKS}/release"), body).await.expect_ok()["released"],
        4
    );
    newer_job.refresh(&[shared("well")]).await.expect_ok();
    job.refresh(&[shared("lake")]).await.expect_ok();
}
