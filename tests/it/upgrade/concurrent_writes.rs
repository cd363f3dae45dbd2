//! Guarded writes during an upgrade wait, succeed and stay protected.

use std::{cell::Cell, time::Duration};

use futures_util::future::join_all;

use super::fixtures::*;
use crate::support::*;

const SELECT_VERSION: &str = "SELECT max(version) FROM holdfast.migration";
const WRITER_COUNT: u32 = 6;

/// Returns a database of this release whose routines the next start replaces, as the next release
/// will. It has the same tables and lock as format 2.
async fn create_database_with_edited_routines() -> TestDatabase {
    let database = create_format_2_database().await;
    drop(Instance::start(&database.url()).await);
    // The installed guard calls a routine that the upgrade removes.
    let rename_routine = "
        ALTER FUNCTION holdfast.require_allowed RENAME TO require_allowed_before_upgrade;
        DO $$ DECLARE definition text; BEGIN
            FOR definition IN
                SELECT replace(pg_get_functiondef(oid), '.require_allowed(', '.require_allowed_before_upgrade(')
                FROM pg_proc WHERE strpos(prosrc, 'holdfast.require_allowed(') > 0
            LOOP EXECUTE definition; END LOOP;
        END $$";
    execute_sql(&mut database.connect().await, rename_routine).await;
    database
}

/// Upgrades `database` while the transactions of `role` overlap without a gap. Each guards twice,
/// with `pause` in between, and every second one also tries to write to the locked feature.
async fn upgrade_under_writers(
    database: &TestDatabase,
    role: &str,
    tables: &[&str],
    pause: Duration,
) {
    let (is_upgraded, commit_count) = (Cell::new(false), Cell::new(0));
    let writers = join_all((0..WRITER_COUNT).map(async |writer| {
        let mut connection = database.connect_as(role).await;
        tokio::time::sleep(pause * writer / WRITER_COUNT).await;
        let mut tables = tables.iter().cycle().skip(writer as usize);
        let mut is_last_round = false;
        while !is_last_round {
            is_last_round = is_upgraded.get();
            let (table, feature) = (tables.next().unwrap(), format!("free-{writer}"));
            let insert = build_insert_sql(table, &feature);
            execute_sql(&mut connection, &format!("BEGIN; {insert}")).await;
            tokio::time::sleep(pause).await;
            let guard = format!("SELECT holdfast.guard('{feature}', 'modifyBaseData'); COMMIT");
            execute_sql(&mut connection, &guard).await;
            commit_count.set(commit_count.get() + 1);
            if writer % 2 == 0 {
                let outcome = try_sql(&mut connection, &build_insert_sql(table, "well-7")).await;
                assert_eq!(outcome, sql_error("HF001"), "{table}");
            }
        }
    }));
    let upgrade = async {
        wait_until("the writers are running", async || commit_count.get() >= WRITER_COUNT).await;
        let _service = Instance::start(&database.url()).await;
        is_upgraded.set(true);
    };
    tokio::join!(writers, upgrade);
}

const TABLES: &[&str] = &["observations", "measurements", "measurements_high"];
const SHORT_PAUSE: Duration = Duration::from_millis(10);

#[tokio::test]
async fn writers_see_no_error_during_upgrade_from_format_1() {
    let (database, _) = create_format_1_database().await;
    let role = format!("{}_app", database.name);
    upgrade_under_writers(&database, &role, &["observations"], SHORT_PAUSE).await;
}

#[tokio::test]
async fn writers_see_no_error_during_upgrade_from_format_2() {
    let database = create_format_2_database().await;
    upgrade_under_writers(&database, &database.name, TABLES, SHORT_PAUSE).await;
}

#[tokio::test]
async fn writers_see_no_error_during_upgrade_from_this_release() {
    let database = create_database_with_edited_routines().await;
    upgrade_under_writers(&database, &database.name, TABLES, SHORT_PAUSE).await;
}

#[tokio::test]
async fn upgrade_completes_although_transactions_outlast_its_first_timeout() {
    let database = create_format_2_database().await;
    upgrade_under_writers(&database, &database.name, TABLES, Duration::from_millis(1200)).await;
}

/// Under REPEATABLE READ, the call resumes with a snapshot that is older than the upgrade.
#[tokio::test]
async fn guard_calls_that_wait_for_the_upgrade_are_checked_at_commit() {
    for isolation in ["READ COMMITTED", "REPEATABLE READ"] {
        let database = create_format_2_database().await;
        let guard = "SELECT holdfast.guard('late', 'createObservation')";
        let mut earlier = open_transaction(&database, "SELECT").await;
        let guard_during_upgrade = async {
            wait_until_upgrade_waits(&database).await;
            let mut writer = database.connect().await;
            let mut blocker = open_transaction(&database, guard).await;
            execute_sql(&mut earlier, "COMMIT").await;
            wait_until_blocking(&mut blocker).await;
            let commit_blocker = async {
                let count_waiting = "SELECT count(*) FROM pg_stat_activity
                                     WHERE datname = current_database() AND wait_event = 'advisory'";
                let is_queued = async || database.query_i64(count_waiting).await == 2;
                wait_until("the writer is queued behind the upgrade", is_queued).await;
                execute_sql(&mut blocker, "COMMIT").await;
            };
            let begin_and_guard = format!("BEGIN ISOLATION LEVEL {isolation}; {guard}");
            tokio::join!(execute_sql(&mut writer, &begin_and_guard), commit_blocker);
            writer
        };
        let url = database.url();
        let (service, mut writer) = tokio::join!(Instance::start(&url), guard_during_upgrade);
        Job::new_as_admin(&service, "job").acquire_one(shared("late")).await;
        let expected = if isolation == "READ COMMITTED" { "HF001" } else { "40001" };
        assert_eq!(try_sql(&mut writer, "COMMIT").await, sql_error(expected));
    }
}

/// The old guard's advisory lock protects the transaction only for as long as the old release grants
/// the locks.
#[tokio::test]
async fn open_guarded_transaction_delays_the_upgrade_and_old_routines_work_meanwhile() {
    let database = create_format_2_database().await;
    let mut import = open_transaction(&database, &build_insert_sql("observations", "open")).await;
    let finish_import = async {
        wait_until_upgrade_waits(&database).await;
        let mut writer = database.connect().await;
        execute_sql(&mut writer, &build_insert_sql("observations", "other")).await;
        let blocked_insert = build_insert_sql("observations", "well-7");
        assert_eq!(try_sql(&mut writer, &blocked_insert).await, sql_error("HF001"));
        let count_guards = "SELECT count(*) FROM holdfast.open_guards('{open}')";
        assert_eq!(database.query_i64(count_guards).await, 1);

        execute_sql(&mut import, &build_insert_sql("measurements", "second")).await;
        assert_eq!(database.query_i64(SELECT_VERSION).await, 18);
        execute_sql(&mut import, "COMMIT").await;
    };
    let url = database.url();
    let (_service, ()) = tokio::join!(Instance::start(&url), finish_import);
    assert_eq!(database.query_i64("SELECT count(*) FROM observations").await, 2);
}
