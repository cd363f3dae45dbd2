//! Parses a value in the same way from a path, a query, a JSON body or the command line.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use compact_str::ToCompactString;
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};

/// A validation error, with a message for the sender of the value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub String);

impl InvalidValue {
    /// Builds the message "`text` is not `expected`".
    pub(crate) fn expected(expected: impl fmt::Display, text: &str) -> Self {
        Self(format!("{} is not {expected}", quote_truncated(text)))
    }

    pub(crate) fn new_count_exceeded(count: usize, description: &str, max_count: usize) -> Self {
        Self(format!("{count} {description} exceed the limit of {max_count} per request"))
    }
}

/// Quotes and escapes a caller's text for an error message, truncating it to 60 characters.
pub(crate) fn quote_truncated(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub(crate) fn parse_integer_in_range(
    text: &str,
    range: RangeInclusive<i64>,
) -> Result<i64, InvalidValue> {
    // Python's `timedelta.total_seconds()` returns a float, which is sent as `90.0`.
    let number = text
        .strip_suffix(".0")
        .unwrap_or(text)
        .parse()
        .ok()
        .filter(|number| range.contains(number));
    number.ok_or_else(|| match range.into_inner() {
        (i64::MIN, max) => InvalidValue::expected(format_args!("a whole number up to {max}"), text),
        (min, max) => {
            InvalidValue::expected(format_args!("a whole number from {min} to {max}"), text)
        }
    })
}

pub(crate) fn parse_keyword<T: Copy + Into<&'static str>>(
    text: &str,
    keywords: &[T],
) -> Result<T, InvalidValue> {
    let found = keywords.iter().find(|&&value| value.into() == text);
    found.copied().ok_or_else(|| {
        let names: Vec<&str> = keywords.iter().map(|&value| value.into()).collect();
        InvalidValue::expected(format_args!("one of: {}", names.join(", ")), text)
    })
}

/// Parses an empty query parameter instead of treating it as absent. It is used where treating it
/// as absent would make the request affect more locks or skip a check.
pub(crate) fn deserialize_keeping_empty<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = InvalidValue>,
{
    String::deserialize(deserializer)?.parse().map(Some).map_err(de::Error::custom)
}

/// Which JSON numbers a value may be sent as.
#[derive(PartialEq, PartialOrd)]
pub(crate) enum AcceptedNumbers {
    None,
    Integers,
    Any,
}

/// A serde visitor that passes a string, or the digits of an accepted number, to `T::from_str`.
pub(crate) struct FromStrVisitor<T> {
    pub accepted_numbers: AcceptedNumbers,
    /// Converts an integer without formatting it as text, for a type that occurs in long lists.
    /// If it returns `None`, the digits are parsed as usual.
    pub from_u64: fn(u64) -> Option<T>,
}

impl<T: FromStr<Err = InvalidValue>> FromStrVisitor<T> {
    fn visit_number<E: de::Error>(
        self,
        number: impl ToCompactString,
        kind: AcceptedNumbers,
    ) -> Result<T, E> {
        let digits = number.to_compact_string();
        if kind > self.accepted_numbers {
            return Err(E::invalid_type(de::Unexpected::Other(&digits), &self));
        }
        self.visit_str(&digits)
    }
}

impl<T: FromStr<Err = InvalidValue>> Visitor<'_> for FromStrVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self.accepted_numbers {
            AcceptedNumbers::None => "a string",
            AcceptedNumbers::Integers => "a 64-bit integer or a string",
            AcceptedNumbers::Any => "a whole number",
        })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        (self.from_u64)(number)
            .map_or_else(|| self.visit_number(number, AcceptedNumbers::Integers), Ok)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_number(number, AcceptedNumbers::Integers)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_number(number, AcceptedNumbers::Any)
    }
}

/// Implements `Deserialize` through the type's `FromStr`.
macro_rules! deserialize_by_parsing {
    ($type:ty, numbers: $numbers:ident) => {
        $crate::domain::scalar::deserialize_by_parsing!($type, numbers: $numbers, |_| None);
    };
    ($type:ty, numbers: $numbers:ident, $from_u64:expr) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::domain::scalar::FromStrVisitor {
                    accepted_numbers: $crate::domain::scalar::AcceptedNumbers::$numbers,
                    from_u64: $from_u64,
                })
            }
        }
    };
}

/// Declares an integer that can only be parsed from a value in its range.
macro_rules! ranged_integer {
    ($(#[$meta:meta])* $name:ident in $range:expr) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
        $(#[$meta])*
        pub struct $name(pub(crate) i64);

        impl std::str::FromStr for $name {
            type Err = $crate::domain::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::domain::scalar::parse_integer_in_range(text, $range).map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }

        $crate::domain::scalar::deserialize_by_parsing!($name, numbers: Any);
    };
}

/// Declares an enum of camelCase words whose parse error lists them all.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, utoipa::ToSchema, sqlx::Encode, sqlx::Decode)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "camelCase")]
        #[strum(serialize_all = "camelCase")]
        #[sqlx(rename_all = "camelCase")]
        pub enum $name { $($variants)* }

        impl $name {
            pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
        }

        impl sqlx::Type<sqlx::Postgres> for $name {
            fn type_info() -> sqlx::postgres::PgTypeInfo {
                <&str as sqlx::Type<sqlx::Postgres>>::type_info()
            }
        }

        impl sqlx::postgres::PgHasArrayType for $name {
            fn array_type_info() -> sqlx::postgres::PgTypeInfo {
                <&str>::array_type_info()
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::domain::InvalidValue;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $crate::domain::scalar::parse_keyword(text, Self::ALL)
            }
        }

        $crate::domain::scalar::deserialize_by_parsing!($name, numbers: None);
    };
}

pub(crate) use {deserialize_by_parsing, keywords, ranged_integer};
