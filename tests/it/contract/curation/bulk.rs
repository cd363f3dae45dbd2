//! Requests for many datasets, which are selected by id, by run or by filter.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn bulk_write_returns_an_outcome_for_each_id() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    let bobs_lock = admin.acquire(2, "onBehalfOf=bob").await.expect_ok();

    let outcomes = admin.post_bulk("?runId=r&agentName=tagger", [2, 1, 1]).await.expect_data();
    let own_lock = admin.get_lock(1).await;
    assert_eq!((&own_lock["runId"], &own_lock["agentName"]), (&json!("r"), &json!("tagger")));
    let expected = json!({
        "1": {"granted": true, "reason": null, "lock": own_lock},
        "2": {"granted": false, "reason": "heldByAnother", "lock": bobs_lock},
    });
    assert_eq!(outcomes, expected);
    assert_eq!(
        admin.post_bulk("/query", 1..=3).await.expect_data(),
        json!({"1": own_lock, "2": bobs_lock})
    );

    let outcomes = admin.post_bulk("/refresh?ttlMinutes=60", 1..=3).await.expect_data();
    let refreshed_lock = admin.get_lock(1).await;
    assert_eq!(
        parse_unix_millis(&refreshed_lock["expiresAt"]),
        parse_unix_millis(&refreshed_lock["lastActiveAt"]) + 60 * MINUTE_MS
    );
    let expected = json!({
        "1": {"refreshed": true, "lock": refreshed_lock},
        "2": {"refreshed": false, "lock": bobs_lock},
        "3": {"refreshed": false, "lock": build_unlocked_dataset(3)},
    });
    assert_eq!(outcomes, expected);

    assert_eq!(
        admin.post_bulk("/release?runId=other", [1]).await.expect_data(),
        json!({"1": false})
    );
    assert_eq!(
        admin.post_bulk("/release", 1..=3).await.expect_data(),
        json!({"1": true, "2": false, "3": false})
    );
    assert_eq!(
        admin.post_bulk("?steal=true", [2]).await.expect_data()["2"]["lock"]["stolenFrom"],
        "bob"
    );
}

#[tokio::test]
async fn run_routes_refresh_and_release_the_runs_holds_for_every_holder() {
    let (_database, service) = start_service().await;
    let agent = service.create_client("relay", "agent").await;
    agent.post_bulk("?onBehalfOf=alice&runId=nightly", 0..1200).await.expect_ok();
    agent.post_bulk("?onBehalfOf=bob&runId=nightly", [5000]).await.expect_ok();
    let other_runs_lock = agent.acquire(5001, "onBehalfOf=bob&runId=weekly").await.expect_ok();
    let stolen_lock = agent.acquire(0, "onBehalfOf=carol&steal=true").await.expect_ok();

    let still_held_ids = Value::from_iter((1..1200).chain([5000]));
    assert_eq!(
        agent.post_empty("/v1/runs/nightly/refresh?ttlMinutes=90").await.expect_data(),
        still_held_ids
    );
    let lock = agent.get_lock(5000).await;
    assert_eq!(
        parse_unix_millis(&lock["expiresAt"]),
        parse_unix_millis(&lock["lastActiveAt"]) + 90 * MINUTE_MS
    );
    assert_eq!(lock["lockedBy"], "bob");

    assert_eq!(agent.post_empty("/v1/runs/nightly/release").await.expect_data(), still_held_ids);
    assert_eq!(
        agent.get(&format!("{CURATION_LOCKS}/active")).await.expect_data(),
        json!([stolen_lock, other_runs_lock])
    );
}

#[tokio::test]
async fn active_list_is_filtered_and_paged_by_id() {
    let (_database, service) = start_service().await;
    let admin = service.admin();
    for (id, query) in [
        (100, "onBehalfOf=alice"),
        (20, "onBehalfOf=alice&runId=r"),
        (3, "onBehalfOf=bob&agentName=tagger"),
        (0, "onBehalfOf=bob&runId=r&agentName=tagger"),
    ] {
        admin.acquire(id, query).await.expect_ok();
    }
    for (query, expected) in [
        ("", json!([[0, 3, 20, 100]])),
        ("lockedBy=alice", json!([[20, 100]])),
        ("runId=r", json!([[0, 20]])),
        ("agentName=tagger", json!([[0, 3]])),
        ("kind=job", json!([[0, 3, 20]])),
        ("kind=person", json!([[100]])),
        ("lockedBy=bob&runId=r", json!([[0]])),
        ("lockedBy=nobody&limit=1", json!([[]])),
        ("after=3", json!([[20, 100]])),
        ("limit=2", json!([[0, 3], [20, 100]])),
        ("limit=4", json!([[0, 3, 20, 100]])),
        ("after=0&kind=job&limit=1", json!([[3], [20]])),
    ] {
        let pages = fetch_all_pages(&admin, &format!("{CURATION_LOCKS}/active?{query}")).await;
        let ids = Value::from_iter(pages.iter().map(|page| collect_field(page, "datasetId")));
        assert_eq!(ids, expected, "{query}");
    }
    admin.get(&format!("{CURATION_LOCKS}/active?limit=0")).await.expect_invalid("limit");

    admin.post_bulk("?onBehalfOf=carol", 1000..3000).await.expect_ok();
    let unpaged_list =
        admin.get(&format!("{CURATION_LOCKS}/active?lockedBy=carol")).await.expect_data();
    assert_eq!(collect_field(&unpaged_list, "datasetId"), Value::from_iter(1000..3000));
}
