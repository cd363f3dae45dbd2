//! The `{"data": ...}` envelope of holdfast's list and map responses.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use serde::Deserialize;

use crate::http::Response;

#[derive(Deserialize)]
pub struct Envelope<T> {
    pub data: T,
}

/// Checks that the map in `response` has exactly the keys `ids`, and that each entry passes
/// `check_entry`.
pub fn expect_entries<'a, T: Deserialize<'a>>(
    response: &'a Response,
    ids: &[u64],
    mut check_entry: impl FnMut(u64, &T) -> Result<()>,
) -> Result<()> {
    let Envelope::<HashMap<u64, T>> { data } = response.expect_json(200)?;
    ensure!(data.len() == ids.len(), "expected {} entries, got {}", ids.len(), data.len());
    ids.iter().try_for_each(|&id| {
        let entry =
            data.get(&id).with_context(|| format!("the response has no entry for id {id}"))?;
        check_entry(id, entry)
    })
}
