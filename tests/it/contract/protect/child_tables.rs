//! `parent_id_column`: a table whose feature id is in the table that its foreign key refers to.

use serde_json::json;

use super::*;

fn build_tables(foreign_key_options: &str) -> String {
    format!(
        "CREATE TABLE readings (id integer PRIMARY KEY, well integer);
         CREATE TABLE comments (reading integer REFERENCES readings {foreign_key_options}, body text);
         INSERT INTO readings VALUES (1, 7), (2, 8), (3, 7); INSERT INTO comments VALUES (1, ''), (2, '');
         SELECT holdfast.protect('readings', 'well', on_insert => 'createObservation', id_prefix => 'well/');
         SELECT holdfast.protect('comments', 'reading', parent_id_column => 'well',
             on_insert => 'commentFeature', on_update => 'modifyObservation', on_delete => 'deleteObservation')"
    )
}

#[tokio::test]
async fn child_rows_are_guarded_by_their_parents_feature() {
    let mut fixture = ProtectFixture::start(&build_tables("ON DELETE CASCADE")).await;
    let deletion: &[&str] = &[MODIFICATION, DELETION];
    let writes: &[(&str, &[&str])] = &[
        ("INSERT INTO comments VALUES (1)", &[FEATURE_DATA]),
        ("INSERT INTO comments VALUES (2), (NULL), (3)", &[FEATURE_DATA]),
        ("INSERT INTO comments VALUES (2), (NULL)", &[]),
        ("INSERT INTO readings VALUES (4, 7)", &[CREATION]),
        ("UPDATE comments SET body = 'edited'", &[MODIFICATION]),
        ("UPDATE comments SET reading = 3 WHERE reading = 1", &[MODIFICATION]),
        ("UPDATE comments SET reading = 1 WHERE reading = 2", &[FEATURE_DATA]),
        ("DELETE FROM comments", deletion),
        ("DELETE FROM readings WHERE id = 1", deletion),
        ("DELETE FROM readings WHERE id = 2", &[]),
        ("WITH gone AS (DELETE FROM comments) DELETE FROM readings", deletion),
        ("UPDATE readings SET well = 9 WHERE id = 1", deletion),
        ("UPDATE readings SET well = 7 WHERE id = 2", &[FEATURE_DATA, CREATION]),
        ("TRUNCATE readings CASCADE", deletion),
    ];
    fixture.assert_blocked_by("well/7", writes).await;

    fixture
        .execute("ALTER TABLE readings RENAME well TO site; ALTER TABLE readings RENAME TO samples")
        .await;
    fixture.assert_blocked_by("well/7", &writes[..3]).await;
    let expected = json!({
        "table_name": "comments", "id_column": "reading", "parent_table": "samples",
        "parent_id_column": "site", "id_prefix": "well/", "on_insert": "commentFeature",
        "on_update": "modifyObservation", "on_delete": "deleteObservation",
    });
    assert_eq!(fixture.list_protected_tables().await[0], expected);
    fixture.execute("DELETE FROM samples").await;
    assert_eq!(fixture.database.query_i64("SELECT count(*) FROM comments").await, 0);
    fixture.execute("SELECT holdfast.unprotect('comments'), holdfast.unprotect('samples')").await;
    assert_eq!(fixture.count_created_objects().await, 0);
}

#[tokio::test]
async fn deferred_foreign_key_is_guarded_in_either_write_order() {
    let mut fixture = ProtectFixture::start(&build_tables("INITIALLY DEFERRED")).await;
    let writes: &[(&str, &[&str])] = &[
        (
            "INSERT INTO comments VALUES (4); INSERT INTO readings VALUES (4, 7); SET CONSTRAINTS ALL IMMEDIATE",
            &[FEATURE_DATA, CREATION],
        ),
        ("DELETE FROM readings; DELETE FROM comments", &[MODIFICATION, DELETION]),
        (
            "DELETE FROM readings WHERE id = 2; INSERT INTO readings VALUES (2, 7)",
            &[FEATURE_DATA, CREATION],
        ),
        // The new parent on the locked feature has no children.
        (
            "INSERT INTO comments VALUES (4); INSERT INTO readings VALUES (4, 8), (5, 7); SET CONSTRAINTS ALL IMMEDIATE",
            &[CREATION],
        ),
        (
            "DELETE FROM readings WHERE id = 2; INSERT INTO readings VALUES (2, 8), (5, 7)",
            &[CREATION],
        ),
    ];
    fixture.assert_blocked_by("well/7", writes).await;

    // Another transaction inserts the parent.
    let mut writer = open_transaction(&fixture.database, "INSERT INTO comments VALUES (4)").await;
    fixture.execute("INSERT INTO readings VALUES (4, 7)").await;
    fixture.job.acquire_one(shared("well/7")).await;
    assert_eq!(try_sql(&mut writer, "COMMIT").await, sql_error("HF001"));
}

