//! Concurrent writes to the same curation locks.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test]
async fn concurrent_acquires_of_a_new_dataset_grant_one_lock_that_every_refusal_shows() {
    let (_database, instances) = start_two_instances().await;
    let clients = instances.each_ref().map(Instance::admin);
    for id in 0..20 {
        let callers = clients.iter().cycle().take(12).enumerate();
        let acquires = callers.map(async |(caller, client)| {
            client.acquire(id, &format!("onBehalfOf={caller}")).await
        });
        let (granted, refused): (Vec<_>, Vec<_>) =
            join_all(acquires).await.into_iter().partition(|reply| reply.status == 200);
        assert_eq!(granted.len(), 1);
        for refusal in refused {
            assert_eq!(expect_refusal_with_lock(refusal, "HELD_BY_ANOTHER"), granted[0].body);
        }
        for client in &clients {
            assert_eq!(client.get_lock(id).await, granted[0].body);
        }
    }
}

#[tokio::test]
async fn concurrent_steals_each_take_the_lock_from_a_different_holder() {
    let (_database, instances) = start_two_instances().await;
    let clients = instances.each_ref().map(Instance::admin);
    let steals = clients.iter().cycle().take(30).enumerate().map(async |(caller, client)| {
        client.acquire(1, &format!("onBehalfOf={caller}&steal=true")).await.expect_ok()
    });
    let locks = join_all(steals).await;
    let mut holder = clients[0].get_lock(1).await["lockedBy"].take();
    for _ in &locks {
        let lock = locks.iter().find(|lock| lock["lockedBy"] == holder);
        holder = lock.expect("the steals should form one chain")["stolenFrom"].clone();
    }
    assert!(holder.is_null());
}

#[tokio::test]
async fn concurrent_acquires_of_one_dataset_are_batched_and_applied_serially() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    let mut blocker = open_transaction(&database, "LOCK holdfast.curation_lock").await;
    let acquires = (0..60).map(async |caller| {
        let query = format!("onBehalfOf={caller}&ttlMinutes={}&steal={}", caller + 1, caller % 2);
        (caller, admin.acquire(1, &query).await)
    });
    let (replies, ()) = tokio::join!(join_all(acquires), async {
        wait_until_blocking(&mut blocker).await;
        // Gives the other requests time to queue behind the blocked statement.
        sleep(Duration::from_millis(200)).await;
        execute_sql(&mut blocker, "COMMIT").await;
    });
    let (granted, refused): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|(_, reply)| reply.status == 200);
    for (caller, Reply { body, .. }) in &granted {
        assert_eq!(body["lockedBy"], caller.to_string());
        assert_eq!(
            parse_unix_millis(&body["expiresAt"]) - parse_unix_millis(&body["lockedAt"]),
            (caller + 1) * MINUTE_MS
        );
    }
    let was_granted = |lock| granted.iter().any(|(_, reply)| reply.body == lock);
    for (caller, reply) in refused {
        assert!(caller % 2 == 0 && was_granted(expect_refusal_with_lock(reply, "HELD_BY_ANOTHER")));
    }
    assert!(was_granted(admin.get_lock(1).await));
    assert_eq!(sum_metric(&service, "steals_total", &[]).await as usize, granted.len() - 1);
    let labels = [("statement", "acquire_curation")];
    let statement_count = sum_metric(&service, "batch_size_count", &labels).await;
    assert!(sum_metric(&service, "batch_size_sum", &labels).await > statement_count);
}

#[tokio::test]
async fn release_during_a_batch_of_acquires_grants_the_dataset_to_at_most_one() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "").await.expect_ok();
    // The trigger simulates a release that commits between two rows of one insert.
    let late_release_sql = "
        CREATE FUNCTION late_release() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            DELETE FROM holdfast.curation_lock
            WHERE locked_by = 'admin' AND current_setting('test.later_row', true) = 'yes';
            PERFORM set_config('test.later_row', 'yes', true), pg_sleep(0.02);
            RETURN NEW;
        END $$;
        CREATE TRIGGER late_release BEFORE INSERT ON holdfast.curation_lock
        FOR EACH ROW EXECUTE FUNCTION late_release()";
    database.execute(late_release_sql).await;
    let acquires =
        (0..12).map(async |caller| admin.acquire(1, &format!("onBehalfOf={caller}")).await);
    let granted = join_all(acquires).await.into_iter().filter(|reply| reply.status == 200);
    let holder = admin.get_lock(1).await;
    granted.for_each(|reply| assert_eq!(reply.body, holder));
    assert_eq!(holder["locked"], true);
}

