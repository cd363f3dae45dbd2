//! Normalizes the list of ids in a request.

use super::InvalidValue;

/// Sorts `ids` and removes duplicates. Fails if more than `max_count` remain; `description` names
/// them in the error.
pub(super) fn sort_and_deduplicate<T: Ord>(
    mut ids: Vec<T>,
    description: &str,
    max_count: usize,
) -> Result<Vec<T>, InvalidValue> {
    ids.sort_unstable();
    ids.dedup();
    if ids.len() > max_count {
        return Err(InvalidValue::new_count_exceeded(ids.len(), description, max_count));
    }
    ids.shrink_to_fit();
    Ok(ids)
}
