//! Mutual exclusion and the order of fencing tokens, while processes contend through two instances.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::Value;

use crate::support::*;

const LEASE_SECONDS: i64 = 1;

/// The period for which one lock was held: from its grant until its release or expiry.
#[derive(Debug)]
struct HeldInterval {
    feature: Value,
    exclusive: bool,
    token: i64,
    expires_at: i64,
    /// When the holder received the response to its acquire.
    grant_received_at: Instant,
    /// When the holder sent its release, or `None` if it let the lease expire.
    release_sent_at: Option<Instant>,
}

impl HeldInterval {
    fn has_ended_before(&self, later: &Self) -> bool {
        self.expires_at <= later.expires_at - LEASE_SECONDS * 1000
            || self.release_sent_at.is_some_and(|sent_at| sent_at < later.grant_received_at)
    }
}

/// Acquires and releases random locks 12 times. One process simulates a crash, and does not
/// release.
async fn contend_for_locks(client: &Client, seed: u64, wait_seconds: u32) -> Vec<HeldInterval> {
    let (mut random, mut intervals) = (fastrand::Rng::with_seed(seed), Vec::new());
    for round in 0..12 {
        let job = Job::new(client, &format!("{seed}-{round}"));
        let first_feature = random.usize(..4);
        let entries = (first_feature..first_feature + 3).map(|feature| {
            let (lock_type, mode) =
                (random.choice(LOCK_TYPES).unwrap(), random.choice(MODES).unwrap());
            typed_lock(&feature.to_string(), lock_type, mode)
        });
        let mut entries: Vec<_> = entries.collect();
        random.shuffle(&mut entries);
        let job_with_options = job
            .with_body_field("ttlSeconds", LEASE_SECONDS)
            .with_body_field("waitSeconds", wait_seconds);
        let mut reply = job_with_options.acquire(&entries).await;
        while reply.status == 409 && wait_seconds == 0 {
            reply = job_with_options.acquire(&entries).await;
        }
        let (held, grant_received_at) = (reply.expect_data(), Instant::now());
        tokio::time::sleep(Duration::from_millis(10)).await;
        let simulates_crash = seed == 0 && round == 5;
        let release_sent_at = (!simulates_crash).then(Instant::now);
        if !simulates_crash {
            job.release(as_array(&held)).await;
        }
        intervals.extend(as_array(&held).iter().map(|lock| HeldInterval {
            feature: lock["featureId"].clone(),
            exclusive: lock["mode"] == "exclusive",
            token: lock["fencingToken"].as_i64().unwrap(),
            expires_at: parse_unix_millis(&lock["expiresAt"]),
            grant_received_at,
            release_sent_at,
        }));
    }
    intervals
}

async fn assert_exclusion_and_increasing_tokens(wait_seconds: u32) {
    let (database, instances) = start_two_instances().await;
    slow_down_grants(&database).await;
    let clients = instances.each_ref().map(Instance::admin);
    let contenders = (0..8)
        .zip(clients.iter().cycle())
        .map(|(seed, client)| contend_for_locks(client, seed, wait_seconds));
    let mut intervals: Vec<_> = join_all(contenders).await.into_iter().flatten().collect();

    intervals.sort_by_key(|interval| interval.token);
    for (index, earlier) in intervals.iter().enumerate() {
        for later in
            intervals[index + 1..].iter().filter(|interval| interval.feature == earlier.feature)
        {
            let is_in_order = earlier.token < later.token && earlier.expires_at <= later.expires_at;
            assert!(is_in_order, "out of order: {earlier:?} and {later:?}");
            if earlier.exclusive || later.exclusive {
                assert!(earlier.has_ended_before(later), "overlap: {earlier:?} and {later:?}");
            }
        }
    }
}

#[tokio::test]
async fn exclusive_locks_never_overlap_among_processes_that_retry() {
    assert_exclusion_and_increasing_tokens(0).await;
}

#[tokio::test]
async fn exclusive_locks_never_overlap_among_processes_that_wait() {
    assert_exclusion_and_increasing_tokens(120).await;
}

#[tokio::test]
async fn concurrent_acquires_of_new_features_in_opposite_orders_grant_exactly_one() {
    let (database, [first_instance, second_instance]) = start_two_instances().await;
    slow_down_grants(&database).await;
    let (first_job, second_job) =
        (Job::new_as_admin(&first_instance, "one"), Job::new_as_admin(&second_instance, "two"));
    for round in 0..30 {
        // The two requests are for different lock types, so no unique index can detect the
        // conflict.
        let prefix = format!("{round}-");
        let ascending =
            build_numbered_entries(&prefix, 50, |id| typed_lock(id, "featureData", "exclusive"));
        let mut descending = build_numbered_entries(&prefix, 50, |id| {
            typed_lock(id, "observationCreation", "shared")
        });
        descending.reverse();
        let (first_reply, second_reply) =
            tokio::join!(first_job.acquire(&ascending), second_job.acquire(&descending));
        let statuses = [first_reply.status, second_reply.status];
        assert!(matches!(statuses, [200, 409] | [409, 200]), "round {round}: {statuses:?}");
    }
}

/// Deferring a request needlessly costs its batch another round. Failing to defer one grants
/// conflicting locks.
#[tokio::test]
async fn later_request_in_a_batch_is_deferred_exactly_if_it_conflicts_with_an_earlier_one() {
    let (database, _service) = start_service().await;
    let count_mismatches_sql = "
        WITH kinds AS (
            SELECT type, exclusive, holdfast.get_permit_blocking_types(type) AS blocked_by FROM (
                SELECT * FROM unnest(holdfast.list_lock_types() || NULL::text) type, unnest('{t,f}'::boolean[]) exclusive
                UNION ALL SELECT operation, false FROM holdfast.blocking_rule
            ) named
        )
        SELECT count(*) FROM kinds a, kinds b
        WHERE holdfast.entries_conflict(a.type, a.exclusive, a.blocked_by, b.type, b.exclusive, b.blocked_by)
           <> (holdfast.find_deferred_requests(ARRAY(
               SELECT jsonb_populate_record(
                   NULL::holdfast.feature_entry,
                   kind || jsonb_build_object('request_number', request, 'feature_id', 'well')
               ) FROM (VALUES (1, to_jsonb(a)), (2, to_jsonb(b))) pair (request, kind)
           ), '{}') = '{2}')";
    assert_eq!(database.query_i64(count_mismatches_sql).await, 0);
}

#[tokio::test]
async fn waiter_whose_attempt_failed_does_not_return_the_lock_of_a_process_with_the_same_name() {
    let (database, service) = start_service().await;
    let holder = Job::new_as_admin(&service, "holder");
    holder.acquire_one(exclusive("well")).await;
    let (job, entries) = (
        Job::new_as_admin(&service, "nightly").with_body_field("renew", false),
        [exclusive("well")],
    );
    let (first_waiter, second_waiter) = (job.enqueue(&entries).await, job.enqueue(&entries).await);
    let fail_once_sql = "CREATE SEQUENCE attempts; GRANT USAGE ON attempts TO PUBLIC;
        CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF EXISTS (SELECT FROM holdfast.feature_lock WHERE process = 'nightly') THEN
                IF nextval('public.attempts') = 1 THEN RAISE out_of_memory; END IF;
            END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER fail_once AFTER UPDATE ON holdfast.feature_stripe EXECUTE FUNCTION fail_once()";
    database.execute(fail_once_sql).await;
    holder.release_all().await;
    let mut statuses = [first_waiter.await.unwrap().status, second_waiter.await.unwrap().status];
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 503]);
}
