//! An application that inserts batches of observations while a pool of workers calculates from
//! them, measured with and without an unrelated import whose transaction stays open.
//!
//! No lock in this workload blocks a batch: the calculations write to other features, and their
//! shared locks on the sources still allow new observations.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use tokio::{time::sleep, try_join};
use tokio_postgres::{Client, GenericClient};

use super::tables::{PROTECTED_TABLE, allocate_text_ids, check_committed, verify_and_truncate};
use crate::report::{self, format_count, format_millis, print_row};
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::job::{AcquireOptions, Job, LockEntry, expect_granted};
use crate::{ids, load};

const SOURCE_FEATURE_COUNT: usize = 2000;
const TARGET_FEATURE_COUNT: usize = 16;
const IMPORT_FEATURE_COUNT: usize = 100;

const BATCH_WRITER_COUNT: usize = 2;
const FEATURES_PER_BATCH: usize = 200;
/// A batch writer sleeps this long after each batch.
const BATCH_INTERVAL: Duration = Duration::from_millis(100);

const WORKER_COUNT: usize = 4;
const SOURCES_PER_CALCULATION: usize = 3;
const SOURCE_LOCK_TYPES: [&str; 2] = ["observationModification", "observationDeletion"];
const LOCK_WAIT_SECONDS: u32 = 2;
/// A worker sleeps this long while it holds its locks, to simulate the calculation.
const CALCULATION_TIME: Duration = Duration::from_millis(20);

#[derive(Default)]
struct AttemptCounts {
    attempted: Cell<usize>,
    succeeded: Cell<usize>,
}

impl AttemptCounts {
    fn record_attempt(&self, is_success: bool) {
        self.attempted.update(|total| total + 1);
        self.succeeded.update(|total| total + usize::from(is_success));
    }
}

impl fmt::Display for AttemptCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} of {}",
            format_count(self.succeeded.get()),
            format_count(self.attempted.get())
        )
    }
}

pub async fn measure_ingest(service: &Holdfast, duration: Duration) -> Result<()> {
    report::print_table_header(
        &format!(
            "{BATCH_WRITER_COUNT} writers of {FEATURES_PER_BATCH}-feature batches and \
             {WORKER_COUNT} calculation workers, for {duration:?}"
        ),
        "Unrelated import | Batches committed | Calculations completed | Calculation p95",
    );
    let mut database = service.connect_database().await?;
    let row_count = measure_workload(service, "none", duration).await?;
    verify_and_truncate(&database, PROTECTED_TABLE, row_count).await?;

    let import = database.transaction().await?;
    insert_rows(&import, &allocate_text_ids(IMPORT_FEATURE_COUNT)).await?;
    let label = format!("open on {IMPORT_FEATURE_COUNT} features");
    let row_count = measure_workload(service, &label, duration).await? + IMPORT_FEATURE_COUNT;
    import.commit().await.context("the unrelated import failed to commit")?;
    verify_and_truncate(&database, PROTECTED_TABLE, row_count).await
}

/// Runs the batch writers and the workers, and prints their table row. Returns the number of rows
/// that they committed.
async fn measure_workload(service: &Holdfast, label: &str, duration: Duration) -> Result<usize> {
    let source_ids = ids::allocate_ids(SOURCE_FEATURE_COUNT);
    let target_ids = ids::allocate_ids(TARGET_FEATURE_COUNT);
    let choose_sources = |count| fastrand::choose_multiple(source_ids.iter().copied(), count);
    let (batches, calculations) = (AttemptCounts::default(), AttemptCounts::default());

    let writers = (0..BATCH_WRITER_COUNT).map(|_| service.connect_database());
    let mut writers = try_join_all(writers).await?;
    let write_batch = async |database: &mut Client| {
        let feature_ids = format_ids(&choose_sources(FEATURES_PER_BATCH));
        batches.record_attempt(check_committed(commit_batch(database, &feature_ids).await)?);
        sleep(BATCH_INTERVAL).await;
        Ok(())
    };

    let mut workers = Vec::new();
    for _ in 0..WORKER_COUNT {
        workers.push((service.create_job(), service.connect_database().await?));
    }
    let calculate_target = async |(job, database): &mut (Job, Client)| {
        let target_id = target_ids[fastrand::usize(..target_ids.len())];
        let source_ids = choose_sources(SOURCES_PER_CALCULATION);
        calculations.record_attempt(run_calculation(job, database, target_id, &source_ids).await?);
        Ok(())
    };

    let (_, latencies) = try_join!(
        load::run_closed_loop(&mut writers, duration, write_batch),
        load::run_closed_loop(&mut workers, duration, calculate_target),
    )?;
    print_row!(label, batches, calculations, format_millis(latencies.get_quantile(0.95)));
    Ok(batches.succeeded.get() * FEATURES_PER_BATCH + calculations.succeeded.get())
}

/// Locks the sources and the target, writes one row to the target, and releases the locks. Returns
/// false if the locks were not granted in time, or if the write was blocked.
async fn run_calculation(
    job: &mut Job,
    database: &mut Client,
    target_id: u64,
    source_ids: &[u64],
) -> Result<bool> {
    let mut entries = vec![LockEntry::exclusive_all_types(target_id)];
    for &source_id in source_ids {
        entries.extend(SOURCE_LOCK_TYPES.map(|name| LockEntry::shared(source_id).with_type(name)));
    }
    let options = AcquireOptions { wait_seconds: Some(LOCK_WAIT_SECONDS), ttl_seconds: None };
    let response = job.send_acquire(&entries, options).await?;
    if response.status() == 409 {
        return Ok(false);
    }
    // All the locks that one request grants have the same fencing token.
    let fencing_token = expect_granted(&response, &entries)?[0].fencing_token.cast_signed();
    sleep(CALCULATION_TIME).await;
    let source_ids = format_ids(source_ids);
    let result = commit_result(database, target_id.to_string(), &source_ids, fencing_token).await;
    job.release_locks(&entries).await?;
    check_committed(result)
}

async fn commit_result(
    database: &mut Client,
    target_id: String,
    source_ids: &[String],
    fencing_token: i64,
) -> Result<(), tokio_postgres::Error> {
    let transaction = database.transaction().await?;
    let guard = "SELECT holdfast.guard($1, 'createObservation', $2)";
    transaction.execute(guard, &[&target_id, &fencing_token]).await?;
    insert_rows(&transaction, &[target_id]).await?;
    let require_locks = "SELECT holdfast.require_locks($1, $2)";
    transaction.execute(require_locks, &[&source_ids, &fencing_token]).await?;
    transaction.commit().await
}

async fn commit_batch(
    database: &mut Client,
    feature_ids: &[String],
) -> Result<(), tokio_postgres::Error> {
    let transaction = database.transaction().await?;
    insert_rows(&transaction, feature_ids).await?;
    transaction.commit().await
}

/// Inserts one row for each feature, in one statement.
async fn insert_rows(
    transaction: &impl GenericClient,
    feature_ids: &[String],
) -> Result<(), tokio_postgres::Error> {
    let insert =
        format!("INSERT INTO {PROTECTED_TABLE} (feature_id, value) SELECT unnest($1::text[]), 1");
    transaction.execute(&insert, &[&feature_ids]).await.map(drop)
}

fn format_ids(ids: &[u64]) -> Vec<String> {
    ids.iter().map(u64::to_string).collect()
}
