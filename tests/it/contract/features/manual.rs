//! Runs the SQL examples in docs/writing-safely.md, as the roles that the page names.

use std::process::Command;

use crate::support::*;

const PAGE: &str = include_str!("../../../../docs/writing-safely.md");
const EXAMPLE_TOKEN: &str = "1798906954968001";

fn extract_examples() -> [&'static str; 8] {
    extract_sql_examples(PAGE)
}

/// A table whose own row trigger calls the guard.
const ROW_TRIGGER: &str = "
    CREATE TABLE by_row (feature_id text);
    CREATE FUNCTION guard_row() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM holdfast.guard(NEW.feature_id, 'createObservation'); RETURN NEW; END $$;
    CREATE TRIGGER guard_row BEFORE INSERT ON by_row FOR EACH ROW EXECUTE FUNCTION guard_row()";

#[tokio::test]
async fn guard_examples_work_for_an_unprivileged_role() {
    let [grant, create_table, holder_write, calculation, skip_locked, ..] = extract_examples();
    let (database, service) = start_service().await;
    database
        .execute("CREATE ROLE survey_app LOGIN; GRANT CREATE ON SCHEMA public TO survey_app")
        .await;
    let (mut owner, mut app) = (database.connect().await, database.connect_as("survey_app").await);

    assert_eq!(call_guard(&mut app, "well-7", "readFeature", None).await, sql_error("42501"));
    execute_sql(&mut owner, grant).await;
    execute_sql(&mut app, create_table).await;
    execute_sql(&mut app, ROW_TRIGGER).await;
    let insert = |id| format!("INSERT INTO observations (feature_id, value) VALUES ('{id}', -1)");
    execute_sql(&mut app, &[insert("well-7"), insert("well-8")].join(";")).await;

    let job = Job::new_as_admin(&service, "job");
    let token = job.acquire_one(exclusive("well-7")).await.to_string();
    let holder_write = &holder_write.replace(EXAMPLE_TOKEN, &token);
    for blocked_write in [
        &insert("well-7"),
        "UPDATE observations SET value = 2",
        "UPDATE observations SET feature_id = 'well-7' WHERE feature_id = 'well-8'",
        "UPDATE observations SET feature_id = 'well-8' WHERE feature_id = 'well-7'",
        "DELETE FROM observations",
        "INSERT INTO by_row VALUES ('well-8'), ('well-8'), ('well-7')",
    ] {
        assert_eq!(try_sql(&mut app, blocked_write).await, sql_error("HF001"), "{blocked_write}");
    }
    execute_sql(&mut app, "UPDATE observations SET value = -2 WHERE feature_id = 'well-8'").await;
    execute_sql(&mut app, skip_locked).await;

    for forbidden in [
        "SELECT FROM holdfast.feature_lock",
        "DELETE FROM holdfast.feature_lock",
        "DELETE FROM holdfast.pending_check",
        "SELECT holdfast.take_pending_checks(NULL, NULL)",
        "SELECT FROM holdfast.list_tokens(0, NULL)",
        "SELECT FROM holdfast.get_feature_status(0, '{well-7}')",
        "SELECT nextval('holdfast.fencing_token')",
        "CALL holdfast.grant_read_rights(0, 'survey_app', NULL)",
    ] {
        assert_eq!(try_sql(&mut app, forbidden).await, sql_error("42501"), "{forbidden}");
    }

    execute_sql(&mut app, holder_write).await;
    job.release_all().await;
    assert_eq!(try_sql(&mut app, holder_write).await, sql_error("HF002"));
    assert_eq!(database.query_i64("SELECT sum(value)::bigint FROM observations").await, -100);

    execute_sql(&mut app, "ROLLBACK").await;
    let entries = [shared("well-3"), shared("well-4"), exclusive("well-7")];
    let token = job.acquire(&entries).await.expect_data()[0]["fencingToken"].to_string();
    let calculation = &calculation.replace(EXAMPLE_TOKEN, &token);
    execute_sql(&mut app, calculation).await;
    job.release(&[shared("well-4")]).await;
    assert_eq!(try_sql(&mut app, calculation).await, sql_error("HF002"));
}

#[tokio::test]
#[ignore = "needs sqlite3"]
async fn recipe_for_another_store_rejects_a_paused_writer() {
    let [.., create_tables, raise_mark, write] = extract_examples();
    let (_database, service) = start_service().await;
    let directory = create_shared_temp_dir();
    let run_sqlite = |sql: &str, token: i64| {
        let mut command = Command::new("sqlite3");
        command.arg(directory.path().join("store")).args([
            &format!(".parameter set :token {token}"),
            ".parameter set :feature well",
            ".parameter set :type observationCreation",
            ".parameter set :value 1",
            sql,
        ]);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let try_write = |token| run_sqlite(&format!("{write} SELECT changes()"), token).trim() == "1";
    run_sqlite(create_tables, 0);

    let (importer, calculation) =
        (Job::new_as_admin(&service, "importer"), Job::new_as_admin(&service, "calculation"));
    for entry in [permit("well", "createObservation"), exclusive("well")] {
        let paused_token = importer.with_body_field("ttlSeconds", 1).acquire_one(entry).await;
        assert!(try_write(paused_token));
        let source = typed_lock("well", "observationCreation", "shared");
        run_sqlite(
            raise_mark,
            calculation.with_body_field("waitSeconds", 60).acquire_one(source).await,
        );
        assert!(!try_write(paused_token));
        calculation.release_all().await;
    }
    // Two holders of permits may write in any order.
    let older_token = importer.acquire_one(permit("well", "createObservation")).await;
    let second_importer = Job::new_as_admin(&service, "second importer");
    let newer_token = second_importer.acquire_one(permit("well", "createObservation")).await;
    assert!(try_write(newer_token) && try_write(older_token));
}
