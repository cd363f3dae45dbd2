//! Lock ids, scattered over their range so that no system benefits from adjacent keys. Measured
//! clients get the even ids, and background locks the odd ones.

use std::sync::atomic::{AtomicU64, Ordering};

/// The exclusive upper bound of all ids.
pub const ID_LIMIT: u64 = 1 << 25;

/// An odd number, so that multiplying by it modulo a power of two is a permutation.
pub const SCATTER_MULTIPLIER: u64 = 2_654_435_761;

/// Returns an id that this process has not used.
pub fn allocate_id() -> u64 {
    static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
    let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
    assert!(serial < ID_LIMIT / 2, "all {} ids are used; reduce --rounds", ID_LIMIT / 2);
    scatter_serial(serial)
}

pub fn allocate_ids(count: usize) -> Vec<u64> {
    (0..count).map(|_| allocate_id()).collect()
}

/// Returns a client name that this process has not used.
pub fn allocate_name() -> String {
    format!("client-{}", allocate_id())
}

pub fn list_background_ids(count: usize) -> Vec<u64> {
    (0..count as u64).map(|serial| scatter_serial(serial) + 1).collect()
}

fn scatter_serial(serial: u64) -> u64 {
    serial * 2 * SCATTER_MULTIPLIER % ID_LIMIT
}
