//! The body of an error response.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A stable, machine-readable error code.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
    strum::EnumIter,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    InvalidArgument,
    UnknownQueryParameter,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    HeldByAnother,
    NotHeld,
    FeatureLocked,
    LockLost,
    TooLarge,
    Internal,
    Overloaded,
    DatabaseUnavailable,
    IssuerUnavailable,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorReply {
    pub error: Problem,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(examples(json!({"code": 409, "message": "dataset 42 is held by alice", "errors": [
    {"reason": "HELD_BY_ANOTHER", "message": "dataset 42 is held by alice", "location": null},
]})))]
pub struct Problem {
    /// The HTTP status.
    #[schema(minimum = 400, maximum = 599)]
    pub code: u16,
    /// A human-readable description of the cause and its remedy. Its wording may change.
    pub message: String,
    pub errors: Vec<ErrorDetail>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    pub reason: Reason,
    pub message: String,
    /// The name of the invalid parameter or field.
    #[schema(required)]
    pub location: Option<String>,
}