#[tokio::test]
async fn concurrent_bulk_acquires_in_opposite_orders_grant_each_dataset_once() {
    let (_database, [first_instance, second_instance]) = start_two_instances().await;
    let (alice, bob) = (
        first_instance.create_client("alice", "curator").await,
        second_instance.create_client("bob", "curator").await,
    );
    let post_in_opposite_orders = async |route| {
        let (ascending, descending) =
            tokio::join!(alice.post_bulk(route, 0..1100), bob.post_bulk(route, (0..1100).rev()));
        (ascending.expect_data(), descending.expect_data())
    };
    for _ in 0..4 {
        let (alice_outcomes, bob_outcomes) = post_in_opposite_orders("").await;
        let (alice_released, bob_released) = post_in_opposite_orders("/release").await;
        for id in (0..1100).map(|id| id.to_string()) {
            assert_ne!(alice_outcomes[&id]["granted"], bob_outcomes[&id]["granted"]);
            assert_eq!(alice_outcomes[&id]["lock"], bob_outcomes[&id]["lock"]);
            assert_eq!(
                [&alice_released[&id], &bob_released[&id]],
                [&alice_outcomes[&id]["granted"], &bob_outcomes[&id]["granted"]]
            );
        }
    }
    assert_eq!(alice.get(&format!("{CURATION_LOCKS}/active")).await.expect_data(), json!([]));
}

#[tokio::test]
async fn refresh_blocked_on_a_row_until_its_expiry_does_not_revive_the_lock() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    // An instance retries a blocked statement after a short lock timeout. The lock might expire
    // between two attempts instead of during one, so the test runs five times.
    for id in 0..5 {
        admin.acquire(id, "").await.expect_ok();
        let mut blocker = open_transaction(&database, &build_dataset_row_lock_sql(id)).await;
        let (refresh, ()) = tokio::join!(admin.refresh(id, ""), async {
            wait_until_blocking(&mut blocker).await;
            let expire_and_commit_sql = "UPDATE holdfast.curation_lock SET person_expires_at = holdfast.read_clock(); COMMIT";
            execute_sql(&mut blocker, expire_and_commit_sql).await;
        });
        assert_eq!(expect_refusal_with_lock(refresh, "NOT_HELD"), build_unlocked_dataset(id));
        assert_eq!(admin.get_lock(id).await, build_unlocked_dataset(id));
    }
}

#[tokio::test]
async fn refused_refresh_does_not_show_a_lock_acquired_after_its_update() {
    let (database, service) = start_service().await;
    // The trigger simulates an acquire that commits between the refresh's update and its response.
    let late_acquire_sql = "
        CREATE FUNCTION late_acquire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO holdfast.curation_lock VALUES (1, now(), now(), now() + '1h', 'admin');
            RETURN NULL;
        END $$;
        CREATE TRIGGER late_acquire AFTER UPDATE ON holdfast.curation_lock
        EXECUTE FUNCTION late_acquire()";
    database.execute(late_acquire_sql).await;
    let refusal = service.admin().post_empty(&format!("{}/refresh", build_lock_path(1))).await;
    assert_eq!(expect_refusal_with_lock(refusal, "NOT_HELD")["locked"], false);
}

#[tokio::test]
async fn concurrent_releases_of_both_holds_leave_the_dataset_free() {
    let (database, service) = start_service().await;
    let admin = service.admin();
    admin.acquire(1, "runId=r").await.expect_ok();
    admin.acquire(1, "").await.expect_ok();
    let release_run_sql = "UPDATE holdfast.curation_lock SET run_expires_at = NULL";
    let mut other_release = open_transaction(&database, release_run_sql).await;
    let (is_released, ()) = tokio::join!(admin.release(1, ""), async {
        wait_until_blocking(&mut other_release).await;
        execute_sql(&mut other_release, "COMMIT").await;
    });
    assert!(is_released);

    assert_eq!(admin.get_lock(1).await, build_unlocked_dataset(1));
    let force_release = admin.delete("/v1/admin/datasets/1/curation/lock").await.expect_ok();
    assert_eq!(force_release["released"], false);
    let lock = admin.acquire(1, "onBehalfOf=bob").await.expect_ok();
    assert!(lock["stolenFrom"].is_null(), "{lock}");
}
