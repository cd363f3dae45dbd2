//! `holdfast migrate`, on an external PostgreSQL and on the local one.

use std::path::Path;

use futures_util::future::join_all;
use holdfast::embedded::DataDir;
use sqlx::{Connection, PgConnection};
use tokio::process::Command;

use super::{
    local::{
        build_admin_client, build_serve_command, read_postgres_pid, stop_service_and_postgres,
    },
    run_expecting_failure, run_expecting_success,
};
use crate::support::*;

const FIRST_RELEASE_SCHEMA_VERSION: i64 = 13;
const SUCCESS_OUTPUT: &str = "the holdfast schema is up to date\n";

fn build_external_command(database_url: &str) -> Command {
    let mut command = build_holdfast_command();
    command.arg("migrate").env("DATABASE_URL", database_url);
    command
}

fn build_local_command(data_dir: &Path) -> Command {
    let mut command = build_holdfast_command();
    command.args(["migrate", "--data-dir"]).arg(data_dir);
    command
}

async fn run_concurrently(build_command: impl Fn() -> Command) {
    let runs = (0..4).map(async |_| run_expecting_success(&mut build_command()).await);
    assert_eq!(await_with_timeout(join_all(runs)).await, [SUCCESS_OUTPUT; 4]);
}

#[tokio::test]
async fn concurrent_migrations_install_a_usable_schema_and_create_no_token() {
    let database = TestDatabase::new().await;
    run_concurrently(|| build_external_command(&database.url())).await;

    assert_eq!(database.query_i64("SELECT count(*) FROM holdfast.token").await, 0);
    database
        .execute(
            "CREATE TABLE well (id text PRIMARY KEY);
             SELECT holdfast.protect('well', 'id', on_update => 'approveFeature')",
        )
        .await;
}

#[tokio::test]
async fn migrate_upgrades_an_older_schema() {
    let database = TestDatabase::new().await;
    let mut owner = database.connect().await;
    sqlx::raw_sql("CREATE SCHEMA holdfast").execute(&mut owner).await.unwrap();
    let mut migrator = sqlx::migrate!();
    migrator.dangerous_set_table_name("holdfast.migration");
    migrator.run_to(FIRST_RELEASE_SCHEMA_VERSION, &mut owner).await.unwrap();
    let version_sql = "SELECT max(version) FROM holdfast.migration";

    run_expecting_success(&mut build_external_command(&database.url())).await;
    assert!(database.query_i64(version_sql).await > FIRST_RELEASE_SCHEMA_VERSION);
}

#[tokio::test]
async fn migrate_fails_on_a_newer_schema() {
    let database = TestDatabase::new().await;
    run_expecting_success(&mut build_external_command(&database.url())).await;
    database
        .execute(
            "UPDATE holdfast.migration SET version = version + 1
             WHERE version = (SELECT max(version) FROM holdfast.migration)",
        )
        .await;

    let stderr = run_expecting_failure(&mut build_external_command(&database.url())).await;
    assert!(stderr.contains("run the newer release"), "{stderr}");
}

#[tokio::test]
async fn migrate_fails_on_a_read_only_database_and_on_a_standby() {
    let database = TestDatabase::new().await;
    let name = &database.name;
    database.execute(&format!("ALTER ROLE {name} SET default_transaction_read_only = on")).await;
    let standby = Cluster::create();
    std::fs::write(standby.data_directory().join("standby.signal"), "").unwrap();
    standby.start("-c fsync=off");

    for url in [database.url(), standby.url("postgres", "postgres")] {
        let stderr = run_expecting_failure(&mut build_external_command(&url)).await;
        assert!(stderr.contains("cannot migrate a standby or read-only database"), "{stderr}");
    }
}

#[tokio::test]
async fn concurrent_local_migrations_succeed_and_stop_postgres() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    run_concurrently(|| build_local_command(data_dir)).await;

    assert!(data_dir.join("postgres/PG_VERSION").exists());
    assert!(!data_dir.join("admin-token").exists());
    wait_until("PostgreSQL has stopped", async || read_postgres_pid(data_dir).is_none()).await;
}

#[tokio::test]
async fn migrate_only_checks_the_schema_of_a_running_local_service() {
    let temp_dir = create_shared_temp_dir();
    let data_dir = temp_dir.path();
    let service = Instance::spawn(&mut build_serve_command(data_dir)).await;
    assert_eq!(run_expecting_success(&mut build_local_command(data_dir)).await, SUCCESS_OUTPUT);
    build_admin_client(&service, data_dir).post_empty(&build_lock_path(1)).await.expect_ok();

    let options = DataDir::locate(Some(data_dir)).unwrap().read_connect_options().unwrap();
    let mut connection = PgConnection::connect_with(&options).await.unwrap();
    let lower_versions = sqlx::raw_sql("UPDATE holdfast.migration SET version = -version");
    lower_versions.execute(&mut connection).await.unwrap();
    let stderr = run_expecting_failure(&mut build_local_command(data_dir)).await;
    assert!(stderr.contains("stop it first: schema version mismatch"), "{stderr}");
    stop_service_and_postgres(service, data_dir).await;
}
