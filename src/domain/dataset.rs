//! Dataset ids.

use std::{fmt, ops::Deref, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    id_list::sort_and_deduplicate,
    scalar::{InvalidValue, deserialize_by_parsing},
};

/// A dataset's numeric id. In a body it may also be a string of digits.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, sqlx::Type, ToSchema,
)]
#[sqlx(transparent)]
#[schema(minimum = 0, maximum = 9223372036854775807_i64, examples(42))]
pub struct DatasetId(pub(crate) i64);

impl FromStr for DatasetId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text.parse() {
            Ok(id) if !text.starts_with(['+', '-']) => Ok(Self(id)),
            _ => Err(InvalidValue::expected(
                "a dataset id, which is an integer from 0 to 9223372036854775807",
                text,
            )),
        }
    }
}

impl fmt::Display for DatasetId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

deserialize_by_parsing!(DatasetId, numbers: Integers, |id| id.try_into().ok().map(Self));

/// The datasets of one request, sorted and without duplicates.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<DatasetId>")]
pub struct DatasetIds(Vec<DatasetId>);

impl DatasetIds {
    pub const MAX: usize = 50_000;

    pub fn into_vec(self) -> Vec<DatasetId> {
        self.0
    }
}

impl TryFrom<Vec<DatasetId>> for DatasetIds {
    type Error = InvalidValue;

    fn try_from(ids: Vec<DatasetId>) -> Result<Self, InvalidValue> {
        sort_and_deduplicate(ids, "dataset ids", Self::MAX).map(Self)
    }
}

/// Parses a comma-separated list.
impl FromStr for DatasetIds {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(str::parse).collect::<Result<Vec<_>, _>>()?.try_into()
    }
}

impl Deref for DatasetIds {
    type Target = [DatasetId];

    fn deref(&self) -> &[DatasetId] {
        &self.0
    }
}
