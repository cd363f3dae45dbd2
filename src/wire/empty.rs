//! The input of a route that has no query parameters or no body.

use serde::Deserialize;

/// Rejects every parameter or field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmptyInput {}
