//! A model of one curation lock and its two holds, for the model test and the fault histories.

use serde_json::Value;

/// The model's run number for a job that passes `agentName` and no `runId`.
pub const JOB_WITHOUT_RUN_ID: u32 = u32::MAX;

/// Chooses the hold for an acquire: the person's (`None`), that of `run`, or that of a job without a
/// run id.
pub fn choose_acquired_hold(random: &mut fastrand::Rng, run: u32) -> Option<u32> {
    random.choice([None, None, None, Some(run), Some(run), Some(JOB_WITHOUT_RUN_ID)]).unwrap()
}

/// Returns the parameter, with its `&`, that makes an acquire take the hold of `run`.
pub fn build_acquire_suffix(run: Option<u32>) -> String {
    match run {
        None => String::new(),
        Some(JOB_WITHOUT_RUN_ID) => "&agentName=tagger".into(),
        Some(run) => format!("&runId={run}"),
    }
}

/// The state of a live lock. Holder names and run ids are numbers.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Holds {
    pub name: u32,
    pub in_person: bool,
    pub run: Option<u32>,
    pub stolen_from: Option<u32>,
    /// Whether a person has ever joined this run, even if that hold has since ended. No response
    /// shows it.
    was_joined_by_person: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
/// Which hold a refresh or a release applies to.
pub enum HoldSelector {
    /// The request has neither `kind` nor `runId`.
    ByName,
    /// The request has `kind=person`.
    Person,
    /// The request has `kind=job`.
    Job,
    /// The request has this `runId`.
    Run(u32),
}

impl HoldSelector {
    pub fn choose_random(random: &mut fastrand::Rng, run: u32) -> Self {
        random
            .choice([
                Self::ByName,
                Self::ByName,
                Self::Person,
                Self::Job,
                Self::Run(run),
                Self::Run(run),
            ])
            .unwrap()
    }

    /// Returns the parameter to append to a query string, with its `&`.
    pub fn to_query_suffix(self) -> String {
        match self {
            Self::ByName => String::new(),
            Self::Person => "&kind=person".into(),
            Self::Job => "&kind=job".into(),
            Self::Run(run) => format!("&runId={run}"),
        }
    }
}

impl Holds {
    pub fn new(name: u32, run: Option<u32>) -> Self {
        Self { name, in_person: run.is_none(), run, stolen_from: None, was_joined_by_person: false }
    }

    /// Parses a lock object of the API. Returns `None` if the dataset is not locked.
    pub fn parse_lock(lock: &Value) -> Option<Self> {
        let parse_number = |field| lock[field].as_str().map(|digits| digits.parse().unwrap());
        let run = lock["runHold"]
            .is_object()
            .then(|| parse_number("runId").unwrap_or(JOB_WITHOUT_RUN_ID));
        let holds = Self::new(parse_number("lockedBy")?, run);
        assert_eq!(lock["inPerson"], lock["personHold"].is_object(), "{lock}");
        Some(Self {
            in_person: lock["inPerson"] == true,
            stolen_from: parse_number("stolenFrom"),
            ..holds
        })
    }

    /// Clears the state that no response shows, for comparison with a parsed lock.
    pub fn strip_hidden_state(self) -> Self {
        Self { was_joined_by_person: false, ..self }
    }

    /// Returns the state after an acquire, or `None` if the acquire is refused.
    pub fn acquire(before: Option<Self>, name: u32, run: Option<u32>, steal: bool) -> Option<Self> {
        let Some(held) = before else { return Some(Self::new(name, run)) };
        match run {
            None if held.name == name => Some(Self {
                in_person: true,
                was_joined_by_person: true,
                run: held.run.filter(|_| !steal),
                ..held
            }),
            Some(_) if held.name == name && held.run == run => Some(held),
            _ => steal.then_some(Self { stolen_from: Some(held.name), ..Self::new(name, run) }),
        }
    }

    /// Whether `name` holds the lock, and the hold that `selector` selects exists.
    pub fn is_owned_by(self, name: u32, selector: HoldSelector) -> bool {
        self.name == name && self.remove_hold(selector) != Some(self)
    }

    /// Returns the state without the selected hold, or `None` if no hold remains.
    pub fn remove_hold(self, selector: HoldSelector) -> Option<Self> {
        let remaining = match selector {
            HoldSelector::Run(run) => {
                Self { run: self.run.filter(|&run_id| run_id != run), ..self }
            }
            HoldSelector::Job => Self { run: None, ..self },
            HoldSelector::ByName if !self.in_person && !self.was_joined_by_person => return None,
            HoldSelector::ByName | HoldSelector::Person => Self { in_person: false, ..self },
        };
        (remaining.in_person || remaining.run.is_some()).then_some(remaining)
    }
}
