//! Which feature lock requests are granted, and what a grant returns.

use serde_json::{Value, json};

use super::blocking::iter_types_and_modes;
use crate::support::*;

#[tokio::test]
async fn locks_of_different_processes_conflict_unless_both_are_shared() {
    let (_database, [first_instance, second_instance]) = start_two_instances().await;
    let (holder, other) = (
        Job::new_as_admin(&first_instance, "holder"),
        Job::new_as_admin(&second_instance, "other"),
    );
    for (held_type, held_mode) in iter_types_and_modes() {
        for (requested_type, requested_mode) in iter_types_and_modes() {
            let feature =
                format!("{held_mode} {held_type}, then {requested_mode} {requested_type}");
            let requested = [typed_lock(&feature, requested_type, requested_mode)];
            holder.acquire_one(typed_lock(&feature, held_type, held_mode)).await;
            if [held_mode, requested_mode] == ["shared"; 2] {
                other.acquire(&requested).await.expect_ok();
            } else {
                assert_eq!(other.expect_conflicts(&requested).await, [format!("{feature}: locks")]);
            }
            // A process's own locks never conflict with its request.
            holder.acquire(&requested).await.expect_ok();
        }
    }
}

#[tokio::test]
async fn acquire_grants_all_of_its_locks_or_none() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let other = Job::new_as_admin(&service, "other");
    other
        .acquire(&[exclusive("b"), typed_lock("c", "observationDeletion", "shared")])
        .await
        .expect_ok();
    let own_locks = job.acquire(&[shared("own")]).await.expect_data();

    let requested = [exclusive("a"), shared("b"), exclusive("c"), exclusive("own")];
    let refusal = job
        .with_body_field("ttlMinutes", 90)
        .acquire(&requested)
        .await
        .expect_error(409, "FEATURE_LOCKED");
    let mut conflicts =
        [build_status("b", [[0, 1]; 4]), build_status("c", [[0, 0], [0, 0], [1, 0], [0, 0]])];
    conflicts.iter_mut().for_each(|status| status["cause"] = "locks".into());
    assert_eq!(
        Vec::from_iter(as_array(&refusal["conflicts"]).iter().cloned().map(strip_expiry)),
        conflicts
    );
    assert_eq!(get_status(&admin, "a").await, build_unlocked_status("a"));
    assert_eq!(
        job.with_body_field("ttlSeconds", 1).refresh(as_array(&own_locks)).await.expect_data(),
        mark_renewed(&own_locks)
    );

    other.release_all().await;
    let held = job.acquire(&requested).await.expect_data();
    let (expires_at, token) = (&held[0]["expiresAt"], &held[0]["fencingToken"]);
    let expected_locks_on_a = LOCK_TYPES.map(|lock_type| {
        json!({"featureId": "a", "type": lock_type, "mode": "exclusive",
               "expiresAt": expires_at, "fencingToken": token, "renewed": false})
    });
    assert_eq!((as_array(&held).len(), &as_array(&held)[..4]), (16, &expected_locks_on_a[..]));
}

