//! Installs the files in `sql/`: every routine, and the types, view and trigger that belong to them.

use anyhow::Context;
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use crate::db::shared_constants;

/// In dependency order: PostgreSQL checks the body of a `LANGUAGE sql` function when it is created.
const FILES: &[&str] = &[
    include_str!("../../../sql/common/table_comments.sql"),
    include_str!("../../../sql/common/leases.sql"),
    include_str!("../../../sql/common/transactions.sql"),
    include_str!("../../../sql/common/readiness.sql"),
    include_str!("../../../sql/common/read_consistency.sql"),
    include_str!("../../../sql/common/garbage_collection.sql"),
    include_str!("../../../sql/common/statistics.sql"),
    include_str!("../../../sql/common/notifications.sql"),
    include_str!("../../../sql/access/tokens.sql"),
    include_str!("../../../sql/access/scoped_tokens.sql"),
    include_str!("../../../sql/access/read_rights.sql"),
    include_str!("../../../sql/curation/holds.sql"),
    include_str!("../../../sql/curation/requests.sql"),
    include_str!("../../../sql/curation/acquires.sql"),
    include_str!("../../../sql/curation/reads.sql"),
    include_str!("../../../sql/curation/writes.sql"),
    include_str!("../../../sql/feature/blocking_rules.sql"),
    include_str!("../../../sql/feature/entries.sql"),
    include_str!("../../../sql/feature/stripes.sql"),
    include_str!("../../../sql/feature/reads.sql"),
    include_str!("../../../sql/feature/admin.sql"),
    include_str!("../../../sql/feature/conflicts.sql"),
    include_str!("../../../sql/feature/waiting.sql"),
    include_str!("../../../sql/feature/acquires.sql"),
    include_str!("../../../sql/feature/writes.sql"),
    include_str!("../../../sql/guard/remembered_tokens.sql"),
    include_str!("../../../sql/guard/checks.sql"),
    include_str!("../../../sql/guard/commit.sql"),
    include_str!("../../../sql/guard/constraint_mode.sql"),
    include_str!("../../../sql/guard/api.sql"),
    include_str!("../../../sql/protect/settings.sql"),
    include_str!("../../../sql/protect/queries.sql"),
    include_str!("../../../sql/protect/statement_triggers.sql"),
    include_str!("../../../sql/protect/new_partitions.sql"),
    include_str!("../../../sql/protect/row_triggers.sql"),
    include_str!("../../../sql/protect/validation.sql"),
    include_str!("../../../sql/protect/child_tables.sql"),
    include_str!("../../../sql/protect/api.sql"),
    include_str!("../../../sql/common/privileges.sql"),
];

/// A hash of the routines' definitions. `install` stores it as the comment of `holdfast.migration`.
const SELECT_FINGERPRINT: &str = "SELECT sum(hashtextextended(pg_get_functiondef(oid), 0))::text
    FROM pg_proc WHERE pronamespace = 'holdfast'::regnamespace";

fn build_script() -> String {
    shared_constants::build_function_definitions() + &FILES.concat()
}

/// Whether no routine has been edited, added or dropped since `install`.
pub(super) async fn is_intact(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = format!(
        "SELECT (obj_description('holdfast.migration'::regclass, 'pg_class') = ({SELECT_FINGERPRINT})) IS TRUE"
    );
    sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(connection).await
}

/// Replaces the installed routines with those of this release.
pub(super) async fn install(connection: &mut PgConnection) -> anyhow::Result<()> {
    let uninstall = connection.execute(include_str!("../../../sql/uninstall.sql"));
    uninstall.await.context("cannot drop the installed routines")?;
    let store_fingerprint = format!(
        "DO $$ BEGIN
             EXECUTE format('COMMENT ON TABLE holdfast.migration IS %L', ({SELECT_FINGERPRINT}));
         END $$"
    );
    let script = connection.execute(AssertSqlSafe(build_script() + &store_fingerprint));
    script.await.map(drop).context("cannot install the routines")
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    /// A released migration is never edited, so a change in `sql/` forces a new schema version.
    #[test]
    fn newest_migration_ends_with_the_digest_of_the_routines() {
        let digest = Sha256::digest(super::build_script());
        let expected_line =
            format!("-- routines: {:016x}\n", u64::from_be_bytes(*digest.first_chunk().unwrap()));
        let newest = super::super::build_migrator().iter().last().unwrap().sql.clone();
        assert!(
            newest.as_str().ends_with(&expected_line),
            "end the newest, unreleased migration with {expected_line}"
        );
    }
}
