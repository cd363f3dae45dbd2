//! What the batcher needs to know about the items that it combines.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

/// Identifies one or more rows. A hash collision can delay an item, but cannot change its outcome.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowHash(u64);

impl RowHash {
    pub fn new(row_keys: impl Hash) -> Self {
        Self(FixedState::default().hash_one(row_keys))
    }
}

/// One request's part of a batch.
pub trait BatchItem {
    /// An estimate of the number of rows that the item reads or writes.
    fn row_count(&self) -> usize;

    /// Items that have a key in common conflict, and are never put in the same statement.
    fn conflict_keys(&self) -> impl Iterator<Item = RowHash> {
        std::iter::empty()
    }

    /// Items with the same hash wait for the same rows, so a lock timeout of one applies to all.
    fn row_set_hash(&self) -> RowHash {
        RowHash::new(Vec::from_iter(self.conflict_keys()))
    }
}

/// A list of ids to read.
impl<Id: Hash> BatchItem for Vec<Id> {
    fn row_count(&self) -> usize {
        self.len()
    }

    fn row_set_hash(&self) -> RowHash {
        RowHash::new(self)
    }
}