#[tokio::test]
async fn repeated_acquire_refreshes_or_upgrades_and_never_downgrades() {
    let (_database, service) = start_service().await;
    let (admin, job) = (service.admin(), Job::new_as_admin(&service, "job"));
    let other = Job::new_as_admin(&service, "other");
    let [shared_entry, exclusive_entry] =
        MODES.map(|mode| [typed_lock("well", "featureData", mode)]);
    let acquire_for_minutes = async |locks: &[Value], minutes: i64| {
        job.with_body_field("ttlMinutes", minutes).acquire(locks).await.expect_data()[0].take()
    };

    let mut first_lock = acquire_for_minutes(&shared_entry, 10).await;
    assert_eq!(std::mem::replace(&mut first_lock["renewed"], true.into()), false);
    assert_eq!(acquire_for_minutes(&shared_entry, 1).await, first_lock);
    let refreshed = acquire_for_minutes(&shared_entry, 20).await;
    assert_eq!(refreshed["fencingToken"], first_lock["fencingToken"]);
    assert!(
        parse_unix_millis(&refreshed["expiresAt"])
            >= parse_unix_millis(&first_lock["expiresAt"]) + 10 * MINUTE_MS
    );

    let others_token = other.acquire_one(shared_entry[0].clone()).await;
    assert_eq!(job.expect_conflicts(&exclusive_entry).await, ["well: locks"]);
    assert_eq!(
        get_status(&admin, "well").await,
        build_status("well", [[2, 0], [0, 0], [0, 0], [0, 0]])
    );

    other.release_all().await;
    let upgraded = acquire_for_minutes(&exclusive_entry, 1).await;
    assert_eq!(
        (&upgraded["mode"], &upgraded["expiresAt"]),
        (&json!("exclusive"), &refreshed["expiresAt"])
    );
    assert!(upgraded["fencingToken"].as_i64().unwrap() > others_token);
    assert_eq!(acquire_for_minutes(&shared_entry, 1).await, upgraded);
    assert_eq!(job.release_all().await, 1);
}

#[tokio::test]
async fn exclusive_mode_wins_among_duplicate_entries() {
    let (_database, service) = start_service().await;
    let exclusive_entry = typed_lock("well", "observationDeletion", "exclusive");
    let job = Job::new_as_admin(&service, "job");
    for requested in
        [[shared("well"), exclusive_entry.clone()], [exclusive_entry.clone(), shared("well")]]
    {
        let held = job.acquire(&requested).await.expect_data();
        assert_eq!(
            collect_field(&held, "mode"),
            json!(["shared", "shared", "exclusive", "shared"])
        );
        assert_eq!(job.release(&requested).await, 4);
    }
}

#[tokio::test]
async fn process_is_private_to_its_token_name_and_appears_in_no_feature_response() {
    let (_database, service) = start_service().await;
    let create_job =
        async |name| Job::new(&service.create_client(name, "application").await, "secret-job");
    let (owner, other_tokens_job) =
        (create_job("secret-importer").await, create_job("exporter").await);
    let held = owner.acquire(&[exclusive("well")]).await.expect_data();

    assert_eq!(other_tokens_job.expect_conflicts(&[shared("well")]).await, ["well: locks"]);
    other_tokens_job.refresh(as_array(&held)).await.expect_error(409, "LOCK_LOST");
    assert_eq!(other_tokens_job.release(as_array(&held)).await, 0);
    assert_eq!(other_tokens_job.release_all().await, 0);
    let operations_path = "/v1/features/well/operations?process=secret-job";
    assert_eq!(
        other_tokens_job.client.get(operations_path).await.expect_ok()["operations"]["deleteFeature"]
            ["allowed"],
        false
    );
    create_job("secret-importer").await.refresh(as_array(&held)).await.expect_ok();

    let admin = service.admin();
    let mut replies = vec![Job::new(&admin, "job").acquire(&[shared("well")]).await];
    for path in ["/v1/features/well/locks", operations_path, "/v1/admin/feature-locks", "/metrics"]
    {
        replies.push(admin.get(path).await);
    }
    replies.push(admin.delete("/v1/admin/features/well/locks").await);
    for reply in replies {
        assert!(matches!(reply.status, 200 | 409) && !reply.text.contains("secret"), "{reply:?}");
    }
}

#[tokio::test]
async fn fencing_tokens_increase_across_a_restart() {
    let (database, mut service) = start_service().await;
    let job = Job::new_as_admin(&service, "job");
    let token_before = job.acquire_one(exclusive("well")).await;
    job.release_all().await;
    service.stop(nix::sys::signal::Signal::SIGKILL).await;

    let service = Instance::start(&database.url()).await;
    let token_after = Job::new_as_admin(&service, "job").acquire_one(shared("well")).await;
    assert!(token_before < token_after && token_after < 1 << 53);
}
