//! Curation locks, and the writes that change them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DatasetId, IdleSeconds, Lease, Name, RunId, Timestamp, scalar::keywords};

/// An unexpired lock on a dataset. It consists of one or two live holds under the name `locked_by`,
/// each with its own lease: the person's, and one batch run's.
#[derive(Debug, Clone)]
pub struct CurationLock {
    pub dataset_id: DatasetId,
    pub locked_by: Name,
    pub stolen_from: Option<Name>,
    pub stolen_at: Option<Timestamp>,
    pub person_hold: Option<HoldTimes>,
    pub run_hold: Option<(HoldTimes, RunIdentity)>,
}

/// The times of one live hold. `lockedAt` is its last acquire. `lastActiveAt` is its last acquire or
/// refresh, less the refresh's `idleSeconds`.
#[derive(Debug, Clone, Copy, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "lockedAt": Timestamp::EXAMPLE, "lastActiveAt": Timestamp::EXAMPLE, "expiresAt": Timestamp::LATER_EXAMPLE,
})))]
pub struct HoldTimes {
    pub locked_at: Timestamp,
    pub last_active_at: Timestamp,
    pub expires_at: Timestamp,
}

/// The job that has a run's hold. It has a `run_id`, an `agent_name` or both.
#[derive(Debug, Clone, Hash)]
pub struct RunIdentity {
    pub run_id: Option<RunId>,
    pub agent_name: Option<Name>,
    /// The token name that acquired the hold. `None`, stored by an earlier release, matches any.
    pub token_name: Option<Name>,
}

impl CurationLock {
    pub fn iter_holds(&self) -> impl Iterator<Item = HoldTimes> {
        self.person_hold.into_iter().chain(self.run_hold.as_ref().map(|(times, _)| *times))
    }

    /// Returns the later of the two holds' values for `get_time`.
    pub fn get_latest_time(&self, get_time: fn(HoldTimes) -> Timestamp) -> Option<Timestamp> {
        self.iter_holds().map(get_time).max()
    }

    pub fn get_run(&self) -> Option<&RunIdentity> {
        self.run_hold.as_ref().map(|(_, run)| run)
    }

    pub fn has_kind(&self, kind: HolderKind) -> bool {
        match kind {
            HolderKind::Person => self.person_hold.is_some(),
            HolderKind::Job => self.run_hold.is_some(),
        }
    }

    /// Whether `selector` selects a live hold. For a run's hold, this is the rule of the SQL function
    /// `caller_owns_hold`, which refreshes and releases use.
    pub fn has_hold(&self, selector: &HoldSelector) -> bool {
        selector.holder.as_ref().is_none_or(|holder| self.locked_by == *holder)
            && match &selector.hold {
                Hold::ByName => true,
                Hold::Person => self.person_hold.is_some(),
                Hold::Run(run_id) => self.get_run().is_some_and(|run| {
                    let token_names = run.token_name.as_ref().zip(selector.taken_by.as_ref());
                    (run_id.is_none() || run.run_id == *run_id)
                        && token_names.is_none_or(|(stored, required)| stored == required)
                }),
            }
    }
}

/// Which of a lock's two holds a request targets.
#[derive(Debug, Clone)]
pub enum Hold {
    /// No hold was specified. A read matches either hold. A write targets the person's hold, or the
    /// run's if the person has never joined the lock.
    ByName,
    Person,
    /// The run's hold, if it has this run id. `None` matches any.
    Run(Option<RunId>),
}

impl Hold {
    pub fn run(&self) -> Option<&RunId> {
        if let Self::Run(run) = self { run.as_ref() } else { None }
    }
}

/// Selects the hold that a refresh or a release affects. A field that is `None` matches any value.
#[derive(Debug, Clone)]
pub struct HoldSelector {
    pub holder: Option<Name>,
    pub hold: Hold,
    /// The token name that acquired a run's hold.
    pub taken_by: Option<Name>,
}

/// What a steal or a force-release requires of the lock that it ends. `None` requires nothing.
#[derive(Debug, Clone)]
pub struct Preconditions {
    pub holder: Option<Name>,
    /// No live hold may have been acquired after this time.
    pub seen_at: Option<Timestamp>,
}

/// A change to a dataset's lock.
#[derive(Debug, Clone)]
pub enum CurationWrite {
    /// Acquires the hold of `run`, or the person's hold if that is `None`.
    Acquire {
        holder: Name,
        steal: Option<Preconditions>,
        lease: Lease,
        run: Option<RunIdentity>,
    },
    Refresh(HoldSelector, Lease, IdleSeconds),
    Release(HoldSelector),
    ForceRelease(Preconditions),
}

impl CurationWrite {
    pub fn acquired_by(&self) -> Option<&Name> {
        let (Self::Refresh(selector, ..) | Self::Release(selector)) = self else { return None };
        selector.taken_by.as_ref()
    }

    /// Returns the lock that this write creates on a free dataset, or `None` unless it is an
    /// acquire.
    pub fn build_new_lock(&self, dataset_id: DatasetId, now: Timestamp) -> Option<CurationLock> {
        let Self::Acquire { holder, lease, run, .. } = self else { return None };
        let times = HoldTimes { locked_at: now, last_active_at: now, expires_at: now + *lease };
        Some(CurationLock {
            dataset_id,
            locked_by: holder.clone(),
            stolen_from: None,
            stolen_at: None,
            person_hold: run.is_none().then_some(times),
            run_hold: run.clone().map(|run| (times, run)),
        })
    }
}

#[derive(Debug)]
pub struct CurationOutcome {
    pub dataset_id: DatasetId,
    pub applied: bool,
    /// After an acquire or a refresh, the dataset's lock. After a force-release, the released lock.
    pub lock: Option<CurationLock>,
}

keywords! {
    /// `person` matches locks that have a `personHold`, and `job` those that have a `runHold`.
    HolderKind { Person, Job }
}

keywords! {
    /// `person` selects only the person's hold. `job` selects only the run's hold, for a job that
    /// has no `runId`.
    HoldKind { Person, Job }
}

#[derive(Debug, Clone)]
pub struct LockFilter {
    pub holder: Option<Name>,
    pub run: Option<RunId>,
    pub agent: Option<Name>,
    pub kind: Option<HolderKind>,
}

impl LockFilter {
    pub const ANY: Self = Self { holder: None, run: None, agent: None, kind: None };
}
