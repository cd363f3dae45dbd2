//! Parses and formats durations such as `1h30m`.

use std::time::Duration;

use anyhow::{Context, ensure};

use crate::domain::{IdleSeconds, Lease, Timestamp};

pub fn parse_duration(text: &str) -> anyhow::Result<Duration> {
    humantime::parse_duration(text).context("expected a number and a unit, such as 90s, 15m or 2h")
}

pub fn parse_lease(text: &str) -> anyhow::Result<Lease> {
    let duration = parse_duration(text)?;
    ensure!(duration.subsec_nanos() == 0, "a lease must be a whole number of seconds");
    round_up_to_lease(duration)
}

/// Rounds down to whole seconds.
pub fn parse_idle_time(text: &str) -> anyhow::Result<IdleSeconds> {
    Ok(parse_duration(text)?.as_secs().to_string().parse()?)
}

/// Returns the shortest lease, in whole seconds, that lasts at least `duration`.
pub fn round_up_to_lease(duration: Duration) -> anyhow::Result<Lease> {
    let seconds = duration.as_nanos().div_ceil(Duration::from_secs(1).as_nanos());
    let seconds = seconds.to_string().parse().context("a lease must be from 1s to 30d")?;
    Ok(Lease::new(None, Some(seconds))?)
}

/// Formats `end - start` in its two largest units, such as `29m58s`. A negative interval is `0s`.
pub fn format_interval(start: Timestamp, end: Timestamp) -> String {
    let millis = u64::try_from(end.unix_millis() - start.unix_millis()).unwrap_or(0);
    let rounded = Duration::from_secs((millis + 500) / 1000);
    humantime::format_duration(rounded).to_string().split(' ').take(2).collect()
}

#[derive(clap::Args)]
pub struct TtlArg {
    /// The lease, such as 90s or 2h [default: the lock's previous lease, or 30m for a new lock]
    #[arg(long, value_name = "DURATION", value_parser = parse_lease)]
    ttl: Option<Lease>,
}

impl TtlArg {
    pub fn to_lease(&self) -> Lease {
        self.ttl.unwrap_or_default()
    }
}
