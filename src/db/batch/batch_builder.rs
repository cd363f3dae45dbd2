//! Selects the queued items that share the next statement.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::BatchItem;

/// A write of this many rows holds its row locks for about 10 ms, which is as long as other statements
/// wait for one.
pub const MAX_BATCH_ROWS: usize = 1000;

pub const BATCH_LIMITS: BatchLimits = BatchLimits {
    max_rows: MAX_BATCH_ROWS,
    // At this size a statement's fixed cost is negligible, and a larger batch only adds latency.
    max_items: 256,
    // A statement's fixed cost exceeds that of this many items, so splitting them would gain nothing.
    min_split_items: 16,
    // The queue's mutex is held during the scan, so a queue full of conflicts must not be read whole.
    max_scanned_rows: 4 * MAX_BATCH_ROWS,
};

pub struct BatchLimits {
    /// The maximum total row count of a batch. A single larger item is sent alone.
    pub max_rows: usize,
    pub max_items: usize,
    /// Up to this many items are never split into two equal batches.
    pub min_split_items: usize,
    /// The total row count after which the search for items without a conflict stops.
    pub max_scanned_rows: usize,
}

impl BatchLimits {
    /// Removes a batch from the front of `queue`, and drops the scanned items that fail `is_pending`.
    /// An item that conflicts with an earlier one stays in the queue, in its original order.
    pub fn build_batch<Item: BatchItem>(
        &self,
        queue: &mut VecDeque<Item>,
        previous_batch_length: usize,
        is_pending: impl Fn(&Item) -> bool,
    ) -> Vec<Item> {
        let (mut batch, mut deferred) = (Vec::new(), Vec::new());
        let (mut batch_rows, mut scanned_rows) = (0, 0);
        let mut scanned_keys = HashSet::default();
        // The previous batch's clients will send again. Two equal groups keep the database and this
        // process busy at the same time, whereas with a large and a small group one of them idles.
        // With 64 clients, this gives 30% more reads per second.
        let max_items = (queue.len() + previous_batch_length)
            .div_ceil(2)
            .clamp(self.min_split_items, self.max_items);
        while let Some(item) = queue.pop_front_if(|item| {
            batch.is_empty()
                || (batch.len() < max_items
                    && batch_rows + item.row_count() <= self.max_rows
                    && scanned_rows < self.max_scanned_rows)
        }) {
            if !is_pending(&item) {
                continue;
            }
            let has_conflict = item.conflict_keys().any(|key| scanned_keys.contains(&key));
            // A deferred item's keys count too, so that later items do not overtake it.
            scanned_keys.extend(item.conflict_keys());
            scanned_rows += item.row_count();
            if has_conflict {
                deferred.push(item);
            } else {
                batch_rows += item.row_count();
                batch.push(item);
            }
        }
        deferred.into_iter().rev().for_each(|item| queue.push_front(item));
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::db::batch::RowHash;

    const LIMITS: BatchLimits =
        BatchLimits { max_rows: 8, max_items: 7, min_split_items: 4, max_scanned_rows: 16 };

    struct TestItem {
        arrival_index: usize,
        /// One letter for each row. Only an uppercase letter is a conflict key.
        rows: String,
    }

    impl BatchItem for TestItem {
        fn row_count(&self) -> usize {
            self.rows.len()
        }

        fn conflict_keys(&self) -> impl Iterator<Item = RowHash> {
            self.rows.chars().filter(|row| row.is_uppercase()).map(RowHash::new)
        }
    }

    /// Each word of `items` is the `rows` of one item.
    fn parse_queue(items: &str) -> VecDeque<TestItem> {
        let words = items.split(' ').enumerate();
        words.map(|(arrival_index, rows)| TestItem { arrival_index, rows: rows.into() }).collect()
    }

    fn build_all_batches(items: &str) -> Vec<Vec<TestItem>> {
        let mut queue = parse_queue(items);
        let mut batches = Vec::new();
        while !queue.is_empty() {
            batches.push(LIMITS.build_batch(&mut queue, 100, |_| true));
        }
        batches
    }

    fn format_batches(items: &str) -> String {
        let format_batch =
            |batch: &Vec<TestItem>| Vec::from_iter(batch.iter().map(|item| &*item.rows)).join(" ");
        Vec::from_iter(build_all_batches(items).iter().map(format_batch)).join(" | ")
    }

    #[test]
    fn batches_exclude_conflicts_and_respect_the_size_limits() {
        assert_eq!(format_batches("a a B"), "a a B");
        assert_eq!(format_batches("A A B A"), "A B | A | A");
        assert_eq!(format_batches("A AB B"), "A | AB | B", "B must not overtake AB");
        assert_eq!(format_batches("a b c d e f g h"), "a b c d e f g | h");
        assert_eq!(format_batches("abcde fgh i"), "abcde fgh | i");
        assert_eq!(
            format_batches("abcdefghijk z"),
            "abcdefghijk | z",
            "a large item is sent alone"
        );
    }

    #[test]
    fn an_item_beyond_the_scan_limit_stays_queued() {
        let build_items = |conflict_count| "A ".repeat(conflict_count) + "B";
        assert_eq!(build_all_batches(&build_items(15))[0].len(), 2);
        assert_eq!(build_all_batches(&build_items(16))[0].len(), 1);
    }

    #[test]
    fn clients_are_split_into_two_equal_groups() {
        let count_batch_items = |items, previous_length| {
            LIMITS.build_batch(&mut parse_queue(items), previous_length, |_| true).len()
        };
        assert_eq!(count_batch_items("a a a a a a a a a a", 2), 6);
        assert_eq!(count_batch_items("a a a a", 0), 4);
    }

    #[test]
    fn cancelled_items_are_dropped_and_cause_no_conflict() {
        let mut queue = parse_queue("A A B");
        let batch = LIMITS.build_batch(&mut queue, 0, |item| item.arrival_index > 0);
        assert_eq!(Vec::from_iter(batch.iter().map(|item| item.arrival_index)), [1, 2]);
        assert!(queue.is_empty());
    }

    #[test]
    fn random_items_are_batched_once_within_the_row_limit_and_after_earlier_conflicting_items() {
        let has_conflict = |first: &TestItem, second: &TestItem| {
            first.rows.chars().any(|row| row.is_uppercase() && second.rows.contains(row))
        };
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let generate_rows = |_| {
                let row_count = random.usize(1..5);
                String::from_iter(random.choose_multiple("abcdefgABCDEFG".chars(), row_count))
            };
            let batches = build_all_batches(&Vec::from_iter((0..30).map(generate_rows)).join(" "));
            let mut batched = Vec::new();
            for (batch_index, batch) in batches.iter().enumerate() {
                let row_count: usize = batch.iter().map(BatchItem::row_count).sum();
                assert!(row_count <= LIMITS.max_rows, "seed {seed}");
                batched.extend(batch.iter().map(|item| (item, batch_index)));
            }
            batched.sort_by_key(|(item, _)| item.arrival_index);
            assert!(batched.iter().map(|(item, _)| item.arrival_index).eq(0..30), "seed {seed}");
            for &(item, batch_index) in &batched {
                for &(earlier_item, earlier_batch_index) in &batched[..item.arrival_index] {
                    if has_conflict(earlier_item, item) {
                        assert!(earlier_batch_index < batch_index, "seed {seed}");
                    }
                }
            }
        }
    }
}
