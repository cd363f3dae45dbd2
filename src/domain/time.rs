//! Timestamps, and their text format.

use std::{ops::Range, time::Duration};

use chrono::{DateTime, Datelike, Timelike, Utc};
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::{InvalidValue, Lease, scalar::deserialize_by_parsing};

/// A time on the database's clock, in UTC with millisecond precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type, ToSchema)]
#[sqlx(transparent)]
#[schema(value_type = String, format = DateTime, examples(json!(Timestamp::EXAMPLE)))]
pub struct Timestamp(DateTime<Utc>);

impl Timestamp {
    pub const EXAMPLE: &str = "2027-01-02T16:22:34.968+00:00";
    pub const LATER_EXAMPLE: &str = "2027-01-02T16:52:34.968+00:00";

    pub fn from_unix_micros(micros: i64) -> Option<Self> {
        DateTime::from_timestamp_micros(micros).map(Self)
    }

    pub fn from_unix_millis(millis: i64) -> Option<Self> {
        DateTime::from_timestamp_millis(millis).map(Self)
    }

    pub fn saturating_add(self, duration: Duration) -> Self {
        let delta = chrono::TimeDelta::from_std(duration).ok();
        let sum = delta.and_then(|delta| self.0.checked_add_signed(delta));
        Self(sum.unwrap_or(DateTime::<Utc>::MAX_UTC))
    }

    /// Truncates a requested expiry to milliseconds. Fails unless it is after `now` and has a
    /// four-digit year.
    pub fn validate_expiry(self, now: Self) -> Result<Self, InvalidValue> {
        let expiry =
            Self::from_unix_millis(self.unix_millis()).filter(|expiry| expiry.0.year() <= 9999);
        let expiry = expiry.filter(|&expiry| expiry > now);
        expiry.ok_or_else(|| {
            InvalidValue(format!("the expiry must be after {now}, and before the year 10000"))
        })
    }

    /// Formats the time as RFC 3339 and passes the text to `consume`. chrono's formatter is not
    /// used, because it took a fifth of the CPU time for a page of locks.
    fn with_text<T>(self, consume: impl FnOnce(&str) -> T) -> T {
        let time = self.0.naive_utc();
        let mut text = *b"0000-00-00T00:00:00.000+00:00";
        let mut write_digits = |range: Range<usize>, mut number: u32| {
            for digit in text[range].iter_mut().rev() {
                *digit += (number % 10) as u8;
                number /= 10;
            }
        };
        write_digits(0..4, time.year().unsigned_abs());
        write_digits(5..7, time.month());
        write_digits(8..10, time.day());
        write_digits(11..13, time.hour());
        write_digits(14..16, time.minute());
        write_digits(17..19, time.second());
        write_digits(20..23, time.nanosecond() / 1_000_000);
        consume(str::from_utf8(&text).expect("digits are ASCII"))
    }

    pub fn unix_millis(self) -> i64 {
        self.0.timestamp_millis()
    }
}

impl std::str::FromStr for Timestamp {
    type Err = InvalidValue;

    /// A `+` that was not escaped in a query arrives as a space. A negative year is rejected, because
    /// it may be outside PostgreSQL's range.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let parse_with_plus = || {
            text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok())
        };
        let time = text.parse().ok().or_else(parse_with_plus).map(Self);
        time.filter(|time| time.0.year() >= 0).ok_or_else(|| {
            InvalidValue::expected(format_args!("a time such as {}", Self::EXAMPLE), text)
        })
    }
}

deserialize_by_parsing!(Timestamp, numbers: None);

impl std::ops::Add<Lease> for Timestamp {
    type Output = Self;

    fn add(self, lease: Lease) -> Self {
        Self(self.0 + lease.duration())
    }
}

impl std::fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.with_text(|text| formatter.write_str(text))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_text(|text| serializer.serialize_str(text))
    }
}
