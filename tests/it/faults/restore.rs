//! The manual's commands for backups and copies work, and fencing tokens keep increasing after a
//! restore or after the database's clock is set back.

use nix::sys::signal::Signal;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;
use tokio::process::Command;

use super::fixture::DatabaseServer;
use crate::{process::run_expecting_success, support::*};

const OPERATIONS_MANUAL: &str = include_str!("../../../docs/operations.md");
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Returns the code blocks in `language` of the manual's subsection `heading`.
fn extract_code_blocks<const COUNT: usize>(heading: &str, language: &str) -> [&'static str; COUNT] {
    let (_, rest) = OPERATIONS_MANUAL.split_once(&format!("### {heading}\n")).unwrap();
    let section = rest.split("\n##").next().unwrap();
    let blocks = section.split("```").filter_map(|block| block.strip_prefix(language));
    Vec::from_iter(blocks).try_into().expect("the section should have COUNT code blocks")
}

async fn run_script(script: &str, directory: &TempDir, variables: &[(&str, String)]) {
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script]).current_dir(directory);
    run_expecting_success(bash.envs(variables.iter().cloned())).await;
}

#[tokio::test]
#[ignore = "needs pg_dump and psql"]
async fn application_backup_restores_protected_tables_and_its_copy_can_be_cleared() {
    let section = "With the application's database";
    let [backup_script, restore_script] = extract_code_blocks(section, "sh");
    let [grant_to_backup_role] = extract_code_blocks(section, "sql");
    let [clear_script] = extract_code_blocks("Copies for testing or staging", "sh");
    let (server, directory) = (DatabaseServer::start("-c fsync=off"), create_shared_temp_dir());
    let build_url = |role, database| server.cluster.url(role, database);
    let connect =
        async |role, database| PgConnection::connect(&build_url(role, database)).await.unwrap();
    for role in ["holdfast", "app", "writer", "backup"] {
        server.execute(&format!("CREATE ROLE {role} LOGIN")).await;
    }
    server.execute("CREATE DATABASE app OWNER app").await;
    let create_schema = "CREATE SCHEMA holdfast AUTHORIZATION holdfast";
    execute_sql(&mut connect("postgres", "app").await, create_schema).await;
    let original = Instance::start(&build_url("holdfast", "app")).await;
    let grants = format!("GRANT USAGE ON SCHEMA holdfast TO writer; {grant_to_backup_role}");
    execute_sql(&mut connect("holdfast", "app").await, &grants).await;
    let create_tables = "
        CREATE TABLE wells (id text);
        CREATE TABLE readings (id text) PARTITION BY LIST (id);
        CREATE TABLE other_readings PARTITION OF readings DEFAULT;
        SELECT holdfast.protect(name, 'id', 'createObservation')
        FROM unnest('{wells, readings}'::regclass[]) name;
        INSERT INTO wells VALUES ('well'); INSERT INTO readings VALUES ('well');
        GRANT INSERT ON wells, readings TO writer;
        GRANT SELECT ON ALL TABLES IN SCHEMA public TO backup";
    execute_sql(&mut connect("app", "app").await, create_tables).await;
    let api_token = original.create_client("alice", "curator").await.token.unwrap();
    let scoped_token =
        original.create_scoped_client(json!({"datasetIds": [1]})).await.token.unwrap();
    original.with_token(&api_token).acquire(1, "").await.expect_ok();
    Job::new_as_admin(&original, "job").acquire_one(exclusive("well")).await;

    for (role, statement) in [
        ("writer", "TABLE holdfast.token"),
        ("writer", "TABLE holdfast.signing_key"),
        ("writer", "TABLE holdfast.feature_lock"),
        ("app", "DELETE FROM holdfast.feature_lock"),
    ] {
        let outcome = try_sql(&mut connect(role, "app").await, statement).await;
        assert_eq!(outcome, sql_error("42501"), "{role}: {statement}");
    }

    for (backup_role, copy) in [("app", "first_copy"), ("backup", "second_copy")] {
        server.execute(&format!("CREATE DATABASE {copy} OWNER app")).await;
        let variables = [
            ("APP_URL", build_url(backup_role, "app")),
            ("RESTORE_URL", build_url("postgres", copy)),
            ("COPY_URL", build_url("holdfast", copy)),
        ];
        run_script(backup_script, &directory, &variables).await;
        run_script(restore_script, &directory, &variables).await;
        let mut writer = connect("writer", copy).await;
        let inserts =
            ["wells", "readings"].map(|name| format!("INSERT INTO {name} VALUES ('well')"));
        for insert in &inserts {
            assert_eq!(try_sql(&mut writer, insert).await, sql_error("HF001"), "{insert}");
        }
        let mut instance = Instance::start(&build_url("holdfast", copy)).await;
        for token in [&api_token, &scoped_token] {
            assert_eq!(instance.with_token(token).get_lock(1).await["lockedBy"], "alice");
        }
        instance.stop(Signal::SIGTERM).await;

        run_script(clear_script, &directory, &variables).await;
        let instance = Instance::start(&build_url("holdfast", copy)).await;
        for token in [&api_token, &scoped_token] {
            instance.with_token(token).get("/v1/me").await.expect_status(401);
        }
        let mut keys = Vec::<Vec<u8>>::new();
        for database in ["app", copy] {
            let select_key = sqlx::query_scalar("SELECT key FROM holdfast.signing_key");
            keys.push(select_key.fetch_one(&mut connect("app", database).await).await.unwrap());
        }
        assert_ne!(keys[0], keys[1]);
        assert_eq!(instance.admin().get_lock(1).await, build_unlocked_dataset(1));
        execute_sql(&mut writer, &inserts.join(";")).await;
        Job::new_as_admin(&instance, "job").acquire_one(shared("well")).await;
        assert_eq!(try_sql(&mut writer, &inserts[0]).await, sql_error("HF001"));
    }
}