#[tokio::test]
async fn child_of_a_partitioned_parent_uses_the_whole_foreign_key() {
    let tables = "CREATE TABLE readings (id integer, year integer, well text, PRIMARY KEY (id, year))
            PARTITION BY LIST (year);
        CREATE TABLE early PARTITION OF readings FOR VALUES IN (1);
        CREATE TABLE comments (reading integer, year integer,
            FOREIGN KEY (reading, year) REFERENCES readings ON DELETE SET NULL);
        SELECT holdfast.protect('comments', 'reading', parent_id_column => 'well', on_update => 'commentFeature');
        CREATE TABLE later PARTITION OF readings FOR VALUES IN (2);
        INSERT INTO readings VALUES (1, 1, 'spring'), (1, 2, 'well');
        INSERT INTO comments VALUES (1, 1), (1, 2)";
    let mut fixture = ProtectFixture::start(tables).await;
    let writes: &[(&str, &[&str])] = &[
        ("UPDATE comments SET year = year WHERE year = 1", &[]),
        ("UPDATE comments SET year = year WHERE year = 2", &[FEATURE_DATA]),
        ("DELETE FROM early", &[]),
        ("DELETE FROM later", &[FEATURE_DATA]),
    ];
    fixture.assert_blocked_by("well", writes).await;
}

#[tokio::test]
async fn dropped_child_leaves_its_parent_writable_and_can_be_created_again() {
    let mut fixture = ProtectFixture::start(&build_tables("")).await;
    let drop_key =
        "ALTER TABLE comments DROP CONSTRAINT comments_reading_fkey; DELETE FROM comments";
    assert_eq!(fixture.try_and_roll_back(drop_key).await, sql_error("55000"));
    let unprotect_after_drop = "ALTER TABLE comments DROP CONSTRAINT comments_reading_fkey;
        SELECT holdfast.unprotect('comments'); DELETE FROM comments; DELETE FROM readings";
    fixture.assert_blocked_by("well/7", &[(unprotect_after_drop, &[])]).await;

    let drop_column = "ALTER TABLE comments DROP reading CASCADE; DELETE FROM comments";
    assert_eq!(fixture.try_and_roll_back(drop_column).await, sql_error("55000"));
    let swap_tables = "ALTER TABLE comments RENAME TO old_comments;
        CREATE TABLE comments (reading integer REFERENCES readings);
        SELECT holdfast.protect('comments', 'reading', parent_id_column => 'well', OPERATIONS)";
    assert_eq!(fixture.try_and_roll_back(swap_tables).await, Ok(()));

    fixture.execute("DROP TABLE comments").await;
    fixture.assert_blocked_by("well/7", &[("DELETE FROM readings", &[])]).await;
    let create_again = "CREATE TABLE comments (reading integer REFERENCES readings);
        SELECT holdfast.protect('comments', 'reading', parent_id_column => 'well', OPERATIONS)";
    fixture.execute(create_again).await;
    fixture.assert_blocked_by("well/7", &[("INSERT INTO comments VALUES (1)", &[CREATION])]).await;
}

#[tokio::test]
async fn parent_cannot_change_feature_under_an_open_write_of_its_child() {
    for foreign_key_options in ["", "INITIALLY DEFERRED"] {
        let mut fixture = ProtectFixture::start(&build_tables(foreign_key_options)).await;
        let insert = "INSERT INTO comments VALUES (2)";
        let mut writer = open_transaction(&fixture.database, insert).await;
        // An update that keeps the feature does not wait.
        fixture.execute("UPDATE readings SET well = well").await;
        let take_snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1";
        let mut stale_writer = open_transaction(&fixture.database, take_snapshot).await;
        tokio::join!(fixture.execute("UPDATE readings SET well = 7 WHERE id = 2"), async {
            wait_until_blocking(&mut writer).await;
            execute_sql(&mut writer, "COMMIT").await;
        });
        assert_eq!(try_sql(&mut stale_writer, insert).await, sql_error("40001"));
    }
}

#[tokio::test]
async fn cascading_key_change_is_an_update_whatever_the_collations() {
    let tables = r#"CREATE TABLE readings (id text COLLATE "C" PRIMARY KEY, well text);
        CREATE TABLE comments (reading text COLLATE "POSIX" REFERENCES readings ON UPDATE CASCADE);
        SELECT holdfast.protect('comments', 'reading', parent_id_column => 'well', OPERATIONS);
        INSERT INTO readings VALUES ('a', 'well'); INSERT INTO comments VALUES ('a')"#;
    let mut fixture = ProtectFixture::start(tables).await;
    fixture.assert_blocked_by("well", &[("UPDATE readings SET id = 'b'", &[MODIFICATION])]).await;
}

#[tokio::test]
async fn child_follows_a_new_prefix_of_its_parent() {
    let mut fixture = ProtectFixture::start(&build_tables("")).await;
    fixture
        .execute("SELECT holdfast.protect('readings', 'well', OPERATIONS, id_prefix => 'site/')")
        .await;
    fixture
        .assert_blocked_by("site/7", &[("INSERT INTO comments VALUES (1)", &[FEATURE_DATA])])
        .await;
}
