//! docs/schema.sql shows the schema that the migrations and `sql/` produce.

use crate::support::*;

#[tokio::test]
async fn schema_file_matches_a_new_database() {
    let (database, _service) = start_service().await;
    let describe_schema = sqlx::query_scalar(include_str!("describe-schema.sql"));
    let actual: String = describe_schema.fetch_one(&mut database.connect().await).await.unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/schema.sql");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &actual).unwrap();
    }
    assert!(
        actual == std::fs::read_to_string(path).unwrap(),
        "docs/schema.sql is out of date; run UPDATE_SCHEMA=1 cargo test schema_file"
    );
}
