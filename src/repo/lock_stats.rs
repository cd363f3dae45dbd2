//! Counts the live locks for the metrics.
//!
//! No index contains `expires_at`, so counting scans the tables. A scan therefore runs only when the
//! metrics are scraped, in chunks, and for at most 1% of one connection's time.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    db::{Database, Priority, Result, build_call, decode_column},
    metrics::METRICS,
    task,
};

/// The number of table pages that one statement scans.
const PAGES_PER_CHUNK: i32 = 1000;
/// The interval between two scans, as a multiple of the first one's duration.
const SCAN_INTERVAL_FACTOR: u32 = 100;
/// Keeps one slow scan, as during an outage, from delaying the next one for long.
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long a scrape waits for a scan, before it reports the previous values.
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct LockStatsCollector {
    database: Database,
    /// The earliest time for the next scan. It is locked during a scan.
    next_scan_at: Arc<Mutex<Instant>>,
}

impl LockStatsCollector {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), next_scan_at: Arc::new(Mutex::new(Instant::now())) }
    }

    /// Starts a scan if one is due, and waits up to `SCRAPE_TIMEOUT` for the running scan.
    pub async fn update_gauges(&self) {
        let (database, started_at) = (self.database.clone(), Instant::now());
        if let Ok(mut next_scan_at) = self.next_scan_at.clone().try_lock_owned()
            && *next_scan_at <= started_at
        {
            task::spawn(async move {
                let interval = match scan_lock_tables(&database).await {
                    Ok(()) => MAX_SCAN_INTERVAL.min(started_at.elapsed() * SCAN_INTERVAL_FACTOR),
                    Err(_) => RETRY_INTERVAL,
                };
                *next_scan_at = Instant::now() + interval;
            });
        }
        let _ = timeout(SCRAPE_TIMEOUT, self.next_scan_at.lock()).await;
    }
}

/// Sets the gauges. A failure removes them, so that stale values are never reported.
async fn scan_lock_tables(database: &Database) -> Result<()> {
    for family in ["curation", "feature"] {
        let (live_count, max_age) = count_live_locks(database, family).await.inspect_err(|_| {
            METRICS.live_locks.clear();
            METRICS.oldest_hold.clear();
        })?;
        METRICS.live_locks.get_or_create(&[("family", family)]).set(live_count);
        METRICS.oldest_hold.get_or_create(&[("family", family)]).set(max_age);
    }
    Ok(())
}

/// Returns the number of live locks, and the age of the oldest in seconds.
async fn count_live_locks(database: &Database, family: &'static str) -> Result<(i64, f64)> {
    let (mut live_count, mut max_age, mut next_page) = (0, 0.0, Some(0_i64));
    while let Some(first_page) = next_page {
        let query = build_call("SELECT * FROM holdfast.count_live_locks($1, $2, $3, $4)");
        let query = query.bind(family).bind(first_page).bind(PAGES_PER_CHUNK);
        let rows = database.read(query, PAGES_PER_CHUNK as usize, Priority::Low).await?;
        live_count += decode_column::<i64>(&rows, "live")?;
        max_age = decode_column::<f64>(&rows, "oldest_seconds")?.max(max_age);
        next_page = decode_column(&rows, "next_page")?;
    }
    Ok((live_count, max_age))
}
