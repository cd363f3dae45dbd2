//! Validated values and outcomes. Nothing here does I/O.

mod curation;
mod dataset;
mod diagnostics;
mod feature;
mod grant;
mod id_list;
mod lease;
mod lock_refs;
mod lock_set;
mod name;
mod operation;
mod page;
mod reader;
mod run;
pub(crate) mod scalar;
mod status;
mod time;
mod token;

pub use curation::{
    CurationLock, CurationOutcome, CurationWrite, Hold, HoldKind, HoldSelector, HoldTimes,
    HolderKind, LockFilter, Preconditions, RunIdentity,
};
pub use dataset::{DatasetId, DatasetIds};
pub use diagnostics::{FeatureProcess, ProcessCursor};
pub use feature::{
    Acquisition, Cause, FeatureIds, FeatureLock, FencingToken, LockKind, LockType, LostLock, Mode,
    Process, ReadRights, RefreshOutcome,
};
pub use grant::{ScopedRole, ScopedTokenGrant, TokenTtl};
pub use lease::{IdleSeconds, Lease, TtlMinutes, TtlSeconds, WaitSeconds};
pub use lock_refs::{LockRef, LockRefs};
pub use lock_set::{LockSet, WantedLock};
pub use name::{FeatureId, FeaturePrefix, Name, ProcessName, RunId};
pub use operation::{BlockedOperations, BlockingLocks, Operation};
pub use page::Page;
pub use reader::FeatureReader;
pub use run::{Run, RunCursor};
pub use scalar::InvalidValue;
pub use status::{Conflict, Counts, LockedFeature, Status};
pub use time::Timestamp;
pub use token::{Role, Token, TokenId, TokenRestrictions};
