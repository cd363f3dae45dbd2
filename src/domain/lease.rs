//! Lease durations, idle times, and the time that an acquire may wait.

use std::time::Duration;

use super::scalar::{InvalidValue, ranged_integer};

const MAX_TTL_SECONDS: i64 = 30 * 24 * 60 * 60;
const DEFAULT_TTL: TtlSeconds = TtlSeconds(30 * 60);
const MAX_WAIT_SECONDS: i64 = 300;

ranged_integer! {
    /// A lease in minutes, up to 30 days. Zero or less means the default of 30 minutes.
    #[schema(maximum = 43200, examples(30))]
    TtlMinutes in i64::MIN..=MAX_TTL_SECONDS / 60
}

ranged_integer! {
    /// A lease in seconds, up to 30 days. Pass this or `ttlMinutes`, not both.
    #[schema(minimum = 1, maximum = 2592000, examples(90))]
    TtlSeconds in 1..=MAX_TTL_SECONDS
}

ranged_integer! {
    /// How many seconds a request may wait for its locks.
    #[derive(Default)]
    #[schema(as = WaitSeconds, minimum = 0, maximum = 300, examples(10))]
    WaitSeconds in 0..=MAX_WAIT_SECONDS
}

ranged_integer! {
    /// How many seconds ago the holder was last active. The hold's `lastActiveAt` becomes that time,
    /// unless it is already later. The lease still starts now.
    #[derive(Default)]
    #[schema(minimum = 0, examples(20))]
    IdleSeconds in 0..=i64::MAX
}

impl IdleSeconds {
    /// Limits the result to 68 years, which is older than any hold and cannot overflow a timestamp.
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.min(i32::MAX.into()).unsigned_abs())
    }
}

impl WaitSeconds {
    /// Rounds `duration` up to whole seconds, and limits it to `MAX_WAIT_SECONDS`.
    pub fn from_duration(duration: Duration) -> Self {
        Self(duration.as_millis().div_ceil(1000).min(MAX_WAIT_SECONDS as u128) as i64)
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.unsigned_abs())
    }
}

/// How long a lock lasts unless it is refreshed. `None` means that the request specified no
/// duration, so an existing hold reuses its last one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Lease(Option<TtlSeconds>);

impl Lease {
    pub fn new(
        minutes: Option<TtlMinutes>,
        seconds: Option<TtlSeconds>,
    ) -> Result<Self, InvalidValue> {
        match (minutes, seconds) {
            (Some(_), Some(_)) => {
                Err(InvalidValue("pass ttlMinutes or ttlSeconds, not both".into()))
            }
            (Some(TtlMinutes(minutes @ 1..)), None) => Ok(Self(Some(TtlSeconds(minutes * 60)))),
            (Some(_), None) => Ok(Self(Some(DEFAULT_TTL))),
            (None, seconds) => Ok(Self(seconds)),
        }
    }

    pub fn is_unspecified(self) -> bool {
        self.0.is_none()
    }

    /// Returns the duration for a new hold, which is `DEFAULT_TTL` if none was specified.
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.unwrap_or(DEFAULT_TTL).0.unsigned_abs())
    }

    pub fn seconds(self) -> Option<TtlSeconds> {
        self.0
    }
}
