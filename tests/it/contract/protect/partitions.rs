//! Partitioned tables, with partitions that were added before and after `protect`.

use super::*;

const ROOT: &str = r#""Odd; 100% name""#;

/// `leaf` existed when the table was protected. `attached` was added later with rows and another column
/// order, and has no statement triggers. `later` was added later too, and has had an insert since.
async fn start_partitioned() -> ProtectFixture {
    let tables = format!(
        r#"CREATE TABLE {ROOT} (year integer, "Feature Id" varchar(9), value integer) PARTITION BY LIST (year);
        CREATE TABLE middle PARTITION OF {ROOT} FOR VALUES IN (1) PARTITION BY LIST (year);
        CREATE TABLE leaf PARTITION OF middle DEFAULT;
        SELECT holdfast.protect('{ROOT}', 'Feature Id', OPERATIONS) FROM generate_series(1, 2);
        CREATE TABLE later PARTITION OF {ROOT} FOR VALUES IN (2);
        CREATE TABLE attached (value integer, "Feature Id" varchar(9), year integer);
        INSERT INTO attached VALUES (0, 'spring', 3), (0, 'well', 3);
        ALTER TABLE {ROOT} ATTACH PARTITION attached FOR VALUES IN (3)"#
    );
    let mut fixture = ProtectFixture::start(&tables).await;
    let rows = "(1, 'spring'), (1, 'well'), (2, 'spring'), (2, 'well')";
    fixture.execute(&format!("INSERT INTO {ROOT} VALUES {rows}")).await;
    fixture
}

