//! Each kind of write to a table without partitions.

use super::*;

const TABLE: &str = "CREATE TABLE t (id integer PRIMARY KEY, feature bigint, value integer);
    INSERT INTO t VALUES (1, 7, 0), (2, 8, 0), (3, NULL, 0);
    SELECT holdfast.protect('t', 'feature', OPERATIONS)";

#[tokio::test]
async fn each_write_is_blocked_by_the_types_that_block_its_operation() {
    let mut fixture = ProtectFixture::start(TABLE).await;
    // COPY FROM PROGRAM needs a superuser.
    fixture.owner = fixture.database.connect_as("postgres").await;
    let mut writes: Vec<(&str, &[&str])> = vec![
        ("INSERT INTO t VALUES (4, 7)", &[CREATION]),
        ("INSERT INTO t VALUES (4, NULL)", &[]),
        ("INSERT INTO t VALUES (4, 8), (5, 7)", &[CREATION]),
        ("COPY t (id, feature) FROM PROGRAM 'echo 4,7' CSV", &[CREATION]),
        ("UPDATE t SET value = 1", &[MODIFICATION]),
        ("UPDATE t SET value = 1 WHERE id = 1", &[MODIFICATION]),
        ("UPDATE t SET value = 1 WHERE id > 1", &[]),
        ("INSERT INTO t VALUES (1, 7) ON CONFLICT (id) DO UPDATE SET value = 1", &[MODIFICATION]),
        ("INSERT INTO t VALUES (4, 7) ON CONFLICT (id) DO UPDATE SET value = 1", &[CREATION]),
        ("INSERT INTO t VALUES (1, 7) ON CONFLICT DO NOTHING", &[]),
        ("UPDATE t SET feature = 7 WHERE id = 3", &[CREATION]),
        ("UPDATE t SET feature = 9 WHERE id = 1", &[MODIFICATION, DELETION]),
        ("UPDATE t SET feature = 15 - feature", &[MODIFICATION, DELETION, CREATION]),
        ("WITH added AS (INSERT INTO t VALUES (4, 7)) INSERT INTO t VALUES (5, 8)", &[CREATION]),
        ("DELETE FROM t", &[MODIFICATION, DELETION]),
        ("DELETE FROM t WHERE id = 1", &[MODIFICATION, DELETION]),
        ("TRUNCATE t", &[MODIFICATION, DELETION]),
    ];
    if fixture.get_major_version().await >= 15 {
        let merge = "MERGE INTO t USING (VALUES (1), (4)) s (id) ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET value = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 7)";
        writes.push((merge, &[MODIFICATION, CREATION]));
    }
    fixture.assert_blocked_by("7", &writes).await;

    let truncate_on_snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TRUNCATE t";
    assert_eq!(fixture.try_and_roll_back(truncate_on_snapshot).await, sql_error("0A000"));
    fixture.job.acquire_one(shared("7")).await;
    fixture.execute("SELECT holdfast.unprotect('t'); UPDATE t SET value = 1; TRUNCATE t").await;
    assert_eq!(fixture.count_created_objects().await, 0);
}

#[tokio::test]
async fn renamed_id_column_stays_guarded_even_if_another_takes_its_name() {
    let mut fixture = ProtectFixture::start(TABLE).await;
    let swap_names = "ALTER TABLE t RENAME feature TO well; ALTER TABLE t RENAME value TO feature";
    fixture.execute(swap_names).await;
    let writes: &[(&str, &[&str])] = &[
        ("INSERT INTO t (id, well, feature) VALUES (4, 7, 0)", &[CREATION]),
        ("INSERT INTO t (id, well, feature) VALUES (4, 0, 7)", &[]),
        ("UPDATE t SET feature = 1 WHERE id = 1", &[MODIFICATION]),
        ("DELETE FROM t", &[MODIFICATION, DELETION]),
    ];
    fixture.assert_blocked_by("7", writes).await;
    assert_eq!(fixture.list_protected_tables().await[0]["id_column"], "well");

    let change_type = "ALTER TABLE t ALTER well TYPE numeric";
    assert_eq!(fixture.try_and_roll_back(change_type).await, sql_error("0A000"));
    let drop_column = "ALTER TABLE t DROP well CASCADE; INSERT INTO t VALUES (4, 7)";
    assert_eq!(fixture.try_and_roll_back(drop_column).await, sql_error("55000"));
}

#[tokio::test]
async fn id_prefix_separates_tables_with_the_same_keys() {
    let tables = r#"CREATE TABLE tickets (id integer); CREATE TABLE invoices (id integer);
        SELECT holdfast.protect('tickets', 'id', OPERATIONS, id_prefix => 'it''s 100%\/'),
               holdfast.protect('invoices', 'id', OPERATIONS, id_prefix => 'invoice/')"#;
    let mut fixture = ProtectFixture::start(tables).await;
    let writes: &[(&str, &[&str])] = &[
        ("INSERT INTO tickets VALUES (42)", &[CREATION]),
        ("INSERT INTO tickets VALUES (41), (42)", &[CREATION]),
        ("INSERT INTO invoices VALUES (42)", &[]),
    ];
    fixture.assert_blocked_by(r"it's 100%\/42", writes).await;
    fixture.assert_blocked_by("42", &[("INSERT INTO tickets VALUES (42)", &[])]).await;
}
