//! Parses a query string into a struct. docs/errors.md has the rules for empty and repeated
//! parameters.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use serde::{
    Deserializer,
    de::{self, DeserializeOwned, IntoDeserializer, Visitor, value::MapDeserializer},
    forward_to_deserialize_any,
};
use serde_aux::serde_introspection::serde_introspect;

use super::error::ApiError;
use crate::{
    domain::{InvalidValue, scalar::quote_truncated},
    wire::Reason,
};

pub const NOT_UTF8: &str = "must be percent-encoded UTF-8";
/// The only parameter that may be repeated.
const REPEATABLE_PARAMETER: &str = "datasets";

pub fn get_field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    serde_introspect::<T>()
}

/// `Body` is the route's body type, used to report a body field that was sent in the query.
pub fn parse_query<Query: DeserializeOwned, Body: DeserializeOwned>(
    query: &str,
) -> Result<Query, ApiError> {
    let mut parameters: Vec<(&str, Cow<str>)> = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let name =
            decode_component(name).ok_or_else(|| ApiError::invalid_argument("query", NOT_UTF8))?;
        let Some(&name) = get_field_names::<Query>().iter().find(|known| **known == name) else {
            return Err(describe_unknown_parameter(
                &name,
                get_field_names::<Query>(),
                get_field_names::<Body>(),
            ));
        };
        let value =
            decode_component(value).ok_or_else(|| ApiError::invalid_argument(name, NOT_UTF8))?;
        match parameters.iter_mut().find(|(earlier, _)| *earlier == name) {
            None => parameters.push((name, value)),
            Some((REPEATABLE_PARAMETER, list)) => list.to_mut().extend([",", &value]),
            Some((_, earlier)) if earlier.is_empty() => *earlier = value,
            Some(_) if value.is_empty() => {}
            Some(_) => return Err(ApiError::invalid_argument(name, "must not be repeated")),
        }
    }
    // serde parses each value as it consumes the entry, so an error belongs to the last name
    // consumed.
    let mut last_name = "query";
    let entries = parameters.iter().inspect(|(name, _)| last_name = name);
    let parsed = Query::deserialize(MapDeserializer::new(
        entries.map(|(name, value)| (*name, ParameterValue(value))),
    ));
    parsed.map_err(|error: de::value::Error| ApiError::invalid_argument(last_name, error))
}

/// Rejects invalid UTF-8. The usual form decoders replace it, which can make two different names
/// equal.
fn decode_component(text: &str) -> Option<Cow<'_, str>> {
    if text.contains('+') {
        return decode_component(&text.replace('+', " "))
            .map(|decoded| decoded.into_owned().into());
    }
    percent_decode_str(text).decode_utf8().ok()
}

fn describe_unknown_parameter(name: &str, parameters: &[&str], body_fields: &[&str]) -> ApiError {
    let hint = match parameters {
        _ if body_fields.contains(&name) => "it belongs in the body".into(),
        [] => "this route has no query parameters".into(),
        _ => format!("this route accepts {}", parameters.join(", ")),
    };
    let message = format!("unknown query parameter {}; {hint}", quote_truncated(name));
    ApiError::new(Reason::UnknownQueryParameter, message).with_location(name)
}

/// Deserializes one parameter's value. An empty value is `None`.
struct ParameterValue<'a>(&'a str);

impl<'de> Deserializer<'de> for ParameterValue<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_str(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.0.is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self.0.to_ascii_lowercase().as_str() {
            "true" | "1" => visitor.visit_bool(true),
            "false" | "0" => visitor.visit_bool(false),
            _ => Err(de::Error::custom(InvalidValue::expected("true, false, 1 or 0", self.0))),
        }
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for ParameterValue<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