/// A token's signed expiry can be forged with the signing key in a backup, and its stored one cannot.
#[tokio::test]
async fn scoped_token_is_rejected_after_its_stored_expiry() {
    let (database, instance) = start_service().await;
    let client = instance.create_scoped_client(json!({"datasetIds": [1]})).await;
    expire_leases(&database, "scoped_token", "true").await;
    client.get("/v1/me").await.expect_status(401);
}

/// Runs the manual's backup and restore commands, as the unprivileged role that the manual creates.
#[tokio::test]
#[ignore = "needs pg_dump and psql"]
async fn restore_keeps_tokens_increasing_and_fences_holder_of_lost_lock() {
    let [backup_script, restore_script] = extract_code_blocks("Only holdfast's data", "sh");
    let server = DatabaseServer::start("-c fsync=off");
    server
        .execute("CREATE ROLE holdfast LOGIN; CREATE SCHEMA holdfast AUTHORIZATION holdfast")
        .await;
    let (url, directory) = (server.cluster.url("holdfast", "postgres"), create_shared_temp_dir());
    let variables = [("DATABASE_URL", url.clone())];
    let mut instance = Instance::start(&url).await;
    let alice_token = instance.create_client("alice", "curator").await.token.unwrap();
    let backed_up_lock = instance.with_token(&alice_token).acquire(1, "").await.expect_ok();
    let create_app_role = "CREATE ROLE app LOGIN; GRANT USAGE ON SCHEMA holdfast TO app;
                           GRANT EXECUTE ON FUNCTION holdfast.guard TO app";
    server.execute(create_app_role).await;
    let mut app = PgConnection::connect(&server.cluster.url("app", "postgres")).await.unwrap();

    run_script(backup_script, &directory, &variables).await;
    let lost_token = Job::new_as_admin(&instance, "first").acquire_one(exclusive("well")).await;
    instance.stop(Signal::SIGTERM).await;
    run_script(restore_script, &directory, &variables).await;

    let instance = Instance::start(&url).await;
    assert_eq!(instance.with_token(&alice_token).get_lock(1).await, backed_up_lock);
    let new_token = Job::new_as_admin(&instance, "second").acquire_one(exclusive("well")).await;
    assert!(new_token > lost_token, "fencing token {new_token} is not above {lost_token}");
    assert_eq!(
        call_guard(&mut app, "well", "modifyBaseData", Some(lost_token)).await,
        sql_error("HF002")
    );
    assert_eq!(call_guard(&mut app, "well", "modifyBaseData", Some(new_token)).await, Ok(()));
}

/// Simulates a clock that was one day ahead, by raising the highest token of one stripe.
#[tokio::test]
async fn tokens_keep_increasing_after_clock_is_set_back() {
    let (database, instance) = start_service().await;
    let job = Job::new_as_admin(&instance, "job");
    let future_token = job.acquire_one(exclusive("left")).await + MICROS_PER_DAY;
    job.release_all().await;
    let raise_token = format!(
        "UPDATE holdfast.feature_stripe SET highest_token = {future_token}
         WHERE id = holdfast.get_stripe('left')"
    );
    database.execute(&raise_token).await;

    let locks = job.acquire(&["left", "right"].map(exclusive)).await.expect_data();
    let pair_token = as_array(&locks).last().unwrap()["fencingToken"].as_i64().unwrap();
    job.release_all().await;
    let right_token = job.acquire_one(exclusive("right")).await;
    assert!(
        future_token < pair_token && pair_token < right_token,
        "fencing tokens must increase, got {future_token}, {pair_token}, {right_token}"
    );
}
