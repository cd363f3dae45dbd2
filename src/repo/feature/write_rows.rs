//! Encodes the entries that `holdfast.write_features` takes, and decodes the locks that it returns.

use std::time::Duration;

use super::{
    holder::{Holder, HolderKey},
    write_item::{LockSelector, WriteItem},
};
use crate::{
    db::{Query, bind_columns, packed::FieldReader},
    domain::{
        FeatureId, FeatureLock, FencingToken, Lease, LockKind, LockRefs, Mode, Name, ProcessName,
    },
};

/// A `holdfast.feature_entry`. An entry without a holder is a selector.
#[derive(Default)]
struct Entry<'a> {
    /// The 1-based position of the entry's item in the batch.
    request_number: i32,
    feature_id: Option<&'a FeatureId>,
    /// A lock's type, or a write permit's operation.
    kind: Option<&'static str>,
    holder_key: Option<HolderKey>,
    fencing_token: Option<FencingToken>,
    lease: Option<Duration>,
    /// Whether the request specifies no lease, so that an existing lock keeps its own.
    keeps_lease: Option<bool>,
    is_exclusive: Option<bool>,
    token_name: Option<&'a Name>,
    process: Option<&'a ProcessName>,
    may_wait: Option<bool>,
    ticket: Option<i64>,
}

impl Entry<'_> {
    fn new(request_number: i32, holder: &Holder, lease: Option<Lease>) -> Self {
        Self {
            request_number,
            holder_key: Some(holder.key),
            lease: lease.map(Lease::duration),
            keeps_lease: lease.map(Lease::is_unspecified),
            ..Self::default()
        }
    }
}

/// Binds the entries of all `items`, as one array for each field.
pub(super) fn bind_entries(query: Query, items: &[&WriteItem]) -> Query {
    let mut entries = Vec::new();
    for (request_number, item) in (1..).zip(items) {
        append_entries(&mut entries, request_number, item);
    }
    bind_columns!(query, entries; request_number, feature_id, kind, holder_key, fencing_token, lease,
        keeps_lease, is_exclusive, token_name, process, may_wait, ticket)
}

fn append_entries<'a>(entries: &mut Vec<Entry<'a>>, request_number: i32, item: &'a WriteItem) {
    let build_ref_entries = |holder: &'a Holder, lock_refs: &'a LockRefs, lease: Option<Lease>| {
        lock_refs.as_slice().iter().map(move |lock_ref| Entry {
            feature_id: Some(&lock_ref.feature_id),
            kind: lock_ref.kind().name(),
            fencing_token: lock_ref.fencing_token,
            ..Entry::new(request_number, holder, lease)
        })
    };
    match item {
        WriteItem::Acquire { holder, locks, lease, may_wait, ticket, .. } => {
            entries.extend(locks.iter_entries().map(|(feature_id, kind, mode)| Entry {
                feature_id: Some(feature_id),
                kind: kind.name(),
                is_exclusive: Some(mode == Mode::Exclusive),
                token_name: Some(&holder.process.token_name),
                process: Some(&holder.process.name),
                may_wait: Some(*may_wait),
                ticket: *ticket,
                ..Entry::new(request_number, holder, Some(*lease))
            }));
        }
        WriteItem::Refresh { holder, lock_refs, lease } => {
            entries.extend(build_ref_entries(holder, lock_refs, Some(*lease)));
        }
        WriteItem::Release { holder, lock_refs } => {
            entries.extend(build_ref_entries(holder, lock_refs, None));
        }
        WriteItem::ReleaseSelected { selector, .. } => {
            let (feature_id, token_name, process) = match selector {
                LockSelector::OnFeature(feature_id) => (Some(feature_id), None, None),
                LockSelector::HeldBy { token_name, process, .. } => {
                    (None, Some(token_name), process.as_ref())
                }
            };
            entries.push(Entry {
                request_number,
                feature_id,
                token_name,
                process,
                ..Entry::default()
            });
        }
    }
}

/// Decodes a row that `holdfast.encode_lock` has encoded.
pub(super) fn decode_held_lock(fields: &mut FieldReader) -> Option<(HolderKey, FeatureLock)> {
    let (holder_key, feature_id) = (fields.read_required()?, fields.read_required()?);
    let (kind, mode): (LockKind, _) = (fields.read_required()?, fields.read_required()?);
    let lock = FeatureLock {
        feature_id,
        lock_type: kind.lock_type(),
        operation: kind.operation(),
        mode: kind.operation().map_or(mode, |_| Mode::Write),
        expires_at: fields.read_required()?,
        fencing_token: fields.read_required()?,
        renewed: fields.read_required()?,
    };
    Some((holder_key, lock))
}
