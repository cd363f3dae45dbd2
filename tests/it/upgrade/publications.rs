//! Installing and upgrading in a database that publishes all of its tables for logical replication.

use super::fixtures::{build_insert_sql, create_format_2_database};
use crate::{process::run_expecting_failure, support::*};

const PUBLISH_ALL_TABLES: &str = "CREATE PUBLICATION everything FOR ALL TABLES";

#[tokio::test]
async fn first_install_is_refused_until_the_steps_in_the_error_are_taken() {
    let database = TestDatabase::new().await;
    database.execute(&format!("CREATE TABLE wells (id integer); {PUBLISH_ALL_TABLES}")).await;
    let stderr = run_expecting_failure(&mut Instance::build_command(&database.url())).await;
    assert!(stderr.contains("the publication everything is FOR ALL TABLES"), "{stderr}");
    let count_schemas = "SELECT count(*) FROM pg_namespace WHERE nspname = 'holdfast'";
    assert_eq!(database.query_i64(count_schemas).await, 0);

    let steps = &stderr[stderr.find("BEGIN;").unwrap()..stderr.find(" then run").unwrap()];
    database.execute(&steps.replace("<your tables>", "wells")).await;
    let _service = Instance::start(&database.url()).await;
    assert_eq!(database.query_i64("SELECT count(*) FROM pg_publication_tables").await, 1);
}

/// A subscriber needs every published column, and a published table needs a replica identity.
#[tokio::test]
async fn upgrade_from_format_2_publishes_only_the_documented_new_columns_and_guarded_writes_commit()
{
    let database = create_format_2_database().await;
    database.execute(PUBLISH_ALL_TABLES).await;
    let select_columns = "SELECT tablename::text, attname::text FROM pg_publication_tables
        JOIN pg_class ON relname = tablename JOIN pg_attribute ON attrelid = pg_class.oid
        WHERE NOT attisdropped";
    let mut owner = database.connect().await;
    let old_columns: Vec<(String, String)> =
        sqlx::query_as(select_columns).fetch_all(&mut owner).await.unwrap();

    let service = Instance::start(&database.url()).await;
    let has_warning = async || service.read_log().contains("everything is FOR ALL TABLES");
    wait_until("the warning is logged", has_warning).await;
    let columns: Vec<(String, String)> =
        sqlx::query_as(select_columns).fetch_all(&mut owner).await.unwrap();
    let new_columns = columns.iter().filter(|column| !old_columns.contains(column));
    let mut new_names =
        Vec::from_iter(new_columns.map(|(table, column)| format!("{table}.{column}")));
    new_names.sort();
    // CHANGELOG.md tells users to add exactly these columns on their subscribers.
    let expected = ["person", "run"].map(|hold| {
        ["expires_at", "last_active_at", "locked_at"]
            .map(|time| format!("curation_lock.{hold}_{time}"))
    });
    assert_eq!(new_names, expected.concat());
    execute_sql(&mut owner, &build_insert_sql("observations", "well-9")).await;
}
