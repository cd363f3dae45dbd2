//! The two holds that a lock can have under one name: the person's and one run's.

use serde_json::{Value, json};

use crate::support::*;

const PERSON_QUERY: &str = "onBehalfOf=alice";
const RUN_QUERY: &str = "onBehalfOf=alice&runId=nightly";

/// Returns the fields of `lock` that describe its holds.
fn get_hold_fields(lock: &Value) -> Value {
    json!([lock["inPerson"], lock["runId"], lock["agentName"]])
}

#[tokio::test]
async fn person_can_join_and_release_a_runs_lock_without_ending_the_runs_hold() {
    let (_database, service) = start_service().await;
    let agent = service.create_client("tagger", "agent").await;
    let run_lock =
        agent.acquire(1, &format!("{RUN_QUERY}&agentName=tagger&ttlMinutes=5")).await.expect_ok();
    let joined_lock = agent.acquire(1, &format!("{PERSON_QUERY}&ttlMinutes=60")).await.expect_ok();
    assert_eq!(get_hold_fields(&joined_lock), json!([true, "nightly", "tagger"]));
    assert_eq!(
        parse_unix_millis(&joined_lock["expiresAt"])
            - parse_unix_millis(&joined_lock["lastActiveAt"]),
        60 * MINUTE_MS
    );
    let is_held = async |query| {
        agent.get(&format!("{}/held?username=alice{query}", build_lock_path(1))).await.expect_ok()["held"].take()
    };
    let count_listed = async |kind| {
        as_array(&agent.get(&format!("{CURATION_LOCKS}/active?kind={kind}")).await.expect_data())
            .len()
    };
    assert_eq!(
        [is_held("").await, is_held("&kind=person").await, is_held("&runId=nightly").await],
        [true; 3]
    );
    assert_eq!([count_listed("person").await, count_listed("job").await], [1, 1]);

    assert!(agent.release(1, PERSON_QUERY).await);
    assert!(!agent.release(1, PERSON_QUERY).await);
    let remaining_lock = expect_refusal_with_lock(agent.refresh(1, PERSON_QUERY).await, "NOT_HELD");
    assert_eq!(
        (get_hold_fields(&remaining_lock), &remaining_lock["expiresAt"]),
        (get_hold_fields(&run_lock), &run_lock["expiresAt"])
    );
    assert_eq!([is_held("").await, is_held("&kind=person").await], [true, false]);
    assert_eq!([count_listed("person").await, count_listed("job").await], [0, 1]);
}

#[tokio::test]
async fn run_must_steal_a_lock_that_the_person_or_another_run_holds() {
    let (_database, service) = start_service().await;
    let agent = service.create_client("tagger", "agent").await;
    agent.acquire(1, PERSON_QUERY).await.expect_ok();
    agent.acquire(2, &format!("{PERSON_QUERY}&runId=earlier")).await.expect_ok();
    service.create_client("other", "agent").await.acquire(3, RUN_QUERY).await.expect_ok();

    for (id, expected_message) in [(1, "in person"), (2, "in run earlier"), (3, "another token")] {
        assert_mentions(
            &agent.acquire(id, RUN_QUERY).await.expect_error(409, "HELD_BY_ANOTHER"),
            &[expected_message],
        );
        let stolen = agent.acquire(id, &format!("{RUN_QUERY}&steal=true")).await.expect_ok();
        assert_eq!(
            (get_hold_fields(&stolen), &stolen["stolenFrom"]),
            (json!([false, "nightly", null]), &json!("alice"))
        );
    }
    assert!(!agent.release(1, &format!("{PERSON_QUERY}&kind=person")).await);
    agent.refresh(1, &format!("{RUN_QUERY}&kind=person")).await.expect_invalid("kind");
}

