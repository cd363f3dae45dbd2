//! Runs the SQL examples in docs/protected-tables.md.

use super::*;

fn extract_examples() -> [&'static str; 3] {
    extract_sql_examples(include_str!("../../../../docs/protected-tables.md"))
}

#[tokio::test]
async fn column_and_child_table_examples_guard_what_they_say() {
    let [wells, samples, _] = extract_examples();
    let rows = "INSERT INTO wells VALUES (7); INSERT INTO samples VALUES (1, 7);
                INSERT INTO sample_comments VALUES (1)";
    let mut fixture = ProtectFixture::start(&[wells, samples, rows].concat()).await;
    let writes: &[(&str, &[&str])] = &[
        ("UPDATE wells SET last_seen = now()", &[]),
        ("UPDATE wells SET geom = '1,2'", &[FEATURE_DATA]),
        ("UPDATE sample_comments SET body = ''", &[MODIFICATION]),
        ("DELETE FROM wells", &LOCK_TYPES),
    ];
    fixture.assert_blocked_by("well/7", writes).await;
    fixture.execute("DELETE FROM wells").await;
}

#[tokio::test]
async fn recipe_drops_a_partition_only_if_no_lock_blocks_its_rows() {
    let [.., drop_partition] = extract_examples();
    let table =
        "CREATE TABLE observations (well_id integer, year integer) PARTITION BY LIST (year);
        SELECT holdfast.protect('observations', 'well_id', OPERATIONS, id_prefix => 'well/');
        CREATE TABLE observations_2025 PARTITION OF observations FOR VALUES IN (2025);
        INSERT INTO observations VALUES (7, 2025), (NULL, 2025)";
    let mut fixture = ProtectFixture::start(table).await;
    fixture.job.acquire_one(typed_lock("well/7", DELETION, "shared")).await;
    assert_eq!(fixture.try_and_roll_back(drop_partition).await, sql_error("HF001"));
    fixture.job.release_all().await;
    fixture.execute(drop_partition).await;
    assert_eq!(fixture.database.query_i64("SELECT count(*) FROM observations").await, 0);
}
