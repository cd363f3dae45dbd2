//! Acquires with `waitSeconds`: queue order, timeouts and cancellation.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn waiters_are_granted_in_arrival_order_across_instances() {
    let (_database, instances) = start_two_instances().await;
    let admin = instances[0].admin();
    let mut holders = vec![Job::new_as_admin(&instances[0], "first")];
    holders[0].acquire_one(exclusive("well")).await;

    // The requests in queue order. Those in one group are compatible, and are granted together.
    let groups: [&[_]; 5] = [
        &[exclusive("well")],
        &[shared("well"), shared("well")],
        &[exclusive("well")],
        &[exclusive("well")],
        &[shared("well")],
    ];
    let mut queue = Vec::new();
    for (index, lock) in groups.concat().into_iter().enumerate() {
        let job = Job::new_as_admin(&instances[index % 2], &format!("job-{index}"));
        queue.push((job.enqueue(&[lock]).await, job));
    }
    for group in groups {
        for holder in holders.drain(..) {
            holder.release_all().await;
        }
        for (waiter, job) in queue.drain(..group.len()) {
            await_with_timeout(waiter).await.unwrap().expect_ok();
            holders.push(job);
        }
        assert_eq!(get_status(&admin, "well").await["waiting"], queue.len());
    }
}

#[tokio::test]
async fn request_overtakes_only_waiters_that_it_does_not_conflict_with() {
    let (_database, [instance, other_instance]) = start_two_instances().await;
    let (holder, newcomer) =
        (Job::new_as_admin(&instance, "holder"), Job::new_as_admin(&instance, "newcomer"));
    holder.acquire_one(shared("well")).await;
    let requested = [exclusive("well"), exclusive("target"), shared("source")];
    let waiter = Job::new_as_admin(&other_instance, "waiter").enqueue(&requested).await;

    let refusal = newcomer.acquire(&[shared("well")]).await.expect_error(409, "FEATURE_LOCKED");
    assert_eq!(refusal["conflicts"][0]["waiting"], 1);
    assert_eq!(
        newcomer.expect_conflicts(&[shared("well"), shared("target"), exclusive("source")]).await,
        ["well: waiters", "target: waiters", "source: waiters"]
    );
    newcomer.acquire_one(shared("source")).await;
    assert_eq!(get_status(&newcomer.client, "target").await["locked"], false);

    // The waiter is blocked by `holder`, so the requests of `holder` may overtake it.
    holder.acquire(&[shared("well")]).await.expect_ok();
    holder.acquire(&[exclusive("well"), exclusive("target")]).await.expect_ok();
    holder.release_all().await;
    assert_eq!(as_array(&waiter.await.unwrap().expect_data()).len(), 12);
}

#[tokio::test]
async fn overlapping_shared_locks_do_not_starve_an_exclusive_waiter() {
    let (_database, instances) = start_two_instances().await;
    let create_reader =
        |index: usize| Job::new_as_admin(&instances[index % 2], &format!("reader-{index}"));
    let mut current_reader = create_reader(0);
    current_reader.acquire_one(shared("well")).await;
    let (mut readers, alternating_readers) = (JoinSet::new(), [create_reader(1), create_reader(0)]);
    // Each reader releases only after the next has sent its acquire, so the feature is unlocked
    // only if that acquire is refused because of the waiter.
    readers.spawn(async move {
        for next_reader in alternating_readers.into_iter().cycle() {
            next_reader.acquire(&[shared("well")]).await;
            std::mem::replace(&mut current_reader, next_reader).release_all().await;
        }
    });
    Job::new_as_admin(&instances[0], "writer")
        .with_body_field("waitSeconds", 60)
        .acquire_one(exclusive("well"))
        .await;
    assert!(readers.try_join_next().is_none(), "the readers' task should still be running");
}

#[tokio::test]
async fn deadlocked_waiters_time_out_after_wait_seconds() {
    let (_database, [instance, other_instance]) = start_two_instances().await;
    let [first_job, second_job] = [(&instance, "one"), (&other_instance, "two")]
        .map(|(instance, name)| Job::new_as_admin(instance, name));
    first_job.acquire_one(exclusive("a")).await;
    second_job.acquire_one(exclusive("b")).await;
    for invalid_seconds in [-1, 301] {
        first_job
            .with_body_field("waitSeconds", invalid_seconds)
            .acquire(&[shared("b")])
            .await
            .expect_invalid("waitSeconds");
    }

    let started_at = Instant::now();
    let wait_for_refusal = async |job: Job, feature| {
        job.with_body_field("waitSeconds", 1).expect_conflicts(&[shared(feature)]).await
    };
    let (first, second) =
        tokio::join!(wait_for_refusal(first_job, "b"), wait_for_refusal(second_job, "a"));
    assert_eq!([first, second], [["b: locks"], ["a: locks"]]);
    assert!(started_at.elapsed() >= Duration::from_secs(1));
    assert_eq!(get_status(&instance.admin(), "a").await["waiting"], 0);
}

