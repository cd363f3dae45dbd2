//! An upgrade converts every way in which earlier releases stored the holds of a curation lock.

use serde_json::{Value, json};

use super::fixtures::{create_format_1_database, create_format_2_database};
use crate::support::*;

const LOCKED_AT: &str = "2020-01-01T00:00:00.000+00:00";
const LAST_ACTIVE_AT: &str = "2020-01-02T00:00:00.000+00:00";
const EARLIER_EXPIRY: &str = "2200-01-01T00:00:00.000+00:00";
const LATER_EXPIRY: &str = "2200-01-02T00:00:00.000+00:00";

/// Inserts `rows` of `columns`, which were stolen from bob by alice. In `rows`, `EARLIER` and `LATER`
/// stand for the two future expiries.
async fn insert_old_rows(database: &TestDatabase, columns: &str, rows: &[&str]) {
    let shared_values = format!("'alice', 'bob', '{LOCKED_AT}', '{LOCKED_AT}', '{LAST_ACTIVE_AT}'");
    let values =
        Vec::from_iter(rows.iter().map(|row| format!("({shared_values}, {row})"))).join(", ");
    let values = values
        .replace("EARLIER", &format!("'{EARLIER_EXPIRY}'"))
        .replace("LATER", &format!("'{LATER_EXPIRY}'"));
    let sql = format!(
        "INSERT INTO holdfast.curation_lock
             (locked_by, stolen_from, stolen_at, locked_at, last_active_at, {columns}) VALUES {values}"
    );
    database.execute(&sql).await;
}

/// Builds the whole lock of a row of `insert_old_rows`. `run` has the expiry and the `runId`.
fn build_lock(id: i64, person_expiry: Option<&str>, run: Option<(&str, Option<&str>)>) -> Value {
    let build_hold = |expiry| json!({"lockedAt": LOCKED_AT, "lastActiveAt": LAST_ACTIVE_AT, "expiresAt": expiry});
    let (run_expiry, run_id) = run.unzip();
    json!({
        "datasetId": id, "locked": true, "lockedBy": "alice", "stolenFrom": "bob", "stolenAt": LOCKED_AT,
        "lockedAt": LOCKED_AT, "lastActiveAt": LAST_ACTIVE_AT, "expiresAt": person_expiry.max(run_expiry),
        "runId": run_id, "agentName": run.map(|_| "tagger"), "inPerson": person_expiry.is_some(),
        "personHold": person_expiry.map(build_hold), "runHold": run_expiry.map(build_hold),
    })
}

async fn list_converted_locks(client: &Client) -> Value {
    client.get(&format!("{CURATION_LOCKS}/active?after=9")).await.expect_data()
}

/// Returns the lease that a refresh without one gives to the hold that `query` selects.
async fn get_lease_minutes(database: &TestDatabase, client: &Client, id: i64, query: &str) -> i64 {
    let soon = "now() + interval '1 minute'";
    let shorten_sql = format!(
        "UPDATE holdfast.curation_lock
         SET person_expires_at = CASE WHEN person_expires_at > now() THEN {soon} END,
             run_expires_at = CASE WHEN run_expires_at > now() THEN {soon} END
         WHERE dataset_id = {id}"
    );
    database.execute(&shorten_sql).await;
    let lock = client.refresh(id, &format!("onBehalfOf=alice&{query}")).await.expect_ok();
    (parse_unix_millis(&lock["expiresAt"]) - parse_unix_millis(&lock["lastActiveAt"])) / MINUTE_MS
}

#[tokio::test]
async fn upgrade_converts_each_encoding_of_format_1() {
    let (database, _application) = create_format_1_database().await;
    let rows = [
        "10, LATER, NULL, NULL",
        "11, LATER, 'old', 'tagger'",
        "12, LATER, NULL, 'tagger'",
        "13, '2021-01-01', 'old', 'tagger'",
    ];
    insert_old_rows(&database, "dataset_id, expires_at, run_id, agent_name", &rows).await;
    let service = Instance::start(&database.url()).await;
    let agent = service.create_client("any-token-name", "agent").await;

    let expected = json!([
        build_lock(10, Some(LATER_EXPIRY), None),
        build_lock(11, None, Some((LATER_EXPIRY, Some("old")))),
        build_lock(12, None, Some((LATER_EXPIRY, None))),
    ]);
    assert_eq!(list_converted_locks(&agent).await, expected);
    for (id, query) in [(10, ""), (11, "runId=old"), (12, "")] {
        assert_eq!(get_lease_minutes(&database, &agent, id, query).await, 30);
    }
}

