//! Finds the items that make a batch fail, by retrying its halves.

/// An iterator over the sub-batches that are still to be executed. It starts with the whole batch.
pub struct BatchBisector<Item> {
    /// A stack: the last sub-batch is executed next.
    pending: Vec<Vec<Item>>,
}

impl<Item> BatchBisector<Item> {
    pub fn new(batch: Vec<Item>) -> Self {
        Self { pending: vec![batch] }
    }

    /// Handles a sub-batch that failed. Items with equal `get_group` values are assumed to fail
    /// together. If `failed` is one item or one group, it is the cause, and is returned. Otherwise its
    /// two halves are executed next, and the result is empty.
    pub fn bisect<Group: Ord>(
        &mut self,
        mut failed: Vec<Item>,
        mut get_group: impl FnMut(&Item) -> Group,
    ) -> Vec<Item> {
        failed.sort_by_cached_key(&mut get_group);
        if failed.len() == 1 || get_group(&failed[0]) == get_group(&failed[failed.len() - 1]) {
            return failed;
        }
        self.pending.extend([failed.split_off(failed.len() / 2), failed]);
        Vec::new()
    }
}

impl<Item> Iterator for BatchBisector<Item> {
    type Item = Vec<Item>;

    fn next(&mut self) -> Option<Vec<Item>> {
        self.pending.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::BatchBisector;

    /// Returns the items that succeeded, the items that were isolated, and the number of attempts.
    fn run_bisection(item_count: usize, failing: &[usize]) -> (Vec<usize>, Vec<usize>, usize) {
        let (mut succeeded, mut isolated, mut attempt_count) = (Vec::new(), Vec::new(), 0);
        let mut bisector = BatchBisector::new((0..item_count).collect());
        while let Some(items) = bisector.next() {
            attempt_count += 1;
            match items.iter().any(|item| failing.contains(item)) {
                true => isolated.extend(bisector.bisect(items, |&item| item)),
                false => succeeded.extend(items),
            }
        }
        (succeeded, isolated, attempt_count)
    }

    #[test]
    fn a_batch_takes_one_attempt_and_one_failing_item_adds_two_per_level() {
        assert_eq!(run_bisection(1024, &[]).2, 1);
        assert_eq!(run_bisection(1024, &[700]).2, 21);
        assert_eq!(run_bisection(1, &[0]), (vec![], vec![0], 1));
    }

    #[test]
    fn items_of_one_group_are_isolated_together() {
        let is_failing = |item: &u32| !item.is_multiple_of(100);
        let get_group = |item: &u32| (!is_failing(item)).then_some(*item);
        let mut bisector = BatchBisector::new((0..1024).collect());
        let (mut isolated_count, mut attempt_count) = (0, 0);
        while let Some(items) = bisector.next() {
            attempt_count += 1;
            if items.iter().any(is_failing) {
                isolated_count += bisector.bisect(items, get_group).len();
            }
        }
        assert_eq!(isolated_count, 1024 - 11);
        assert!(attempt_count <= 21, "{attempt_count} attempts");
    }

    #[test]
    fn exactly_the_failing_items_are_isolated_and_the_others_succeed_in_order() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let item_count = random.usize(1..60);
            let (failing, valid): (Vec<_>, Vec<_>) =
                (0..item_count).partition(|_| random.u8(..8) == 0);
            let (succeeded, isolated, attempt_count) = run_bisection(item_count, &failing);
            assert_eq!((succeeded, isolated), (valid, failing), "seed {seed}");
            assert!(attempt_count < 2 * item_count, "seed {seed}");
        }
    }
}
