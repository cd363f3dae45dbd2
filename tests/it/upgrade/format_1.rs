//! An upgrade preserves everything that release 0.1.0 stored.

use serde_json::json;

use super::fixtures::{build_insert_sql, create_format_1_database};
use crate::support::*;

#[tokio::test]
async fn upgrade_preserves_locks_runs_tokens_rights_and_triggers() {
    let (database, mut application) = create_format_1_database().await;
    assert_eq!(
        try_sql(&mut application, &build_insert_sql("observations", "well-7")).await,
        sql_error("HF001")
    );
    let service = Instance::start(&database.url()).await;

    let [agent, importer, viewer] = [
        "hf_20f70198c34bac0dc9d164067cbc0a1678b0c087e1b9b4f3",
        "hf_60f1d9ff242ae994318a4c29b74316461945f81da110a67c",
        "hf_892de54b221e05e19b20f2339362af553c0c1f5709b0c623",
    ]
    .map(|secret| service.with_token(secret));
    assert_eq!(
        agent.get("/v1/me").await.expect_ok(),
        json!({"name": "tagger", "role": "agent", "roles": ["agent"]})
    );
    service
        .with_token("hf_ad73bbbb226154ab52e4dc6de799841dcffa51e64d5bd806")
        .get("/v1/me")
        .await
        .expect_status(401);

    let locks = viewer.get(&format!("{CURATION_LOCKS}/active")).await.expect_data();
    assert_eq!(collect_field(&locks, "datasetId"), json!([1, 2, 3, 4]));
    assert_eq!(collect_field(&locks, "lockedBy"), json!(["alice", "bob", "alice", "alice"]));
    assert_eq!(collect_field(&locks, "stolenFrom"), json!([null, "alice", null, null]));
    assert_eq!(collect_field(&locks, "runId"), json!([null, null, "nightly", "nightly"]));
    assert_eq!(collect_field(&locks, "agentName"), json!([null, null, "tagger", "tagger"]));
    assert_eq!(
        parse_unix_millis(&locks[0]["expiresAt"]) - parse_unix_millis(&locks[0]["lockedAt"]),
        120 * MINUTE_MS
    );
    agent.acquire(1, "onBehalfOf=bob").await.expect_error(409, "HELD_BY_ANOTHER");
    assert_eq!(collect_field(&locks, "inPerson"), json!([true, true, false, false]));
    let refreshed = agent.refresh(3, "onBehalfOf=alice").await.expect_ok();
    assert_eq!(
        parse_unix_millis(&refreshed["expiresAt"]) - parse_unix_millis(&refreshed["lastActiveAt"]),
        30 * MINUTE_MS
    );
    assert_eq!(agent.post_empty("/v1/runs/nightly/refresh").await.expect_data(), json!([3, 4]));
    assert_eq!(agent.post_empty("/v1/runs/nightly/release").await.expect_data(), json!([3, 4]));

    assert_eq!(get_status(&viewer, "well-7").await, build_status("well-7", [[0, 1]; 4]));
    viewer.get("/v1/features/well-3/locks").await.expect_error(403, "FORBIDDEN");
    let rights = service.admin().get("/v1/admin/feature-readers/dave").await.expect_ok();
    assert_eq!(rights["allFeatures"], true);

    let (job, other_job) = (Job::new(&importer, "job-1"), Job::new(&importer, "job-2"));
    let refreshed_locks = job
        .refresh(&[exclusive("well-7"), typed_lock("well-3", "featureData", "shared")])
        .await
        .expect_data();
    assert_eq!(collect_field(&refreshed_locks, "fencingToken"), json!([1, 1, 1, 1, 1]));
    assert_eq!(other_job.expect_conflicts(&[exclusive("well-3")]).await, ["well-3: locks"]);

    execute_sql(&mut application, &build_insert_sql("observations", "well-9")).await;
    assert_eq!(
        try_sql(&mut application, &build_insert_sql("observations", "well-7")).await,
        sql_error("HF001")
    );
    let insert_as_holder = format!(
        "SELECT holdfast.guard('well-7', 'createObservation', 1); {}",
        build_insert_sql("observations", "well-7")
    );
    execute_sql(&mut application, &insert_as_holder).await;
    assert_eq!(job.release_all().await, 5);
    assert!(other_job.acquire_one(exclusive("well-7")).await > 1);
    assert_eq!(try_sql(&mut application, &insert_as_holder).await, sql_error("HF002"));
}
