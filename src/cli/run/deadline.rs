//! Computes when to refresh the locks, and when the command must be stopped.

use std::{ops::Add, time::Duration};

use nix::time::ClockId;
use serde::{Deserialize, Serialize};

use crate::{cli::failure::FailureKind, domain::Lease};

/// A lease keeps running while this machine is suspended. Unlike `std::time::Instant`, so does this
/// clock.
const CLOCK: ClockId = cfg_select! {
    target_os = "linux" => ClockId::CLOCK_BOOTTIME,
    _ => ClockId::CLOCK_MONOTONIC,
};

/// A time since boot, which is comparable between the processes of one machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BootInstant(Duration);

impl BootInstant {
    pub fn now() -> Self {
        Self(CLOCK.now().expect("the operating system supports CLOCK").into())
    }

    pub fn elapsed(self) -> Duration {
        Self::now().0.saturating_sub(self.0)
    }

    /// Returns zero for an instant in the past.
    pub fn duration_from_now(self) -> Duration {
        self.0.saturating_sub(Self::now().0)
    }
}

impl Add<Duration> for BootInstant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

/// The command receives SIGKILL at `kill_at`, and SIGTERM `grace` before that.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Deadline {
    kill_at: BootInstant,
    grace: Duration,
}

impl Deadline {
    pub fn get_time_until_sigterm(self) -> Duration {
        self.kill_at.duration_from_now().saturating_sub(self.grace)
    }

    /// Returns when to send SIGKILL to a command that receives SIGTERM now.
    pub fn get_sigkill_time(self) -> BootInstant {
        self.kill_at.min(BootInstant::now() + self.grace)
    }
}

/// The intervals that are derived from `--ttl` and `--grace`.
#[derive(Clone, Copy)]
pub struct LeaseSchedule {
    lease: Duration,
    grace: Duration,
    /// At most 10 s, because a force-release of a feature is detected only by a refresh.
    pub refresh_interval: Duration,
    /// Short enough to leave time for a retry after a refresh that hangs.
    pub refresh_timeout: Duration,
    /// The delay before the next request during an outage.
    pub retry_delay: Duration,
}

impl LeaseSchedule {
    pub fn new(lease: Lease, grace: Option<Duration>) -> anyhow::Result<Self> {
        let lease = lease.duration();
        let grace = grace.unwrap_or((lease / 4).min(Duration::from_secs(10)));
        if grace > lease / 2 {
            return Err(FailureKind::BadInput
                .with_message(format!("--grace {grace:?} exceeds half of --ttl {lease:?}")));
        }
        Ok(Self {
            lease,
            grace,
            refresh_interval: (lease / 6).min(Duration::from_secs(10)),
            refresh_timeout: (lease / 4).max(Duration::from_secs(1)),
            retry_delay: (lease / 20).min(Duration::from_secs(1)),
        })
    }

    /// A lease starts no earlier than `requested_at`. Its last tenth is a safety margin, for
    /// SIGKILL to take effect and for drift between this clock and the database's.
    pub fn compute_deadline(self, requested_at: BootInstant) -> Deadline {
        Deadline { kill_at: requested_at + self.lease * 9 / 10, grace: self.grace }
    }
}
