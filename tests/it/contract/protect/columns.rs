//! `columns`: an update's operation depends on the columns that it changes.

use serde_json::json;

use super::*;

#[tokio::test]
async fn changed_columns_choose_the_operation() {
    for partitioning in
        ["", "PARTITION BY LIST (year); CREATE TABLE early PARTITION OF t FOR VALUES IN (1)"]
    {
        let table = format!(
            r#"CREATE TABLE t (id text, year integer, geom json, last_seen integer, value numeric,
                               age integer GENERATED ALWAYS AS (100 - last_seen) STORED) {partitioning};
            SELECT holdfast.protect('t', 'id', on_update => 'modifyObservation',
                columns => '{{"geom": "modifySpatialData", "last_seen": null, "year": null}}');
            INSERT INTO t VALUES ('well', 1, '[1]', 0, 1.0), ('spring', 1, '[1]', 0, 1.0);
            ALTER TABLE t ADD note text; ALTER TABLE t RENAME geom TO shape"#
        );
        let mut fixture = ProtectFixture::start(&table).await;
        if !partitioning.is_empty() {
            fixture.execute("CREATE TABLE later PARTITION OF t FOR VALUES IN (2)").await;
        }
        let writes: &[(&str, &[&str])] = &[
            ("UPDATE t SET last_seen = 1", &[]),
            // An ORM writes every column.
            (
                "UPDATE t SET id = id, shape = shape, value = value, last_seen = 1 WHERE id = 'well'",
                &[],
            ),
            ("UPDATE t SET shape = '[2]'", &[FEATURE_DATA]),
            ("UPDATE t SET shape = NULL WHERE id = 'well'", &[FEATURE_DATA]),
            ("UPDATE t SET shape = CASE id WHEN 'well' THEN shape ELSE '[2]' END", &[]),
            ("UPDATE t SET value = 1.00", &[MODIFICATION]),
            ("UPDATE t SET note = 'added after protect'", &[MODIFICATION]),
            ("UPDATE t SET shape = '[2]', value = 2", &[FEATURE_DATA, MODIFICATION]),
            ("UPDATE t SET id = 'lake' WHERE id = 'well'", &[MODIFICATION]),
            ("UPDATE t SET year = 2", &[]),
            ("UPDATE t SET year = 2, shape = '[2]'", &[FEATURE_DATA]),
        ];
        fixture.assert_blocked_by("well", writes).await;

        let sql = "SELECT columns::text FROM holdfast.protected_tables";
        let columns: String = sqlx::query_scalar(sql).fetch_one(&mut fixture.owner).await.unwrap();
        let expected = json!({"shape": "modifySpatialData", "last_seen": null, "year": null});
        assert_eq!(serde_json::from_str::<serde_json::Value>(&columns).unwrap(), expected);
    }
}