#[tokio::test]
async fn each_hold_expires_separately_and_the_watch_reports_it() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let mut watch = Watch::open(&admin, json!({"datasetIds": [1, 2], "renewals": false})).await;
    for (id, run_lease, person_lease, remaining_hold) in
        [(1, 2, 600, json!([true, null, null])), (2, 600, 2, json!([false, "nightly", "tagger"]))]
    {
        admin
            .acquire(id, &format!("{RUN_QUERY}&agentName=tagger&ttlSeconds={run_lease}"))
            .await
            .expect_ok();
        admin.acquire(id, &format!("{PERSON_QUERY}&ttlSeconds={person_lease}")).await.expect_ok();
        // Refreshing the hold with the longer lease does not refresh the other hold.
        admin.refresh(id, if id == 1 { PERSON_QUERY } else { RUN_QUERY }).await.expect_ok();
        for expected in [json!([true, "nightly", "tagger"]), remaining_hold] {
            while get_hold_fields(&watch.next_change().await.unwrap()[id.to_string()]) != expected {
            }
        }
    }
    assert_eq!(admin.post_empty("/v1/runs/nightly/refresh").await.expect_data(), json!([2]));
    for filter in ["runId=nightly", "agentName=tagger"] {
        assert_eq!(
            collect_field(
                &admin.get(&format!("{CURATION_LOCKS}/active?{filter}")).await.expect_data(),
                "datasetId"
            ),
            json!([2])
        );
    }
}

#[tokio::test]
async fn run_routes_affect_only_holds_taken_by_the_callers_token_name() {
    let (_database, service) = start_service().await;
    let (first_agent, second_agent) = (
        service.create_client("first", "agent").await,
        service.create_client("second", "agent").await,
    );
    first_agent.post_bulk(&format!("?{RUN_QUERY}"), [1, 2]).await.expect_ok();
    second_agent.post_bulk(&format!("?{RUN_QUERY}"), [3]).await.expect_ok();
    let rotated_first_agent = service.create_client("first", "agent").await;

    assert_eq!(second_agent.post_empty("/v1/runs/nightly/refresh").await.expect_data(), json!([3]));
    assert_eq!(
        service.admin().post_empty("/v1/runs/nightly/refresh").await.expect_data(),
        json!([1, 2, 3])
    );
    assert_eq!(
        rotated_first_agent.post_empty("/v1/runs/nightly/release").await.expect_data(),
        json!([1, 2])
    );
    assert_eq!(second_agent.get_lock(3).await["runId"], "nightly");
}

#[tokio::test]
async fn agent_cannot_refresh_or_release_another_tokens_run_by_dataset_id() {
    let (_database, service) = start_service().await;
    let (first_agent, second_agent) = (
        service.create_client("first", "agent").await,
        service.create_client("second", "agent").await,
    );
    first_agent.post_bulk(&format!("?{RUN_QUERY}"), [1, 2, 3]).await.expect_ok();

    second_agent.refresh(1, RUN_QUERY).await.expect_error(409, "NOT_HELD");
    assert!(!second_agent.release(1, RUN_QUERY).await);
    second_agent.post_bulk(&format!("/release?{RUN_QUERY}"), [1]).await.expect_ok();
    first_agent.refresh(1, RUN_QUERY).await.expect_ok();

    assert!(service.create_client("alice", "curator").await.release(2, RUN_QUERY).await);
    assert!(service.admin().release(3, RUN_QUERY).await);
}

#[tokio::test]
async fn run_refresh_skips_expired_and_locked_rows_of_another_token_with_the_same_run_id() {
    let (database, service) = start_service().await;
    let (first_agent, second_agent) = (
        service.create_client("first", "agent").await,
        service.create_client("second", "agent").await,
    );
    first_agent.post_bulk(&format!("?{RUN_QUERY}"), 0..2500).await.expect_ok();
    expire_leases(&database, "curation_lock", "dataset_id < 1500").await;
    second_agent.post_bulk(&format!("?{RUN_QUERY}"), [2500]).await.expect_ok();

    let _blocker = open_transaction(&database, &build_dataset_row_lock_sql(2000)).await;
    assert_eq!(
        second_agent.post_empty("/v1/runs/nightly/refresh").await.expect_data(),
        json!([2500])
    );
}
