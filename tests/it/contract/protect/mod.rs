//! `holdfast.protect`: every way to write to a protected table, and the schemas that it supports.

mod child_tables;
mod columns;
mod manual;
mod partitions;
mod refusals;
mod writes;

use sqlx::PgConnection;

use crate::support::*;

const OPERATIONS: &str = "on_insert => 'createObservation', on_update => 'modifyObservation',
                          on_delete => 'deleteObservation'";

// The lock types, named after what they block.
const FEATURE_DATA: &str = LOCK_TYPES[0];
const MODIFICATION: &str = LOCK_TYPES[1];
const DELETION: &str = LOCK_TYPES[2];
const CREATION: &str = LOCK_TYPES[3];

/// A service, and a connection of the ordinary role that owns the application's tables.
struct ProtectFixture {
    database: TestDatabase,
    owner: PgConnection,
    job: Job,
    _service: Instance,
}

impl ProtectFixture {
    /// In `schema_sql`, `OPERATIONS` stands for the three operations on observations.
    async fn start(schema_sql: &str) -> Self {
        let (database, service) = start_service().await;
        let (owner, job) = (database.connect().await, Job::new_as_admin(&service, "job"));
        let mut fixture = Self { database, owner, job, _service: service };
        fixture.execute(schema_sql).await;
        fixture
    }

    async fn execute(&mut self, sql: &str) {
        execute_sql(&mut self.owner, &sql.replace("OPERATIONS", OPERATIONS)).await;
    }

    /// Runs `sql` in a transaction, and rolls it back.
    async fn try_and_roll_back(&mut self, sql: &str) -> SqlOutcome {
        let sql = format!("BEGIN; {}", sql.replace("OPERATIONS", OPERATIONS));
        let outcome = try_sql(&mut self.owner, &sql).await;
        execute_sql(&mut self.owner, "ROLLBACK").await;
        outcome
    }

    /// Checks that each write is refused under exactly the listed types of lock on `feature`.
    async fn assert_blocked_by(&mut self, feature: &str, writes: &[(&str, &[&str])]) {
        for lock_type in LOCK_TYPES {
            self.job.acquire_one(typed_lock(feature, lock_type, "shared")).await;
            for (write, blocking_types) in writes {
                let is_blocked = blocking_types.contains(&lock_type);
                let expected = if is_blocked { sql_error("HF001") } else { Ok(()) };
                assert_eq!(
                    self.try_and_roll_back(write).await,
                    expected,
                    "{write} under {lock_type}"
                );
            }
            self.job.release_all().await;
        }
    }

    async fn get_major_version(&self) -> i64 {
        self.database
            .query_i64("SELECT current_setting('server_version_num')::bigint / 10000")
            .await
    }

    /// The rows of `holdfast.protected_tables`, by name, without their null columns.
    async fn list_protected_tables(&mut self) -> serde_json::Value {
        let sql = "SELECT coalesce(json_strip_nulls(json_agg(listed ORDER BY table_name::text)), '[]')::text
                   FROM holdfast.protected_tables listed";
        let json: String = sqlx::query_scalar(sql).fetch_one(&mut self.owner).await.unwrap();
        serde_json::from_str(&json).unwrap()
    }

    /// Counts the triggers and functions that `protect` has created outside holdfast's schema.
    async fn count_created_objects(&self) -> i64 {
        let sql = "SELECT (SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'holdfast%')
                        + (SELECT count(*) FROM pg_proc WHERE proname LIKE 'holdfast%')";
        self.database.query_i64(sql).await
    }
}
