//! Background locks: locks that belong to no measured client and only fill the tables. They are
//! inserted directly into the database of a running service.

use anyhow::Result;
use clap::Args;

use crate::ids::{ID_LIMIT, SCATTER_MULTIPLIER};
use crate::systems::holdfast::Holdfast;

#[derive(Args, Clone, Copy)]
pub struct BackgroundOptions {
    /// The number of live background locks in each lock table
    #[arg(long = "locks", default_value = "1000000",
          value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROW_COUNT / 2)))]
    live_count: u32,
}

impl BackgroundOptions {
    pub fn live_count(self) -> usize {
        self.live_count as usize
    }
}

/// The limit on live and expired rows together, because only the odd ids are background ids.
pub const MAX_ROW_COUNT: u32 = (ID_LIMIT / 2) as u32;

pub struct BackgroundRows {
    pub live_count: usize,
    pub expired_count: usize,
}

impl BackgroundRows {
    /// Inserts curation locks, of which a tenth belong to runs.
    pub async fn load_datasets(&self, service: &Holdfast) -> Result<()> {
        const IS_RUN: &str = "serial % 20 < 2";
        let build_hold_values = |condition: &str| {
            ["expires_at", "now() - interval '2 days'", "now() - interval '2 days'"]
                .map(|time| format!("CASE WHEN {condition} THEN {time} END"))
                .join(", ")
        };
        self.insert_rows(
            service,
            "curation_lock",
            "dataset_id, locked_by, run_id, person_expires_at, person_locked_at, person_last_active_at,
             run_expires_at, run_locked_at, run_last_active_at",
            &format!(
                "id, 'curator-' || serial / 2 % 1000,
                 CASE WHEN {IS_RUN} THEN 'run-' || serial / 10000 END, {}, {}",
                build_hold_values(&format!("NOT {IS_RUN}")),
                build_hold_values(IS_RUN),
            ),
        )
        .await
    }

    /// Inserts exclusive feature locks, 200 for each process.
    pub async fn load_features(&self, service: &Holdfast) -> Result<()> {
        self.insert_rows(
            service,
            "feature_lock",
            "feature_id, expires_at, fencing_token, exclusive, type, token_name, process, holder",
            "id::text, expires_at, 1, true, 'featureData', 'background', 'job-' || serial / 200,
             uuid_send(md5('job-' || serial / 200)::uuid)",
        )
        .await
    }

    /// Uses the ids of `ids::list_background_ids`, and spreads the expired rows evenly among the
    /// live ones. The SQL expressions in `values` may refer to `serial`, `id` and `expires_at`.
    async fn insert_rows(
        &self,
        service: &Holdfast,
        table: &str,
        columns: &str,
        values: &str,
    ) -> Result<()> {
        let (expired_count, row_count) = (self.expired_count, self.live_count + self.expired_count);
        eprintln!("loading {row_count} rows into {table}");
        service
            .run_sql(&format!(
                "INSERT INTO holdfast.{table} ({columns}) SELECT {values}
             FROM generate_series(0::bigint, {row_count} - 1) AS serial, LATERAL (
                 SELECT serial * 2 * {SCATTER_MULTIPLIER} % {ID_LIMIT} + 1 AS id,
                        now() + CASE WHEN serial * {expired_count} % {row_count} < {expired_count}
                                     THEN interval '-1 day' ELSE interval '1 day' END AS expires_at
             ) AS background_lock"
            ))
            .await?;
        // Otherwise PostgreSQL would vacuum and checkpoint the new rows during a measurement.
        service.run_sql(&format!("VACUUM ANALYZE holdfast.{table}")).await?;
        service.run_sql("CHECKPOINT").await
    }
}
