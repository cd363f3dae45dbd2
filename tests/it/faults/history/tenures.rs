//! Checks mutual exclusion and the order of fencing tokens.
//!
//! A tenure is the interval in which a client may assume that it holds a lease. It starts when the
//! grant is received, and ends when the client sends a release or the lease expires. The database
//! runs on this machine, so its timestamps and the test's come from the same clock.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Dataset(u8),
    Feature(u8),
}

/// A curation lock is always `Exclusive`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeaseMode {
    Exclusive,
    /// A shared lock of the type `featureData`.
    Shared,
    /// A write permit for `modifyBaseData`, which `featureData` locks block.
    WritePermit,
}

impl LeaseMode {
    fn conflicts_with(self, other: Self) -> bool {
        self != other || self == Self::Exclusive
    }
}

#[derive(Clone, Debug)]
pub struct Tenure {
    pub resource: Resource,
    pub mode: LeaseMode,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// `None` for a curation lock.
    pub fencing_token: Option<u64>,
}

/// Returns an error if a fencing token is reused, if two conflicting tenures overlap, or if the
/// later of two conflicting tenures has the lower token.
pub fn check_tenures(mut tenures: Vec<Tenure>) -> Result<(), String> {
    let mut seen_tokens = HashSet::new();
    for tenure in tenures.iter().filter(|tenure| tenure.fencing_token.is_some()) {
        if !seen_tokens.insert((tenure.resource, tenure.fencing_token)) {
            return Err(format!("a fencing token was reused: {tenure:?}"));
        }
    }
    // A grant that was received after its lease had expired gives an empty tenure.
    tenures.retain(|tenure| tenure.start < tenure.end);
    tenures.sort_by_key(|tenure| (tenure.resource, tenure.start));
    for resource_tenures in tenures.chunk_by(|left, right| left.resource == right.resource) {
        for (index, later) in resource_tenures.iter().enumerate() {
            let earlier_tenures = resource_tenures[..index].iter();
            for earlier in earlier_tenures.filter(|earlier| earlier.mode.conflicts_with(later.mode))
            {
                if later.start < earlier.end {
                    return Err(format!("conflicting tenures overlap: {earlier:?} and {later:?}"));
                }
                if later.fencing_token < earlier.fencing_token {
                    return Err(format!("a fencing token decreased: {earlier:?}, then {later:?}"));
                }
            }
        }
    }
    Ok(())
}

#[test]
fn checker_rejects_known_bad_tenures() {
    use LeaseMode::{Exclusive, Shared, WritePermit};

    // Each tuple is a mode, a start and an end in seconds, and a fencing token.
    let check = |tuples: &[(LeaseMode, i64, i64, u64)]| {
        let tenures = tuples.iter().map(|&(mode, start, end, token)| Tenure {
            resource: Resource::Feature(1),
            mode,
            start: DateTime::from_timestamp_secs(start).unwrap(),
            end: DateTime::from_timestamp_secs(end).unwrap(),
            fencing_token: Some(token),
        });
        check_tenures(tenures.collect())
    };
    assert_eq!(check(&[(Exclusive, 2, 3, 8), (Exclusive, 0, 2, 7)]), Ok(()));
    assert_eq!(check(&[(WritePermit, 0, 9, 7), (WritePermit, 1, 2, 6)]), Ok(()));
    assert_eq!(check(&[(Shared, 0, 9, 7), (Shared, 1, 2, 6)]), Ok(()));

    let bad_histories: [(&[_], _); _] = [
        (&[(Exclusive, 0, 2, 7), (Exclusive, 1, 3, 8)], "overlap"),
        (&[(Shared, 0, 2, 7), (WritePermit, 1, 3, 8)], "overlap"),
        (&[(WritePermit, 0, 9, 6), (WritePermit, 1, 2, 7), (Exclusive, 3, 4, 8)], "overlap"),
        (&[(Exclusive, 0, 1, 8), (Exclusive, 2, 3, 7)], "decreased"),
        (&[(Exclusive, 0, 1, 7), (Exclusive, 3, 2, 7)], "reused"),
    ];
    for (tuples, expected_text) in bad_histories {
        let error = check(tuples).unwrap_err();
        assert!(error.contains(expected_text), "{tuples:?}: {error}");
    }
}
