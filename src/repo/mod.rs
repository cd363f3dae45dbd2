//! The repository layer for locks, tokens and read rights. Each statement here calls a routine in
//! `sql/`, which has the logic.

mod curation;
mod feature;
mod lock_stats;
mod notifications;
mod scoped_tokens;
mod tokens;
mod write_batchers;

pub use curation::{CurationLocks, Watcher};
pub use feature::{FeatureLocks, LockSelector, ReadRightsRepository};
pub use lock_stats::LockStatsCollector;
pub use notifications::Notifier;
pub use scoped_tokens::{ScopedTokenRepository, ScopedTokenRow};
pub use tokens::{SecretHash, TokenRepository, TokenTable};
