//! The fields of a curation lock. holdfast responds with them, and the peers store them as a value.

use anyhow::{Context, Result, ensure};
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

/// holdfast's default lease, which the peers use too.
pub const LEASE_SECONDS: i64 = 30 * 60;
pub const BACKGROUND_LEASE_SECONDS: i64 = 24 * 60 * 60;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lock<'a> {
    pub dataset_id: u64,
    pub locked: bool,
    pub locked_by: Option<&'a str>,
    pub locked_at: Option<&'a str>,
    pub last_active_at: Option<&'a str>,
    pub expires_at: Option<&'a str>,
    pub stolen_from: Option<&'a str>,
    pub stolen_at: Option<&'a str>,
    pub run_id: Option<&'a str>,
    pub agent_name: Option<&'a str>,
}

impl<'a> Lock<'a> {
    pub fn from_json(json: &'a [u8]) -> Result<Self> {
        Ok(serde_json::from_str(str::from_utf8(json)?)?)
    }

    pub fn expect_held_by(&self, id: u64, holder: &str) -> Result<()> {
        ensure!(
            self.locked && self.dataset_id == id && self.locked_by == Some(holder),
            "expected {holder} to hold dataset {id}, got {self:?}"
        );
        Ok(())
    }
}

/// Checks that `locks` are exactly the locks of `holder` on `expected_ids`, in that order.
pub fn expect_locks<'a>(
    mut locks: impl Iterator<Item = Result<Lock<'a>>>,
    expected_ids: &[u64],
    holder: &str,
) -> Result<()> {
    for &id in expected_ids {
        let lock = locks.next().with_context(|| format!("dataset {id} is not locked"))?;
        lock?.expect_held_by(id, holder)?;
    }
    ensure!(locks.next().is_none(), "got more than the {} expected locks", expected_ids.len());
    Ok(())
}

/// Returns a function that encodes the value that a peer stores when `holder` locks an id now.
pub fn build_value_encoder(holder: &str) -> impl Fn(u64) -> Vec<u8> {
    let now = Utc::now();
    let [locked_at, expires_at] = [now, now + TimeDelta::seconds(LEASE_SECONDS)]
        .map(|time| time.to_rfc3339_opts(SecondsFormat::Millis, false));
    move |dataset_id| {
        let lock = Lock {
            dataset_id,
            locked: true,
            locked_by: Some(holder),
            locked_at: Some(&locked_at),
            last_active_at: Some(&locked_at),
            expires_at: Some(&expires_at),
            ..Lock::default()
        };
        serde_json::to_vec(&lock).expect("serializing a Lock cannot fail")
    }
}

/// Returns the key under which a peer stores the lock on `id`.
pub fn format_key(id: u64) -> String {
    format!("locks/{id}")
}
