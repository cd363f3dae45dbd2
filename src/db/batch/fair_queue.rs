//! Start-time fair queueing: orders a queue so that one caller's backlog does not delay other callers.

use std::collections::VecDeque;

use foldhash::HashMap;

/// Above this number of callers, the idle ones are removed from `next_start_times`. It is four times
/// the length of a full queue, so each scan of the map removes most of it.
const MAX_TRACKED_CALLERS: usize = 8192;

/// A value's virtual start time is the total cost of its caller's earlier values, counted from the
/// time at which that caller last became active.
pub struct FairQueue<T> {
    /// The values with their virtual start times, in ascending order of those.
    pub entries: VecDeque<(u64, T)>,
    /// For each caller id, the virtual start time of its next value.
    next_start_times: HashMap<u64, u64>,
    capacity: usize,
}

impl<T> FairQueue<T> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::new(), next_start_times: HashMap::default(), capacity }
    }

    /// Inserts `value`. A full queue drops its last value, which belongs to the busiest caller.
    pub fn push(&mut self, caller_id: u64, cost: usize, value: T) {
        let virtual_now = self.entries.front().map_or(0, |&(start_time, _)| start_time);
        if self.entries.is_empty() {
            self.next_start_times.clear();
        } else if self.next_start_times.len() > MAX_TRACKED_CALLERS {
            self.next_start_times.retain(|_, start_time| *start_time > virtual_now);
        }
        let next_start_time = self.next_start_times.entry(caller_id).or_default();
        let start_time = virtual_now.max(*next_start_time);
        let index = self.entries.partition_point(|&(other_start, _)| other_start <= start_time);
        if index < self.capacity {
            *next_start_time = start_time + cost.max(1) as u64;
            self.entries.insert(index, (start_time, value));
            self.entries.truncate(self.capacity);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FairQueue;

    /// Each letter of `arrivals` is a value from that caller. An uppercase letter costs 3, not 1.
    fn compute_order(arrivals: &str) -> String {
        let mut queue = FairQueue::new(8);
        for letter in arrivals.chars() {
            let cost = if letter.is_uppercase() { 3 } else { 1 };
            queue.push(letter.to_ascii_lowercase().into(), cost, letter);
        }
        queue.entries.iter().map(|&(_, letter)| letter).collect()
    }

    #[test]
    fn callers_are_served_round_robin_weighted_by_cost() {
        assert_eq!(compute_order("aaaabbc"), "abcabaa");
        assert_eq!(compute_order("AAAbbbb"), "AbbbAbA");
    }

    #[test]
    fn a_full_queue_sheds_the_busiest_caller() {
        assert_eq!(compute_order("aaaaaaaaaaaaaaab"), "abaaaaaa");
    }
}
