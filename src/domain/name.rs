//! Validated strings: names, and the ids of runs, features and processes.

use std::{fmt, str::FromStr};

use compact_str::CompactString;
use unicode_normalization::UnicodeNormalization;

use super::scalar::{InvalidValue, deserialize_by_parsing, quote_truncated};

const MAX_CHARS: usize = 255;

/// Validates `text` without changing it.
fn validate_text(text: &str) -> Result<CompactString, InvalidValue> {
    let reason = if text.is_empty() {
        "is blank; it must have 1 to 255 characters"
    } else if text.len() > MAX_CHARS && text.chars().nth(MAX_CHARS).is_some() {
        "is too long; it must have 1 to 255 characters"
    } else if text.chars().any(char::is_control) {
        "must not contain a control character"
    } else if matches!(text, "." | "..") {
        "is not allowed, because it cannot be a URL path segment"
    } else {
        return Ok(text.into());
    };
    Err(InvalidValue(format!("{} {reason}", quote_truncated(text))))
}

/// Trims and NFC-normalises `text`, then validates it.
fn normalise_and_validate_text(text: &str) -> Result<CompactString, InvalidValue> {
    let text = text.trim();
    if unicode_normalization::is_nfc(text) {
        return validate_text(text);
    }
    validate_text(&text.nfc().collect::<String>())
}

/// Declares a string type that can only be parsed from text that `$validate` accepts.
macro_rules! validated_string {
    ($(#[$meta:meta])* $name:ident, $validate:ident, numbers: $numbers:ident, $example:literal) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, sqlx::Type, utoipa::ToSchema)]
        #[sqlx(transparent)]
        #[schema(value_type = String, min_length = 1, max_length = 255, examples($example))]
        #[schema(pattern = r"^[^\x00-\x1F\x7F-\x9F]+$")]
        pub struct $name(pub(crate) CompactString);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                $validate(text).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }

        deserialize_by_parsing!($name, numbers: $numbers);
    };
}

validated_string! {
    /// The name of a person, agent or token. It is trimmed and NFC-normalised, then compared
    /// exactly.
    Name, normalise_and_validate_text, numbers: None, "alice"
}

validated_string! {
    /// The id of one execution of a batch job, compared byte for byte.
    RunId, validate_text, numbers: None, "run-2027-01-02"
}

validated_string! {
    /// A feature's id, compared byte for byte. A JSON integer is converted to its decimal digits.
    FeatureId, validate_text, numbers: Integers, "well-7"
}

validated_string! {
    /// The name of one execution of a job, compared byte for byte. Each token name has its own
    /// namespace of processes.
    ProcessName, validate_text, numbers: None, "job-1"
}

validated_string! {
    /// Restricts an application token to the feature ids that start with it, compared byte for
    /// byte.
    FeaturePrefix, validate_text, numbers: None, "survey/"
}