#[tokio::test]
async fn upgrade_from_shared_to_exclusive_is_refused_without_waiting() {
    let (_database, service) = start_service().await;
    let job = Job::new_as_admin(&service, "job").with_body_field("waitSeconds", 300);
    job.acquire_one(shared("well")).await;
    Job::new_as_admin(&service, "other").acquire_one(shared("well")).await;
    assert_eq!(
        await_with_timeout(job.expect_conflicts(&[exclusive("well")])).await,
        ["well: locks"]
    );
}

#[tokio::test]
async fn waiter_is_granted_when_a_lease_expires_and_its_own_lease_starts_then() {
    let (_database, service) = start_service().await;
    let crashed = Job::new_as_admin(&service, "crashed").with_body_field("ttlSeconds", 1);
    let expires_at =
        parse_unix_millis(&crashed.acquire(&[shared("well")]).await.expect_data()[0]["expiresAt"]);
    let waiter = Job::new_as_admin(&service, "waiter")
        .with_body_field("waitSeconds", 60)
        .with_body_field("ttlMinutes", 1);
    let held = waiter.acquire(&[exclusive("well")]).await.expect_data();
    assert!(parse_unix_millis(&held[0]["expiresAt"]) >= expires_at + MINUTE_MS);
}

#[tokio::test]
async fn waiter_leaves_the_queue_when_it_disconnects_or_its_instance_dies() {
    let (database, [instance, mut killed_instance]) = start_two_instances().await;
    let holder = Job::new_as_admin(&instance, "holder");
    holder.acquire_one(exclusive("well")).await;
    let cancelled_waiter =
        Job::new_as_admin(&instance, "cancelled").enqueue(&[exclusive("well")]).await;
    let orphaned_waiter =
        Job::new_as_admin(&killed_instance, "orphan").enqueue(&[exclusive("well")]).await;
    let shared_waiter =
        Job::new_as_admin(&instance, "shared-waiter").enqueue(&[shared("well")]).await;
    let last_waiter = Job::new_as_admin(&instance, "last").enqueue(&[exclusive("well")]).await;

    cancelled_waiter.abort();
    wait_for_waiter_count(&holder.client, "well", 3).await;
    // The instance is stopped first, so that it cannot dequeue its waiter and its caller sees no
    // error.
    killed_instance.send_signal(Signal::SIGSTOP);
    orphaned_waiter.abort();
    killed_instance.stop(Signal::SIGKILL).await;
    let count_long_lived_waiters_sql = "SELECT count(*) FROM holdfast.feature_waiter
                    WHERE alive_until > clock_timestamp() + '5 s'";
    assert_eq!(database.query_i64(count_long_lived_waiters_sql).await, 0);

    // The later waiters wait for longer than a waiter's row lives without a heartbeat, and must
    // keep their queue positions.
    holder.release_all().await;
    shared_waiter.await.unwrap().expect_ok();
    wait_for_waiter_count(&holder.client, "well", 1).await;
    assert_eq!(Job::new_as_admin(&instance, "shared-waiter").release_all().await, 4);
    last_waiter.await.unwrap().expect_ok();
    let count_waiter_rows_sql = "SELECT count(*) FROM holdfast.feature_waiter
                FULL JOIN holdfast.feature_queue USING (ticket)";
    wait_until("the queue is empty", async || database.query_i64(count_waiter_rows_sql).await == 0)
        .await;
}

#[tokio::test]
async fn waiters_do_not_each_hold_a_database_connection() {
    let (database, service) = start_service().await;
    let (admin, holder) = (service.admin(), Job::new_as_admin(&service, "holder"));
    holder.acquire_one(exclusive("well")).await;
    let waiters = JoinSet::from_iter((0..150).map(|index| {
        let job = Job::new(&admin, &format!("job-{index}")).with_body_field("waitSeconds", 120);
        async move { job.acquire_one(shared("well")).await }
    }));
    wait_for_waiter_count(&admin, "well", 150).await;
    let count_connections_sql =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()";
    assert!(database.query_i64(count_connections_sql).await < 30);

    holder.release_all().await;
    waiters.join_all().await;
    assert_eq!(get_status(&admin, "well").await, build_status("well", [[150, 0]; 4]));
}

#[tokio::test]
async fn force_release_of_12_000_locks_grants_the_waiter() {
    let (database, service) = start_service().await;
    let waiter = start_waiter(&service, "well").await;
    let insert_locks_sql = "INSERT INTO holdfast.feature_lock
                 SELECT now() + '1 hour', 1, false, 'well', n::text::bytea, 'featureData', 'admin', n
                 FROM generate_series(1, 12000) n";
    database.execute(insert_locks_sql).await;
    let force_release = service.admin().delete("/v1/admin/features/well/locks").await.expect_ok();
    assert!(force_release["released"].as_i64() > Some(12_000));
    waiter.await.unwrap().unwrap().expect_ok();
}
