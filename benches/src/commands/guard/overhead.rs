//! The time that protection adds to writes that no lock blocks.

use std::fmt::Write;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::Client;

use super::tables::{
    PLAIN_TABLE, PROTECTED_TABLE, allocate_text_ids, prepare_row_insert, verify_and_truncate,
};
use crate::load::{Latencies, run_with_timeout, sample_medians};
use crate::report::{self, format_count, format_millis, format_ratio, print_row};
use crate::systems::holdfast::Holdfast;

const IMPORT_ROWS_PER_FEATURE: usize = 25;
const COPY_CHUNK_BYTES: usize = 64 << 10;
/// The number of features that the one-row inserts choose from.
const INSERT_FEATURE_COUNT: usize = 20_000;

pub async fn measure_import(service: &Holdfast, row_count: usize, rounds: u32) -> Result<()> {
    let feature_ids = allocate_text_ids(row_count.div_ceil(IMPORT_ROWS_PER_FEATURE));
    let mut rows = String::new();
    for (value, feature_id) in feature_ids.iter().cycle().take(row_count).enumerate() {
        writeln!(rows, "{feature_id}\t{value}")?;
    }
    let rows = Bytes::from(rows);

    let mut database = service.connect_database().await?;
    let take_sample = async || {
        let mut import_and_verify = async |table| {
            let seconds = time_import(&mut database, table, rows.clone()).await?;
            verify_and_truncate(&database, table, row_count).await.map(|()| seconds)
        };
        let [plain_total, plain_commit] = import_and_verify(PLAIN_TABLE).await?;
        let [protected_total, protected_commit] = import_and_verify(PROTECTED_TABLE).await?;
        Ok([plain_total, plain_commit, protected_total, protected_commit])
    };
    let [plain_total, plain_commit, protected_total, protected_commit] =
        sample_medians(rounds, take_sample).await?;

    report::print_table_header(
        &format!(
            "`COPY` of {} rows over {} features",
            format_count(row_count),
            format_count(feature_ids.len())
        ),
        "Table | `COPY` and `COMMIT` | `COMMIT` alone | Ratio to plain",
    );
    for (table, total, commit) in [
        (PLAIN_TABLE, plain_total, plain_commit),
        (PROTECTED_TABLE, protected_total, protected_commit),
    ] {
        print_row!(
            table,
            format_millis(total),
            format_millis(commit),
            format_ratio(total / plain_total)
        );
    }
    Ok(())
}

/// Copies `rows` into `table`. Returns the seconds of the whole transaction, and of its commit.
async fn time_import(database: &mut Client, table: &str, mut rows: Bytes) -> Result<[f64; 2]> {
    let started_at = Instant::now();
    let transaction = database.transaction().await?;
    let statement = format!("COPY {table} (feature_id, value) FROM STDIN");
    let mut sink = pin!(transaction.copy_in(&statement).await?);
    while !rows.is_empty() {
        sink.send(rows.split_to(rows.len().min(COPY_CHUNK_BYTES))).await?;
    }
    sink.finish().await?;
    let commit_started_at = Instant::now();
    transaction.commit().await?;
    Ok([started_at, commit_started_at].map(|start| start.elapsed().as_secs_f64()))
}

/// Alternates between the tables on one connection, so that both see the same machine load. Each
/// insert is its own transaction.
pub async fn measure_insert(service: &Holdfast, duration: Duration) -> Result<()> {
    let feature_ids = allocate_text_ids(INSERT_FEATURE_COUNT);
    let database = service.connect_database().await?;
    let mut series = Vec::new();
    for table in [PLAIN_TABLE, PROTECTED_TABLE] {
        series.push((table, prepare_row_insert(&database, table).await?, Latencies::default()));
    }
    let deadline = Instant::now() + duration;
    while Instant::now() < deadline {
        for (_, insert, latencies) in &mut series {
            let feature_id = &feature_ids[fastrand::usize(..feature_ids.len())];
            let started_at = Instant::now();
            run_with_timeout(async { Ok(database.execute(&*insert, &[feature_id]).await?) })
                .await?;
            latencies.record_latency(started_at.elapsed());
        }
    }

    report::print_table_header(
        "One-row inserts, each with its commit",
        "Table | Inserts | p50 | p99 | p50 ratio to plain",
    );
    let mut plain_p50 = None;
    for (table, _, latencies) in &series {
        verify_and_truncate(&database, table, latencies.count()).await?;
        let [p50, p99] = [0.5, 0.99].map(|quantile| latencies.get_quantile(quantile));
        let ratio = p50 / *plain_p50.get_or_insert(p50);
        print_row!(
            table,
            format_count(latencies.count()),
            format_millis(p50),
            format_millis(p99),
            format_ratio(ratio)
        );
    }
    Ok(())
}
