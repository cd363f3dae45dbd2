//! The batched statement for acquires, refreshes and releases of feature locks.

use std::sync::Arc;

use foldhash::HashMap;
use sqlx::postgres::PgRow;

use super::{
    status::LockCounts,
    waiter_table::BlockedEntry,
    waiting::WaiterManager,
    write_item::{WriteItem, WriteOutcome},
    write_rows::{bind_entries, decode_held_lock},
};
use crate::{
    db::{
        Query,
        batch::Statement,
        build_call, decode_column,
        packed::{convert_ordinal_to_index, unpack_rows},
    },
    domain::{Conflict, LockKind, Mode},
};

#[derive(Clone)]
pub(super) struct WriteLocks {
    pub waiters: Arc<WaiterManager>,
}

impl Statement for WriteLocks {
    type Item = WriteItem;
    type Outcome = WriteOutcome;
    const IS_WRITE: bool = true;

    fn build_query(items: &[&WriteItem], lock_timeout_ms: i32) -> Query {
        let (limits, seen_at_times, prefixes): (Vec<_>, Vec<_>, Vec<_>) = items
            .iter()
            .map(|item| match item {
                WriteItem::ReleaseSelected { limit, seen_at, selector } => {
                    (*limit, *seen_at, selector.get_prefix())
                }
                _ => (0, None, None),
            })
            .collect();
        let has_selector = limits.iter().any(|&limit| limit > 0);
        let non_refreshing_requests: Vec<i32> = (1..)
            .zip(items)
            .filter(|(_, item)| matches!(item, WriteItem::Acquire { may_refresh: false, .. }))
            .map(|(request_number, _)| request_number)
            .collect();
        let query = build_call(
            "CALL holdfast.write_features($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
                                          $14, $15, $16, $17, $18, $19, $20, NULL, NULL, NULL, NULL, NULL, NULL)",
        );
        let query = query.bind(lock_timeout_ms).bind(<&str>::from(items[0].get_write_kind()));
        bind_entries(query, items)
            .bind(has_selector.then_some(limits))
            .bind(has_selector.then_some(seen_at_times))
            .bind(has_selector.then_some(prefixes))
            .bind(has_conflicting_requests(items))
            .bind((!non_refreshing_requests.is_empty()).then_some(non_refreshing_requests))
    }

    fn decode_outcomes(
        &self,
        items: &[&WriteItem],
        rows: &[PgRow],
    ) -> sqlx::Result<Vec<WriteOutcome>> {
        let mut outcomes = Vec::from_iter(items.iter().map(|_| WriteOutcome::default()));

        for index in decode_item_indexes(rows, "released", items)? {
            outcomes[index].released_count += 1;
        }
        for index in decode_item_indexes(rows, "selected", items)? {
            outcomes[index].selected_count += 1;
        }
        let wakeups: Option<Vec<_>> = decode_column(rows, "tickets_to_wake")?;
        wakeups.into_iter().flatten().for_each(|wakeup| self.waiters.deliver_wakeup(wakeup));

        // `conflict_keys` ensures that each pair of a holder and a feature occurs in only one item.
        let mut item_indexes = HashMap::default();
        for (index, item) in items.iter().enumerate() {
            for (holder, feature_id, _) in item.iter_features() {
                item_indexes.insert((holder.key, feature_id.clone()), index);
            }
        }
        let held_locks = unpack_rows(rows, "held", |fields| {
            let (holder_key, lock) = decode_held_lock(fields)?;
            Some((*item_indexes.get(&(holder_key, lock.feature_id.clone()))?, lock))
        })?;
        held_locks.into_iter().for_each(|(index, lock)| outcomes[index].held_locks.push(lock));

        let lock_counts = LockCounts::from_column(rows, "lock_counts")?;
        let conflicts = unpack_rows(rows, "conflicts", |fields| {
            let index = fields.read_index(items)?;
            let (feature_id, cause) = (fields.read_required()?, fields.read_required()?);
            let (ticket, kind) = (fields.read_nullable()?, fields.read_nullable()?);
            Some((index, feature_id, cause, ticket, kind, fields.read_required()?))
        })?;
        for (index, feature_id, cause, ticket, kind, is_exclusive) in conflicts {
            let outcome = &mut outcomes[index];
            match ticket {
                Some(ticket) => {
                    let is_permit = matches!(kind, Some(LockKind::Permit(_)));
                    let kind = kind.and_then(LockKind::name);
                    outcome.blocked_entry =
                        Some(BlockedEntry { ticket, feature_id, kind, is_exclusive, is_permit });
                }
                None => {
                    let status = lock_counts.get_status(&feature_id);
                    outcome.conflicts.push(Conflict { status, cause });
                }
            }
        }
        Ok(outcomes)
    }
}

/// Whether two of `items` request one feature, other than both as shared or both for a write permit.
fn has_conflicting_requests(items: &[&WriteItem]) -> bool {
    let mut requested_modes = HashMap::default();
    let mut features = items.iter().flat_map(|item| item.iter_features());
    items.len() > 1
        && features.any(|(_, feature_id, mode)| {
            let is_conflict = |earlier_mode| earlier_mode != mode || mode == Some(Mode::Exclusive);
            requested_modes.insert(feature_id, mode).is_some_and(is_conflict)
        })
}

/// Decodes a column of 1-based request numbers as indexes into `items`.
fn decode_item_indexes(
    rows: &[PgRow],
    column: &str,
    items: &[&WriteItem],
) -> sqlx::Result<Vec<usize>> {
    let numbers = decode_column::<Option<Vec<i32>>>(rows, column)?.unwrap_or_default();
    let indexes = numbers.into_iter().map(|number| convert_ordinal_to_index(number, items));
    indexes.collect::<Option<_>>().ok_or(sqlx::Error::RowNotFound)
}
