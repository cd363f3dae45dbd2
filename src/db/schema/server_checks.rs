//! What holdfast requires of the PostgreSQL server and the database, and what it warns about.

use anyhow::ensure;
use sqlx::PgConnection;

/// Rejects an unsupported server version or encoding, and returns `server_version_num`.
pub(super) async fn require_supported_server(connection: &mut PgConnection) -> anyhow::Result<i32> {
    let (server_version, encoding): (i32, String) = sqlx::query_as(
        "SELECT pg_catalog.current_setting('server_version_num')::integer,
                pg_catalog.current_setting('server_encoding')",
    )
    .fetch_one(connection)
    .await?;
    ensure!(
        server_version >= 140_000,
        "the server is PostgreSQL {}; holdfast needs PostgreSQL 14 or later",
        server_version / 10_000
    );
    ensure!(encoding == "UTF8", "the database's encoding is {encoding}; holdfast needs UTF8");
    Ok(server_version)
}

pub(super) async fn is_read_only(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT pg_catalog.current_setting('transaction_read_only')::boolean";
    sqlx::query_scalar(sql).fetch_one(connection).await
}

/// Whether the server has PostgreSQL bug 19380, which leaves rows out of transition tables.
/// PostgreSQL 14 has no `MERGE`.
fn has_merge_bug(server_version: i32) -> bool {
    matches!(
        (server_version / 10_000, server_version % 10_000),
        (15, ..16) | (16, ..12) | (17, ..8) | (18, ..2)
    )
}

pub(super) fn warn_about_merge_bug(server_version: i32) {
    if has_merge_bug(server_version) {
        tracing::warn!(
            "on PostgreSQL {}.{}, a statement of the form `WITH i AS (INSERT ...) MERGE ...` can \
             bypass the locks of a protected table (PostgreSQL bug 19380); update the server to \
             15.16, 16.12, 17.8, 18.2 or later",
            server_version / 10_000,
            server_version % 10_000
        );
    }
}

/// Returns the name of a publication that includes every table of the database, if there is one.
async fn find_all_tables_publication(
    connection: &mut PgConnection,
) -> sqlx::Result<Option<String>> {
    let sql = "SELECT min(quote_ident(pubname)) FROM pg_publication WHERE puballtables";
    sqlx::query_scalar(sql).fetch_one(connection).await
}

/// A subscriber stops at the first change to a table that it does not have.
pub(super) async fn reject_all_tables_publication(
    connection: &mut PgConnection,
) -> anyhow::Result<()> {
    let Some(name) = find_all_tables_publication(connection).await? else { return Ok(()) };
    anyhow::bail!(
        "the publication {name} is FOR ALL TABLES, so its subscribers would stop replicating when \
         holdfast creates its tables; nothing was installed. Give holdfast a database of its own, \
         or limit the publication to your tables, with its current options: BEGIN; DROP \
         PUBLICATION {name}; CREATE PUBLICATION {name} FOR TABLE <your tables>; COMMIT; then run \
         `holdfast migrate` or `holdfast serve` again"
    )
}

/// For an upgrade. It is not refused, because the subscribers already cope with holdfast's tables.
pub(super) async fn warn_about_all_tables_publication(
    connection: &mut PgConnection,
) -> sqlx::Result<()> {
    if let Some(name) = find_all_tables_publication(connection).await? {
        tracing::warn!(
            "the publication {name} is FOR ALL TABLES, so it includes holdfast's tables; if this \
             upgrade adds a logged table or a column, add it on each subscriber too"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::has_merge_bug;

    #[test]
    fn merge_bug_affects_versions_15_to_18_before_their_fixed_minor_release() {
        for first_fixed in [150_016, 160_012, 170_008, 180_002] {
            assert!(has_merge_bug(first_fixed / 10_000 * 10_000), "{first_fixed}");
            assert!(has_merge_bug(first_fixed - 1), "{first_fixed}");
            assert!(!has_merge_bug(first_fixed), "{first_fixed}");
        }
        assert!(!has_merge_bug(140_000) && !has_merge_bug(190_000));
    }
}
