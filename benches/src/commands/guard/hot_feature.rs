//! Many writers commit to one feature, while one job repeatedly locks that feature and another
//! locks unrelated features.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::{time::sleep, try_join};
use tokio_postgres::{Client, Statement};

use super::tables::{
    PLAIN_TABLE, PROTECTED_TABLE, check_committed, prepare_row_insert, verify_and_truncate,
};
use crate::load::Latencies;
use crate::report::{self, format_count, format_millis, format_number, format_optional, print_row};
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::job::{AcquireOptions, LockEntry, expect_granted};
use crate::{ids, load};

const LOCK_WAIT_SECONDS: u32 = 10;
/// A job sleeps for a random time in this range before each acquire.
const ACQUIRE_INTERVAL_MILLIS: Range<u64> = 50..150;
/// How long the job watches for commits while it holds the hot feature.
const HOLD_TIME: Duration = Duration::from_millis(5);
/// A writer sleeps this long after a blocked write.
const RETRY_DELAY: Duration = Duration::from_millis(2);
/// The check for commits under the lock counts only this many of the newest row ids, so that its
/// cost does not grow with the table.
const CHECKED_ID_RANGE: i64 = 5000;

struct WriteCounts {
    commits_per_second: f64,
    blocked_count: usize,
}

#[derive(Default)]
struct LockLatencies {
    /// Includes the acquires that were not granted.
    acquire: Latencies,
    release: Latencies,
}

pub async fn measure_hot_feature(
    service: &Holdfast,
    writer_count: u32,
    duration: Duration,
) -> Result<()> {
    let feature_id = ids::allocate_id();
    let measure_writers = |table| run_writers(service, table, feature_id, writer_count, duration);
    let plain = measure_writers(PLAIN_TABLE).await?;
    let protected = measure_writers(PROTECTED_TABLE).await?;
    let database = service.connect_database().await?;
    let jobs = async {
        try_join!(
            lock_repeatedly(
                service,
                duration,
                || feature_id,
                async || { expect_no_commits(&database).await }
            ),
            lock_repeatedly(service, duration, ids::allocate_id, async || Ok(())),
        )
    };
    let mut writers = Writers::connect(service, PROTECTED_TABLE, feature_id, writer_count).await?;
    let (contended, (hot, unrelated)) = try_join!(writers.run_writes(duration), jobs)?;
    writers.verify_rows().await?;

    report::print_table_header(
        &format!("{writer_count} writers of one feature"),
        "Table | Commits per second | Blocked writes",
    );
    for (label, counts) in
        [("plain", plain), ("protected", protected), ("protected, with acquires", contended)]
    {
        print_row!(
            label,
            format_number(counts.commits_per_second),
            format_count(counts.blocked_count)
        );
    }
    report::print_table_header(
        "Exclusive acquires during those writes",
        "Feature | Granted | Acquire p50 | Acquire p95 | Acquire maximum | Release p95",
    );
    for (label, LockLatencies { acquire, release }) in [("written", hot), ("unrelated", unrelated)]
    {
        print_row!(
            label,
            format!("{} of {}", release.count(), acquire.count()),
            [0.5, 0.95, 1.0]
                .map(|quantile| format_millis(acquire.get_quantile(quantile)))
                .join(" | "),
            format_optional(
                (release.count() > 0).then(|| release.get_quantile(0.95)),
                format_millis
            ),
        );
    }
    Ok(())
}

/// Connections that insert rows for one feature, each row in its own transaction.
struct Writers {
    table: &'static str,
    feature_id: String,
    connections: Vec<(Client, Statement)>,
    commit_count: Cell<usize>,
}

impl Writers {
    async fn connect(
        service: &Holdfast,
        table: &'static str,
        feature_id: u64,
        writer_count: u32,
    ) -> Result<Self> {
        let mut connections = Vec::new();
        for _ in 0..writer_count {
            let database = service.connect_database().await?;
            let insert = prepare_row_insert(&database, table).await?;
            connections.push((database, insert));
        }
        Ok(Self {
            table,
            feature_id: feature_id.to_string(),
            connections,
            commit_count: Cell::new(0),
        })
    }