async fn assert_partitions_are_guarded(fixture: &mut ProtectFixture) {
    let deletion: &[&str] = &[MODIFICATION, DELETION];
    for (table, year) in
        [(ROOT, 1), (ROOT, 2), (ROOT, 3), ("middle", 1), ("leaf", 1), ("later", 2), ("attached", 3)]
    {
        let insert = format!(r#"INSERT INTO {table} (year, "Feature Id") VALUES ({year}, "#);
        let writes: [(String, &[&str]); _] = [
            (format!("{insert} 'spring')"), &[]),
            (format!("{insert} 'spring'), ({year}, 'well')"), &[CREATION]),
            (format!("UPDATE {table} SET value = 1 WHERE year = {year}"), &[MODIFICATION]),
            (format!(r#"UPDATE {table} SET "Feature Id" = 'lake' WHERE year = {year}"#), deletion),
            (format!("DELETE FROM {table} WHERE year = {year}"), deletion),
        ];
        let writes = Vec::from_iter(writes.iter().map(|(sql, types)| (sql.as_str(), *types)));
        fixture.assert_blocked_by("well", &writes).await;
    }
}

#[tokio::test]
async fn writes_are_guarded_through_every_name() {
    let mut fixture = start_partitioned().await;
    assert_partitions_are_guarded(&mut fixture).await;
    // As `pg_restore --disable-triggers` does.
    for action in ["DISABLE", "ENABLE"] {
        fixture.database.execute(&format!("ALTER TABLE leaf {action} TRIGGER ALL")).await;
        let problem = fixture.list_protected_tables().await[0]["problem"].take();
        assert_eq!(problem == "a trigger is disabled", action == "DISABLE");
    }
    let new_parent = format!(
        "CREATE TABLE top (LIKE {ROOT}) PARTITION BY LIST (year); ALTER TABLE top ATTACH PARTITION {ROOT} DEFAULT"
    );
    fixture.execute(&new_parent).await;
    let writes: &[(&str, &[&str])] = &[
        ("INSERT INTO top VALUES (1, 'well')", &[CREATION]),
        ("UPDATE top SET year = 2 WHERE year = 1", &[MODIFICATION]),
        ("TRUNCATE top", &[MODIFICATION, DELETION]),
    ];
    fixture.assert_blocked_by("well", writes).await;
    fixture.execute(&format!("SELECT holdfast.unprotect('{ROOT}')")).await;
    assert_eq!(fixture.count_created_objects().await, 0);
}

#[tokio::test]
async fn row_that_changes_partition_is_an_update() {
    let mut fixture = start_partitioned().await;
    let has_merge = fixture.get_major_version().await >= 15;
    for (from, to) in [(1, 2), (2, 1), (1, 3), (3, 2)] {
        let update = format!("UPDATE {ROOT} SET year = {to} WHERE year = {from}");
        let merge = format!(
            "MERGE INTO {ROOT} USING (VALUES ({from})) source (old_year) ON year = old_year
             WHEN MATCHED THEN UPDATE SET year = {to}"
        );
        let upsert = format!("{merge} WHEN NOT MATCHED THEN INSERT VALUES (1, 'lake')");
        let new_feature = format!(r#"{merge}, "Feature Id" = 'lake'"#);
        let writes: [(&str, &[&str]); _] = [
            (&update, &[MODIFICATION]),
            (&merge, &[MODIFICATION]),
            (&new_feature, &[MODIFICATION, DELETION]),
            // PostgreSQL also lists the moved row among the rows that this MERGE inserted.
            (&upsert, &[MODIFICATION, CREATION]),
        ];
        fixture.assert_blocked_by("well", &writes[..if has_merge { 4 } else { 1 }]).await;
    }
}

#[tokio::test]
async fn bulk_write_to_a_new_partition_is_guarded_in_every_chunk() {
    let fixture = start_partitioned().await;
    let insert =
        r#"INSERT INTO attached (year, "Feature Id") SELECT 3, n FROM generate_series(1, 20000) n"#;
    for feature in ["1", "9999", "20000"] {
        let mut writer = open_transaction(&fixture.database, insert).await;
        fixture.job.acquire_one(typed_lock(feature, CREATION, "shared")).await;
        assert_eq!(try_sql(&mut writer, "COMMIT").await, sql_error("HF001"), "{feature}");
        fixture.job.release_all().await;
    }
    // An update's two row versions must stay paired when the buffer is flushed.
    let mut writer = open_transaction(&fixture.database, insert).await;
    let entries = build_numbered_entries("", 10_000, |id| typed_lock(id, CREATION, "shared"));
    fixture.job.acquire(&entries).await.expect_ok();
    assert_eq!(try_sql(&mut writer, "UPDATE attached SET value = 1").await, Ok(()));
}

#[tokio::test]
async fn truncate_is_guarded_for_a_writer_with_rights_on_the_root_only() {
    let mut fixture = start_partitioned().await;
    let writer_name = format!("{}_writer", fixture.database.name);
    fixture.database.execute(&format!("CREATE ROLE {writer_name} LOGIN")).await;
    let grants = format!(
        "GRANT USAGE ON SCHEMA holdfast TO {writer_name};
         GRANT SELECT, INSERT, TRUNCATE ON {ROOT} TO {writer_name}"
    );
    fixture.execute(&grants).await;
    let problem = fixture.list_protected_tables().await[0]["problem"].take();
    assert_eq!(problem, "TRUNCATE is not guarded yet on attached");

    let mut writer = fixture.database.connect_as(&writer_name).await;
    let truncate_root = format!("TRUNCATE {ROOT}");
    fixture
        .execute(&format!(r#"DELETE FROM {ROOT} WHERE year < 3 AND "Feature Id" = 'well'"#))
        .await;
    fixture.job.acquire_one(shared("well")).await;
    assert_eq!(try_sql(&mut writer, &truncate_root).await, sql_error("HF001"));
    // An open transaction of the first writer locks nobody out, and its commit adds the trigger.
    let insert = format!("INSERT INTO {ROOT} VALUES (3, 'spring')");
    execute_sql(&mut writer, &format!("BEGIN; {insert}")).await;
    fixture.execute(&insert).await;
    execute_sql(&mut writer, "COMMIT").await;
    assert_eq!(fixture.try_and_roll_back("TRUNCATE attached").await, sql_error("HF001"));
    assert_eq!(fixture.list_protected_tables().await[0].get("problem"), None);
    fixture.job.release_all().await;
    execute_sql(&mut writer, &truncate_root).await;
}

#[tokio::test]
async fn truncate_of_a_later_partition_is_guarded() {
    let mut fixture = start_partitioned().await;
    let migration = format!(
        "CREATE TABLE newest PARTITION OF {ROOT} FOR VALUES IN (4) PARTITION BY LIST (year);
         CREATE TABLE newest_leaf PARTITION OF newest DEFAULT;
         INSERT INTO {ROOT} VALUES (4, 'well'); CREATE INDEX ON newest_leaf (value)"
    );
    fixture.execute(&migration).await;
    let truncates =
        ["leaf", "later", "newest", "newest_leaf"].map(|table| format!("TRUNCATE {table}"));
    let writes = truncates.each_ref().map(|sql| (sql.as_str(), &[MODIFICATION, DELETION][..]));
    fixture.assert_blocked_by("well", &writes).await;
}

#[tokio::test]
async fn detached_partition_is_no_longer_guarded() {
    let mut fixture = start_partitioned().await;
    fixture.execute(&format!("ALTER TABLE {ROOT} DETACH PARTITION later")).await;
    let writes = "INSERT INTO later VALUES (2, 'well'); UPDATE later SET value = 1;
                  DELETE FROM later WHERE value = 1; INSERT INTO later VALUES (2, 'well'); TRUNCATE later";
    fixture.assert_blocked_by("well", &[(writes, &[])]).await;
    fixture.execute(&format!("ALTER TABLE {ROOT} ATTACH PARTITION later FOR VALUES IN (2)")).await;
    assert_partitions_are_guarded(&mut fixture).await;

    // Triggers that are left from other settings do not count as covering a partition.
    let narrow_then_widen = format!(
        "SELECT holdfast.protect('{ROOT}', 'Feature Id', on_update => 'modifyObservation');
         ALTER TABLE {ROOT} DETACH PARTITION later;
         SELECT holdfast.protect('{ROOT}', 'Feature Id', OPERATIONS);
         ALTER TABLE {ROOT} ATTACH PARTITION later FOR VALUES IN (2)"
    );
    fixture.execute(&narrow_then_widen).await;
    assert_partitions_are_guarded(&mut fixture).await;
}

#[tokio::test]
async fn move_is_an_update_when_application_triggers_write_other_rows() {
    let table = r#"CREATE TABLE t (year integer, old text, total integer) PARTITION BY LIST (year);
        CREATE TABLE first PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE second PARTITION OF t FOR VALUES IN (2);
        INSERT INTO t VALUES (1, 'well', 0), (1, 'totals', 0);
        SELECT holdfast.protect('t', 'old', OPERATIONS, columns => '{"total": null}');
        CREATE FUNCTION update_total() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN UPDATE t SET total = total + 1 WHERE t.old = 'totals'; RETURN NEW; END $$;
        CREATE TRIGGER update_total BEFORE INSERT OR UPDATE ON t
            FOR EACH ROW WHEN (NEW.old = 'well') EXECUTE FUNCTION update_total()"#;
    let mut fixture = ProtectFixture::start(table).await;
    let merge = "MERGE INTO t USING (SELECT) source ON t.old = 'well' WHEN MATCHED THEN UPDATE SET year = 2";
    let moves: [(&str, &[&str]); _] =
        [("UPDATE t SET year = 2 WHERE t.old = 'well'", &[MODIFICATION]), (merge, &[MODIFICATION])];
    let move_count = if fixture.get_major_version().await >= 15 { 2 } else { 1 };
    fixture.assert_blocked_by("well", &moves[..move_count]).await;
}

#[tokio::test]
async fn first_writer_of_a_partition_locks_nobody_out_in_immediate_mode() {
    let mut fixture = start_partitioned().await;
    let insert = format!("INSERT INTO {ROOT} VALUES (3, 'spring')");
    let begin = format!("{insert}; SET CONSTRAINTS ALL IMMEDIATE");
    let _first_writer = open_transaction(&fixture.database, &begin).await;
    let insert_without_waiting = format!("SET LOCAL lock_timeout = 1000; {insert}");
    assert_eq!(fixture.try_and_roll_back(&insert_without_waiting).await, Ok(()));
}

#[tokio::test]
async fn snapshot_from_before_protect_cannot_write() {
    let table =
        "CREATE TABLE t (id text) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF t DEFAULT";
    let mut fixture = ProtectFixture::start(table).await;
    for write in
        ["INSERT INTO leaf VALUES ('a')", "INSERT INTO t VALUES ('a'), ('b')", "TRUNCATE leaf"]
    {
        let take_snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1";
        let mut writer = open_transaction(&fixture.database, take_snapshot).await;
        fixture.execute("SELECT holdfast.protect('t', 'id', OPERATIONS)").await;
        assert_eq!(try_sql(&mut writer, write).await, sql_error("40001"), "{write}");
        drop(writer);
        fixture.execute("SELECT holdfast.unprotect('t')").await;
    }
}
