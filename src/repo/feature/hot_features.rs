//! Tracks the features that have so many locks that reading them is slow. Reads of those features go
//! to the slow queue; no result depends on this.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::domain::FeatureId;

const MIN_HOT_LOCK_COUNT: i64 = 256;
/// How long a feature stays hot after the last read that found `MIN_HOT_LOCK_COUNT` locks.
const HOT_FEATURE_TTL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct HotFeatures {
    expiries: Mutex<HashMap<FeatureId, Instant>>,
}

impl HotFeatures {
    pub fn record_lock_count(&self, feature_id: &FeatureId, lock_count: i64) {
        if lock_count >= MIN_HOT_LOCK_COUNT {
            let (mut expiries, now) = (self.expiries.lock(), Instant::now());
            if expiries.insert(feature_id.clone(), now + HOT_FEATURE_TTL).is_none() {
                expiries.retain(|_, expires_at| *expires_at > now);
            }
        }
    }

    pub fn contains_any(&self, feature_ids: &[FeatureId]) -> bool {
        let expiries = self.expiries.lock();
        let mut matches = feature_ids.iter().filter_map(|feature_id| expiries.get(feature_id));
        matches.any(|expires_at| *expires_at > Instant::now())
    }
}