    async fn run_writes(&mut self, duration: Duration) -> Result<WriteCounts> {
        let started_at = Instant::now();
        let insert_row = async |(database, insert): &mut (Client, Statement)| {
            if check_committed(database.execute(&*insert, &[&self.feature_id]).await)? {
                self.commit_count.update(|total| total + 1);
            } else {
                sleep(RETRY_DELAY).await;
            }
            Ok(())
        };
        let attempt_count =
            load::run_closed_loop(&mut self.connections, duration, insert_row).await?.count();
        let commit_count = self.commit_count.get();
        Ok(WriteCounts {
            commits_per_second: commit_count as f64 / started_at.elapsed().as_secs_f64(),
            blocked_count: attempt_count - commit_count,
        })
    }

    /// Checks that the table has one row for each commit, and empties it.
    async fn verify_rows(self) -> Result<()> {
        let (database, _) = &self.connections[0];
        verify_and_truncate(database, self.table, self.commit_count.get()).await
    }
}

/// Measures the writers alone, with no acquires.
async fn run_writers(
    service: &Holdfast,
    table: &'static str,
    feature_id: u64,
    writer_count: u32,
    duration: Duration,
) -> Result<WriteCounts> {
    let mut writers = Writers::connect(service, table, feature_id, writer_count).await?;
    let counts = writers.run_writes(duration).await?;
    writers.verify_rows().await.map(|()| counts)
}

/// Acquires and releases exclusive locks for `duration`, and calls `while_locked` in between. An
/// acquire that times out (409) or is shed (503) counts as not granted.
async fn lock_repeatedly(
    service: &Holdfast,
    duration: Duration,
    choose_feature: impl Fn() -> u64,
    while_locked: impl AsyncFn() -> Result<()>,
) -> Result<LockLatencies> {
    let (mut job, mut latencies) = (service.create_job(), LockLatencies::default());
    let options = AcquireOptions { wait_seconds: Some(LOCK_WAIT_SECONDS), ttl_seconds: None };
    let deadline = Instant::now() + duration;
    loop {
        sleep(Duration::from_millis(fastrand::u64(ACQUIRE_INTERVAL_MILLIS))).await;
        let entries = [LockEntry::exclusive_all_types(choose_feature())];
        let started_at = Instant::now();
        if started_at >= deadline {
            return Ok(latencies);
        }
        let response = load::run_with_timeout(job.send_acquire(&entries, options)).await?;
        latencies.acquire.record_latency(started_at.elapsed());
        if !matches!(response.status(), 409 | 503) {
            expect_granted(&response, &entries)?;
            while_locked().await?;
            let started_at = Instant::now();
            load::run_with_timeout(job.release_locks(&entries)).await?;
            latencies.release.record_latency(started_at.elapsed());
        }
    }
}

/// Fails if a row is committed to the protected table during the next `HOLD_TIME`.
async fn expect_no_commits(database: &Client) -> Result<()> {
    let query = format!(
        "SELECT start_id, (SELECT count(*) FROM {PROTECTED_TABLE} WHERE id > start_id)
         FROM (SELECT coalesce($1, max(id) - {CHECKED_ID_RANGE}, 0) AS start_id
               FROM {PROTECTED_TABLE}) AS checked_range"
    );
    let before = database.query_one(&query, &[&None::<i64>]).await?;
    sleep(HOLD_TIME).await;
    let after = database.query_one(&query, &[&before.try_get::<_, i64>(0)?]).await?;
    let commit_count = after.try_get::<_, i64>(1)? - before.try_get::<_, i64>(1)?;
    ensure!(commit_count == 0, "{commit_count} writes committed under an exclusive lock");
    Ok(())
}