#[tokio::test]
async fn upgrade_converts_each_encoding_of_format_2() {
    let database = create_format_2_database().await;
    let columns =
        "dataset_id, expires_at, person_until, run_until, person_lease, run_lease, run_id,
                   agent_name, run_token_name";
    let rows = [
        // A person; a run; a job without a run id.
        "10, LATER, NULL, NULL, '5 min', NULL, NULL, NULL, NULL",
        "11, LATER, NULL, NULL, NULL, '7 min', 'old', 'tagger', 'relay'",
        "12, LATER, NULL, NULL, '5 min', NULL, NULL, 'tagger', NULL",
        // Two live holds.
        "13, LATER, EARLIER, LATER, '5 min', '7 min', 'old', 'tagger', 'relay'",
        "14, LATER, LATER, EARLIER, '5 min', '7 min', 'old', 'tagger', 'relay'",
        // The person's hold was released, or has expired.
        "15, LATER, '-infinity', LATER, '5 min', '7 min', 'old', 'tagger', 'relay'",
        "16, LATER, '2021-01-01', LATER, '5 min', '7 min', 'old', 'tagger', 'relay'",
        // The run's hold was released, or has expired.
        "17, LATER, LATER, '-infinity', '5 min', '7 min', 'old', 'tagger', 'relay'",
        "18, LATER, LATER, '2021-01-01', '5 min', '7 min', 'old', 'tagger', 'relay'",
        // No hold is live.
        "19, '-infinity', '-infinity', '-infinity', '5 min', '7 min', 'old', 'tagger', 'relay'",
        "20, '-infinity', '-infinity', NULL, '5 min', NULL, NULL, NULL, NULL",
        "21, '2021-01-01', '2021-01-01', '-infinity', '5 min', '7 min', 'old', 'tagger', 'relay'",
    ];
    insert_old_rows(&database, columns, &rows).await;
    let service = Instance::start(&database.url()).await;
    let agent = service.create_client("relay", "agent").await;

    let later_run = Some((LATER_EXPIRY, Some("old")));
    let expected = json!([
        build_lock(10, Some(LATER_EXPIRY), None),
        build_lock(11, None, later_run),
        build_lock(12, None, Some((LATER_EXPIRY, None))),
        build_lock(13, Some(EARLIER_EXPIRY), later_run),
        build_lock(14, Some(LATER_EXPIRY), Some((EARLIER_EXPIRY, Some("old")))),
        build_lock(15, None, later_run),
        build_lock(16, None, later_run),
        build_lock(17, Some(LATER_EXPIRY), None),
        build_lock(18, Some(LATER_EXPIRY), None),
    ]);
    assert_eq!(list_converted_locks(&agent).await, expected);
    let count_infinite_sql = "SELECT count(*) FROM holdfast.curation_lock
                              WHERE '-infinity' IN (person_expires_at, run_expires_at)";
    assert_eq!(database.query_i64(count_infinite_sql).await, 0);

    for (id, query, minutes) in
        [(10, "", 5), (11, "", 7), (12, "", 5), (13, "", 5), (14, "runId=old", 7)]
    {
        assert_eq!(get_lease_minutes(&database, &agent, id, query).await, minutes, "{id}");
    }
    // The person has joined these runs, so a release without `runId` does not end the run's hold.
    for id in [15, 16] {
        assert!(!agent.release(id, "onBehalfOf=alice").await);
    }
    let other_agent = service.create_client("other", "agent").await;
    assert_eq!(other_agent.post_empty("/v1/runs/old/release").await.expect_data(), json!([]));
    let released_ids = agent.post_empty("/v1/runs/old/release").await.expect_data();
    assert_eq!(released_ids, json!([11, 13, 14, 15, 16]));
}
