//! Schedules a watcher's resync: the repeated scan of its datasets that finds changes without a hint.
//!
//! The scans are paced so that all of an instance's watchers together use a small, fixed share of the
//! database's time, whatever the size of the table.

use std::time::{Duration, Instant};

use crate::{domain::DatasetId, metrics::METRICS};

const DELAY_PER_DATASET: Duration = Duration::from_micros(40);
/// A smaller page is followed by the same delay as one of this size.
const MIN_DATASETS_PER_PAGE: u32 = 1000;
/// A table scan may skip any number of expired rows, so its delay is also a multiple of its duration.
const SCAN_DELAY_FACTOR: u32 = 30;
/// Watchers wake only on ticks, so the schedule may catch up by one tick.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);

pub(super) struct ResyncSchedule {
    /// The next page starts after this id. `None` starts a new pass.
    pub cursor: Option<DatasetId>,
    next_page_at: Instant,
    /// How many times the scan must reach the end before the delays apply again.
    urgent_pass_count: u8,
}

impl ResyncSchedule {
    pub fn new() -> Self {
        let next_page_at = Instant::now() + compute_delay(0, Duration::ZERO);
        Self { cursor: None, next_page_at, urgent_pass_count: 0 }
    }

    /// Scans every dataset without delays, because hints were lost. A pass that is in progress does
    /// not count, since the lost hints may concern datasets before `cursor`.
    pub fn request_urgent_pass(&mut self) {
        self.urgent_pass_count = 1 + u8::from(self.cursor.is_some());
    }

    pub fn is_due(&self) -> bool {
        self.urgent_pass_count > 0 || Instant::now() >= self.next_page_at
    }

    /// Records that a page has been read, and schedules the next.
    pub fn record_page(
        &mut self,
        next_cursor: Option<DatasetId>,
        dataset_count: usize,
        scan_duration: Duration,
    ) {
        let now = Instant::now();
        self.next_page_at = self.next_page_at.clamp(now - MAX_CATCH_UP, now)
            + compute_delay(dataset_count, scan_duration);
        self.urgent_pass_count =
            self.urgent_pass_count.saturating_sub(next_cursor.is_none().into());
        self.cursor = next_cursor;
    }
}

fn compute_delay(dataset_count: usize, scan_duration: Duration) -> Duration {
    let size_delay = DELAY_PER_DATASET * MIN_DATASETS_PER_PAGE.max(dataset_count as u32);
    size_delay.max(scan_duration * SCAN_DELAY_FACTOR) * METRICS.watchers.get() as u32
}
