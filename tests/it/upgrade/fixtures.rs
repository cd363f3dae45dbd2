//! Databases as earlier releases left them. Each has a table `observations` whose writes are
//! guarded, and an exclusive lock on the feature `well-7`.

use std::collections::HashSet;

use sqlx::PgConnection;

use crate::support::*;

/// Creates a database of release 0.1.0 (commit 242cad3). Also returns a connection of the
/// application's role, which owns `observations` and its hand-written trigger.
pub async fn create_format_1_database() -> (TestDatabase, PgConnection) {
    let database = TestDatabase::new().await;
    let (mut owner, application) = (database.connect().await, format!("{}_app", database.name));
    let create_role =
        format!("CREATE ROLE {application} LOGIN; GRANT CREATE ON SCHEMA public TO {application}");
    database.execute(&create_role).await;

    execute_sql(&mut owner, "CREATE SCHEMA holdfast").await;
    let mut migrator = sqlx::migrate!();
    migrator.dangerous_set_table_name("holdfast.migration");
    migrator.run_to(13, &mut owner).await.unwrap();
    execute_sql(&mut owner, include_str!("format-1.sql")).await;
    let grants = format!(
        "GRANT USAGE ON SCHEMA holdfast TO {application};
         GRANT EXECUTE ON FUNCTION holdfast.guard TO {application}"
    );
    execute_sql(&mut owner, &grants).await;
    let mut application = database.connect_as(&application).await;
    execute_sql(&mut application, include_str!("format-1-application.sql")).await;
    (database, application)
}

/// Creates a database of release 0.2.0 (commit 9d306bf). The database's owner also owns the
/// protected tables: `observations`, and the partitioned `measurements`. The partition
/// `measurements_high`, for values from 100, was added after `protect`.
pub async fn create_format_2_database() -> TestDatabase {
    let database = TestDatabase::new().await;
    execute_sql(&mut database.connect().await, include_str!("format-2.sql")).await;
    database
}

pub fn build_insert_sql(table: &str, feature: &str) -> String {
    let value = if table == "measurements_high" { 100 } else { 1 };
    format!("INSERT INTO {table} (feature_id, value) VALUES ('{feature}', {value})")
}

/// Waits until an upgrade has installed its gate, and has listed the transactions to wait for.
pub async fn wait_until_upgrade_waits(database: &TestDatabase) {
    let select_poll_time = "SELECT query_start::text FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
          AND query ~ 'DISTINCT virtualtransaction'";
    let (mut connection, mut poll_times) = (database.connect().await, HashSet::<String>::new());
    wait_until("the upgrade polls the open transactions", async || {
        let poll_time = sqlx::query_scalar(select_poll_time).fetch_optional(&mut connection).await;
        poll_times.extend(poll_time.unwrap());
        // The first two times may be those of preparing the query, and of its first execution.
        poll_times.len() >= 3
    })
    .await;
}
