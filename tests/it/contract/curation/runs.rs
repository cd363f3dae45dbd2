//! The list of runs, and the resumption of a run.

use serde_json::{Value, json};

use crate::support::*;

/// Returns `runId tokenName datasetCount` for each run on each page of the list.
async fn list_run_counts(client: &Client, query: &str) -> Vec<Vec<String>> {
    let pages = fetch_all_pages(client, &format!("/v1/runs?{query}")).await;
    let describe_run = |run: &Value| {
        format!("{} {} {}", run["runId"], run["tokenName"], run["datasetCount"]).replace('"', "")
    };
    pages.iter().map(|page| as_array(page).iter().map(describe_run).collect()).collect()
}

#[tokio::test]
async fn list_summarizes_only_the_live_holds_of_runs() {
    let (database, service) = start_service().await;
    let agent = service.create_client("relay", "agent").await;
    assert_eq!(agent.get("/v1/runs").await.expect_data(), json!([]));
    let query = "onBehalfOf=alice&runId=nightly&agentName=tagger";
    agent.post_bulk(&format!("?{query}"), 1..=4).await.expect_ok();
    let latest = agent.acquire(5, "onBehalfOf=bob&runId=nightly&ttlMinutes=40").await.expect_ok();
    agent.post_bulk("?onBehalfOf=alice&ttlMinutes=90", [1, 2, 6]).await.expect_ok();
    assert!(agent.release(2, "onBehalfOf=alice&runId=nightly").await);
    agent.acquire(7, "runId=crashed").await.expect_ok();
    agent.acquire(8, "onBehalfOf=alice&agentName=tagger").await.expect_ok();
    expire_leases(&database, "curation_lock", "dataset_id IN (3, 7)").await;

    let expected = json!([{
        "runId": "nightly", "agentName": "tagger", "tokenName": "relay", "datasetCount": 3,
        "lastActiveAt": latest["lastActiveAt"], "expiresAt": latest["expiresAt"],
    }]);
    let scoped = service.create_scoped_client(json!({"datasetIds": Vec::from_iter(1..=8)})).await;
    for client in [&agent, &scoped] {
        assert_eq!(client.get("/v1/runs").await.expect_data(), expected);
    }
}

#[tokio::test]
async fn large_runs_are_counted_exactly_on_every_page_and_within_a_scope() {
    let (database, service) = start_service().await;
    let first = service.create_client("first", "agent").await;
    let second = service.create_client("second", "agent").await;
    // Both agents use the run id `b`, on interleaved datasets.
    first.post_bulk("?runId=b", (0..25_000).map(|number| number * 2)).await.expect_ok();
    second.post_bulk("?runId=b", [1, 49_999, 50_001]).await.expect_ok();
    first.post_bulk("?runId=a%26%2F", [3]).await.expect_ok();
    first.post_bulk("?runId=c", 60_000..72_000).await.expect_ok();
    first.post_bulk("?runId=d", [5, 7]).await.expect_ok();
    expire_leases(&database, "curation_lock", "run_id = 'c'").await;

    let expected = ["a&/ first 1", "b first 25000", "b second 3", "d first 2"];
    assert_eq!(list_run_counts(&first, "").await, [expected]);
    for limit in 1..=4 {
        let pages = list_run_counts(&first, &format!("limit={limit}")).await;
        assert_eq!(pages, Vec::from_iter(expected.chunks(limit)));
    }

    let scope = json!({"role": "viewer", "datasetIds": Vec::from_iter((0..3).chain(7..12_000))});
    let pages = list_run_counts(&service.create_scoped_client(scope).await, "limit=2").await;
    assert_eq!(pages, [&["b first 5998", "b second 1"][..], &["d first 1"]]);
    let without_datasets = service.create_scoped_client(json!({"role": "viewer"})).await;
    assert_eq!(without_datasets.get("/v1/runs").await.expect_data(), json!([]));
}

#[tokio::test]
async fn list_without_a_limit_streams_more_runs_than_one_read_returns() {
    let (database, service) = start_service().await;
    // The rows have no token name, like those of the first release.
    let insert_sql = "INSERT INTO holdfast.curation_lock
            (dataset_id, locked_by, run_id, run_locked_at, run_last_active_at, run_expires_at)
        SELECT id, 'alice', 1000 + id / 3, now(), now(), now() + '1 hour' FROM generate_series(0, 7499) id";
    database.execute(insert_sql).await;
    let expected = Vec::from_iter((1000..3500).map(|run_id| format!("{run_id} null 3")));
    for query in ["", "limit=1666"] {
        assert_eq!(list_run_counts(&service.admin(), query).await.concat(), expected);
    }
    for (name, value) in [("limit", "0"), ("limit", "50001"), ("after", "nightly")] {
        service.admin().get(&format!("/v1/runs?{name}={value}")).await.expect_invalid(name);
    }
}

#[tokio::test]
async fn restarted_job_resumes_its_run_without_taking_a_persons_lock() {
    let (database, service) = start_service().await;
    let query = "?onBehalfOf=alice&runId=nightly";
    let agent = service.create_client("tagger", "agent").await;
    agent.post_bulk(query, 1..=5).await.expect_ok();
    let joined = agent.acquire(2, "onBehalfOf=alice").await.expect_ok();
    expire_leases(&database, "curation_lock", "dataset_id >= 3").await;
    agent.acquire(4, "onBehalfOf=alice").await.expect_ok();
    agent.acquire(5, "onBehalfOf=bob").await.expect_ok();

    let restarted_agent = service.create_client("tagger", "agent").await;
    let results = restarted_agent.post_bulk(query, 1..=5).await.expect_data();
    let granted = ["1", "2", "3", "4", "5"].map(|id| results[id]["granted"] == true);
    assert_eq!(granted, [true, true, true, false, false]);
    assert_eq!(results["2"]["lock"]["personHold"], joined["personHold"]);
}
