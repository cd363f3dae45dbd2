//! Semaphores that limit each caller (token name) separately.

use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::get_caller_id;

/// One semaphore for each caller. A semaphore exists only while it is in use.
pub struct PerCallerSemaphores {
    pub(super) limit_per_caller: usize,
    by_caller_id: LazyLock<Mutex<HashMap<u64, Weak<Semaphore>>>>,
}

impl PerCallerSemaphores {
    pub const fn new(limit_per_caller: usize) -> Self {
        Self { limit_per_caller, by_caller_id: LazyLock::new(Mutex::default) }
    }

    /// Returns the semaphore of the current request's caller.
    pub fn get_caller_semaphore(&self) -> Arc<Semaphore> {
        let caller_id = get_caller_id();
        let mut by_caller_id = self.by_caller_id.lock();
        by_caller_id.get(&caller_id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.limit_per_caller));
            by_caller_id.retain(|_, other| other.strong_count() > 0);
            by_caller_id.insert(caller_id, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
