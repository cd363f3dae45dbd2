//! The tables, columns, arguments and DDL that are refused because a write could bypass the guard.

use super::*;

#[tokio::test]
async fn protect_refuses_what_it_cannot_guard() {
    let tables = "CREATE DOMAIN key AS uuid;
        CREATE TABLE t (a key, b numeric(9), c numeric, d timestamptz,
                        g text GENERATED ALWAYS AS (b::text) STORED);
        CREATE VIEW v AS TABLE t;
        CREATE TABLE parent (a text); CREATE TABLE child () INHERITS (parent);
        CREATE TABLE whole (a text) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF whole DEFAULT";
    let mut fixture = ProtectFixture::start(tables).await;
    let mut cases = vec![
        ("'t', 'a', OPERATIONS", Ok(())),
        ("'t', 'b', OPERATIONS", Ok(())),
        ("'t', 'g', OPERATIONS", Ok(())),
        (r#"'t', 'a', columns => '{"b": "approveFeature"}'"#, Ok(())),
        ("'t', 'c', OPERATIONS", sql_error("0A000")),
        ("'t', 'd', OPERATIONS", sql_error("0A000")),
        ("'t', 'missing', OPERATIONS", sql_error("42703")),
        ("'v', 'a', OPERATIONS", sql_error("0A000")),
        ("'parent', 'a', OPERATIONS", sql_error("0A000")),
        ("'child', 'a', OPERATIONS", sql_error("0A000")),
        ("'part', 'a', OPERATIONS", sql_error("42809")),
        ("'t', 'a'", sql_error("22023")),
        ("'t', NULL, OPERATIONS", sql_error("22023")),
        ("'t', 'a', on_insert => 'create'", sql_error("22023")),
        ("'t', 'a', OPERATIONS, columns => '[]'", sql_error("22023")),
        (r#"'t', 'a', columns => '{"b": null}'"#, sql_error("22023")),
        (r#"'t', 'a', columns => '{"b": "approve"}'"#, sql_error("22023")),
        (r#"'t', 'a', columns => '{"missing": "approveFeature"}'"#, sql_error("42703")),
        ("'t', 'a', OPERATIONS, parent_id_column => 'a'", sql_error("0A000")),
    ];
    // Nondeterministic collations exist only in a server that was built with ICU.
    if fixture.try_and_roll_back(r#"SELECT 'a' COLLATE "und-x-icu""#).await.is_ok() {
        let columns = "
            CREATE COLLATION ignore_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
            CREATE DOMAIN code AS text COLLATE ignore_case;
            ALTER TABLE t ADD e text COLLATE ignore_case, ADD f code";
        fixture.execute(columns).await;
        cases.push(("'t', 'e', OPERATIONS", sql_error("0A000")));
        cases.push(("'t', 'f', OPERATIONS", sql_error("0A000")));
    }
    if fixture.get_major_version().await >= 18 {
        fixture.execute("ALTER TABLE t ADD h integer GENERATED ALWAYS AS (b) VIRTUAL").await;
        cases.push(("'t', 'h', OPERATIONS", sql_error("0A000")));
        cases.push((r#"'t', 'a', columns => '{"h": "approveFeature"}'"#, sql_error("0A000")));
    }
    for (arguments, expected) in cases {
        let call = format!("SELECT holdfast.protect({arguments})");
        assert_eq!(fixture.try_and_roll_back(&call).await, expected, "{arguments}");
    }
}

#[tokio::test]
async fn protected_table_cannot_be_put_under_a_new_parent() {
    let tables = "CREATE TABLE t (a text); SELECT holdfast.protect('t', 'a', on_insert => 'createObservation');
        CREATE TABLE whole (a text) PARTITION BY LIST (a); CREATE TABLE parent (a text)";
    let mut fixture = ProtectFixture::start(tables).await;
    let attach = "ALTER TABLE whole ATTACH PARTITION t DEFAULT";
    for ddl in [attach, "ALTER TABLE t INHERIT parent"] {
        assert_eq!(fixture.try_and_roll_back(ddl).await, sql_error("0A000"), "{ddl}");
    }
    let repartition = format!(
        "SELECT holdfast.unprotect('t'); {attach}; SELECT holdfast.protect('whole', 'a', OPERATIONS)"
    );
    fixture.execute(&repartition).await;
    fixture.assert_blocked_by("well", &[("INSERT INTO t VALUES ('well')", &[CREATION])]).await;
}
