//! An upgrade preserves everything that release 0.2.0 stored, and replaces its tables' triggers.

use serde_json::json;
use sqlx::PgConnection;

use super::fixtures::{build_insert_sql, create_format_2_database, wait_until_upgrade_waits};
use crate::support::*;

const AGENT_TOKEN: &str = "hf_a1da5bc48b68df236b6ec8999df039d7485c0e15eea27b9e";
const IMPORTER_TOKEN: &str = "hf_79f74937a4a199dfeb73ec71f8e89054f94606208a88c765";
/// Issued by the agent, for `alice` and dataset 1.
const SCOPED_TOKEN: &str =
    "hfs_0jI4cCfxhpT9NQkNFo7guXlBxpC_UTrjAAADuyzRk6BDd1rOAQU8edTAcLHDW7ijs4zUPdd7ajD3DZxEiQUMow";
const FENCING_TOKEN: i64 = 1_799_422_006_956_575;
const COUNT_OUTDATED: &str = "SELECT count(*) FROM holdfast.list_outdated_tables()";

/// Asserts that the lock on `well-7` blocks each table's writes, except those of its holder.
async fn assert_tables_protected(connection: &mut PgConnection) {
    for table in ["observations", "measurements", "measurements_low", "measurements_high"] {
        execute_sql(connection, &build_insert_sql(table, "well-9")).await;
        let insert = build_insert_sql(table, "well-7");
        assert_eq!(try_sql(connection, &insert).await, sql_error("HF001"), "{table}");
        let guard =
            format!("SELECT holdfast.guard('well-7', 'createObservation', {FENCING_TOKEN})");
        execute_sql(connection, &format!("{guard}; {insert}")).await;
        for removal in [format!("DELETE FROM {table}"), "TRUNCATE observations".into()] {
            assert_eq!(try_sql(connection, &removal).await, sql_error("HF001"), "{removal}");
        }
    }
}

#[tokio::test]
async fn upgrade_preserves_holds_permits_and_scoped_tokens() {
    let database = create_format_2_database().await;
    let service = Instance::start(&database.url()).await;
    let [agent, importer, browser] =
        [AGENT_TOKEN, IMPORTER_TOKEN, SCOPED_TOKEN].map(|secret| service.with_token(secret));

    let lock = browser.get_lock(1).await;
    assert_eq!(
        json!([lock["lockedBy"], lock["runId"], lock["inPerson"]]),
        json!(["alice", "nightly", true])
    );
    browser.get(&build_lock_path(2)).await.expect_error(403, "FORBIDDEN");
    assert_eq!(agent.post_empty("/v1/runs/nightly/release").await.expect_data(), json!([1]));
    let person_hold = browser.refresh(1, "kind=person").await.expect_ok();
    assert_eq!(
        parse_unix_millis(&person_hold["expiresAt"])
            - parse_unix_millis(&person_hold["lastActiveAt"]),
        45 * MINUTE_MS
    );

    let (job, other_job) = (Job::new(&importer, "job-1"), Job::new(&importer, "job-2"));
    let entries = [exclusive("well-7"), permit("well-3", "createObservation")];
    let refreshed = job.refresh(&entries).await.expect_data();
    assert_eq!(collect_field(&refreshed, "fencingToken"), json!(vec![FENCING_TOKEN; 5]));
    assert_eq!(other_job.expect_conflicts(&[shared("well-3")]).await, ["well-3: permits"]);
    assert_eq!(job.release_all().await, 5);
    assert!(other_job.acquire_one(exclusive("well-7")).await > FENCING_TOKEN);
}

#[tokio::test]
async fn upgrade_replaces_the_triggers_of_protected_tables() {
    let database = create_format_2_database().await;
    let mut owner = database.connect().await;
    assert_tables_protected(&mut owner).await;
    let _service = Instance::start(&database.url()).await;

    let select_settings = "SELECT concat_ws(' ', table_name, id_column, on_insert, on_update,
                                            on_delete, problem)
                           FROM holdfast.protected_tables ORDER BY 1";
    let settings: Vec<String> =
        sqlx::query_scalar(select_settings).fetch_all(&mut owner).await.unwrap();
    let expected = [
        "measurements feature_id createObservation deleteObservation",
        "observations feature_id createObservation modifyObservation deleteObservation",
    ];
    assert_eq!(settings, expected);
    assert_tables_protected(&mut owner).await;
    // The triggers of 0.2.0 did not guard this.
    assert_eq!(try_sql(&mut owner, "TRUNCATE measurements_high").await, sql_error("HF001"));
}

#[tokio::test]
async fn tables_of_another_owner_keep_working_triggers_until_the_logged_statements_run() {
    let database = create_format_2_database().await;
    let role = format!("{}_app", database.name);
    let mut setup = format!(
        "CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA holdfast TO {role};
         GRANT CREATE ON SCHEMA public TO {role};"
    );
    for table in ["observations", "measurements", "measurements_low", "measurements_high"] {
        setup += &format!("ALTER TABLE {table} OWNER TO {role};");
    }
    database.execute(&setup).await;
    let mut application = database.connect_as(&role).await;
    let service = Instance::start(&database.url()).await;

    assert_eq!(database.query_i64(COUNT_OUTDATED).await, 2);
    assert_tables_protected(&mut application).await;
    execute_sql(&mut application, &format!("BEGIN; {}", build_insert_sql("observations", "late")))
        .await;
    Job::new_as_admin(&service, "job").acquire_one(shared("late")).await;
    assert_eq!(try_sql(&mut application, "COMMIT").await, sql_error("HF001"));

    let has_warnings = async || service.read_log().matches("as its owner, run: ").count() == 2;
    wait_until("both warnings are logged", has_warnings).await;
    for line in service.read_log().lines() {
        if let Some((_, statement)) = line.split_once("as its owner, run: ") {
            execute_sql(&mut application, statement).await;
        }
    }
    assert_eq!(database.query_i64(COUNT_OUTDATED).await, 0);
    assert_tables_protected(&mut application).await;
}

#[tokio::test]
async fn table_that_stays_locked_gets_its_triggers_at_a_later_start() {
    let database = create_format_2_database().await;
    let mut earlier = open_transaction(&database, "SELECT").await;
    let start_report = async {
        wait_until_upgrade_waits(&database).await;
        let report = open_transaction(&database, "TABLE measurements_high").await;
        execute_sql(&mut earlier, "COMMIT").await;
        report
    };
    let url = database.url();
    let (service, mut report) = tokio::join!(Instance::start(&url), start_report);
    let has_warning = async || service.read_log().contains("kept it locked during 4 attempts");
    wait_until("the warning is logged", has_warning).await;
    assert_eq!(database.query_i64(COUNT_OUTDATED).await, 1);

    execute_sql(&mut report, "COMMIT").await;
    let _second_instance = Instance::start(&url).await;
    assert_eq!(database.query_i64(COUNT_OUTDATED).await, 0);
}
