//! Write permits: how they are granted, and how they conflict and queue with locks.

use serde_json::json;

use crate::support::*;

const CREATE_OBSERVATION: &str = "createObservation";

#[tokio::test]
async fn permits_are_shared_and_are_refreshed_and_released_like_locks() {
    let (database, service) = start_service().await;
    let [first_writer, second_writer, job] =
        ["first", "second", "job"].map(|name| Job::new_as_admin(&service, name));
    let requested = [permit("well", CREATE_OBSERVATION)];
    let granted = first_writer.acquire(&requested).await.expect_data();
    let expected = json!([{
        "featureId": "well", "mode": "write", "operation": CREATE_OBSERVATION, "renewed": false,
        "expiresAt": granted[0]["expiresAt"], "fencingToken": granted[0]["fencingToken"],
    }]);
    assert_eq!(granted, expected);
    assert_eq!(first_writer.acquire(&requested).await.expect_data()[0]["renewed"], true);
    second_writer.acquire(&requested).await.expect_ok();
    let mut expected_status = build_unlocked_status("well");
    expected_status["writing"] = true.into();
    assert_eq!(get_status(&job.client, "well").await, expected_status);
    assert_eq!(job.expect_conflicts(&[shared("well")]).await, ["well: permits"]);

    first_writer.refresh(as_array(&granted)).await.expect_ok();
    assert_eq!(first_writer.release(&[shared("well")]).await, 0);
    assert_eq!(first_writer.release(as_array(&granted)).await, 1);
    expire_leases(&database, "feature_lock", "true").await;
    let refusal = second_writer.refresh(&requested).await.expect_error(409, "LOCK_LOST");
    assert_eq!(refusal["lost"], json!([{"featureId": "well", "operation": CREATE_OBSERVATION}]));

    job.acquire_one(shared("well")).await;
    assert_eq!(
        first_writer
            .expect_conflicts(&[shared("spring"), permit("well", CREATE_OBSERVATION)])
            .await,
        ["well: locks"]
    );
    assert_eq!(get_status(&job.client, "spring").await, build_unlocked_status("spring"));
}

#[tokio::test]
async fn entry_that_mixes_permit_and_lock_fields_is_rejected() {
    let (_database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    for entry in [
        json!({"featureId": "well", "mode": "write"}),
        json!({"featureId": "well", "mode": "shared", "operation": CREATE_OBSERVATION}),
        json!({"featureId": "well", "mode": "write", "operation": CREATE_OBSERVATION, "type": "featureData"}),
    ] {
        job.acquire(std::slice::from_ref(&entry)).await.expect_invalid("locks");
        job.refresh(&[entry]).await.expect_invalid("locks");
    }
}

#[tokio::test]
async fn conflicting_permits_and_locks_are_granted_in_arrival_order() {
    let (_database, service) = start_service().await;
    let [first_writer, second_writer, job] =
        ["first", "second", "job"].map(|name| Job::new_as_admin(&service, name));
    let (permit_entry, lock_entry) = (
        [permit("well", CREATE_OBSERVATION)],
        [typed_lock("well", "observationCreation", "shared")],
    );
    first_writer.acquire(&permit_entry).await.expect_ok();
    let lock_waiter = job.enqueue(&lock_entry).await;
    assert_eq!(second_writer.expect_conflicts(&permit_entry).await, ["well: waiters"]);
    second_writer.acquire_one(permit("well", "modifyObservation")).await;
    first_writer.acquire(&permit_entry).await.expect_ok();
    let permit_waiter = second_writer.enqueue(&permit_entry).await;

    first_writer.release_all().await;
    lock_waiter.await.unwrap().expect_ok();
    assert_eq!(get_status(&job.client, "well").await["waiting"], 1);
    job.release_all().await;
    permit_waiter.await.unwrap().expect_ok();
}

#[tokio::test]
async fn upgrade_between_lock_types_or_permits_is_refused_without_waiting() {
    let (_database, service) = start_service().await;
    let jobs = ["a", "b"]
        .map(|name| Job::new_as_admin(&service, name).with_body_field("waitSeconds", 300));
    let [shared_entry, exclusive_entry] =
        MODES.map(|mode| typed_lock("well", "observationCreation", mode));
    for (held, requested) in [
        (typed_lock("well", "featureData", "shared"), exclusive_entry),
        (permit("well", CREATE_OBSERVATION), shared_entry.clone()),
        (shared_entry, permit("well", CREATE_OBSERVATION)),
    ] {
        for job in &jobs {
            job.acquire_one(held.clone()).await;
        }
        let requested = [requested];
        let refusal =
            tokio::time::timeout(TEST_TIMEOUT, jobs[0].expect_conflicts(&requested)).await;
        assert_eq!(refusal.unwrap().len(), 1);
        for job in &jobs {
            job.release_all().await;
        }
    }
}

#[tokio::test]
async fn status_has_writing_true_only_while_a_permit_is_live() {
    let (database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let is_writing = async || get_status(&admin, "well").await["writing"].take();

    let guard_sql = "SELECT holdfast.guard('well', 'deleteFeature')";
    let mut application = open_transaction(&database, guard_sql).await;
    assert_eq!(is_writing().await, false, "an open guarded transaction is not a permit");
    execute_sql(&mut application, "ROLLBACK").await;

    job.acquire_one(exclusive("well")).await;
    assert_eq!(is_writing().await, false, "a lock is not a permit");
    job.acquire_one(permit("well", CREATE_OBSERVATION)).await;
    assert_eq!(is_writing().await, true);
    job.release_all().await;
    assert_eq!(is_writing().await, false, "the permit was released");

    job.acquire_one(permit("well", CREATE_OBSERVATION)).await;
    assert_eq!(is_writing().await, true);
    expire_leases(&database, "feature_lock", "true").await;
    assert_eq!(is_writing().await, false, "the permit has expired");
}
