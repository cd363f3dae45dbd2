//! Decodes rows that a routine has packed into one `bytea` with `string_agg(record_send(row), '')`.
//!
//! A procedure cannot return a result set, and for an array of rows PostgreSQL allocates a kilobyte
//! per field that it sends. Packed rows are also several times cheaper to decode.
//!
//! Each row is a 4-byte field count, followed by each field's type OID, length (-1 for null) and bytes.

use sqlx::{ColumnIndex, postgres::PgRow};

use super::query::decode_column;
use crate::domain::{
    Cause, DatasetId, FeatureId, FeaturePrefix, FencingToken, LockKind, LockType, Mode, Name,
    Operation, ProcessName, Role, RunId, Timestamp, TokenId,
};

/// PostgreSQL's epoch, 2000-01-01, in microseconds since the Unix epoch.
const POSTGRES_EPOCH_MICROS: i64 = 946_684_800_000_000;

/// Calls `decode_row` for each packed row in `column`. It must read exactly the fields of that row.
pub fn unpack_rows<T>(
    rows: &[PgRow],
    column: impl ColumnIndex<PgRow>,
    decode_row: impl Fn(&mut FieldReader) -> Option<T>,
) -> sqlx::Result<Vec<T>> {
    let bytes = decode_column::<Option<&[u8]>>(rows, column)?.unwrap_or_default();
    unpack_bytes(bytes, decode_row)
        .ok_or_else(|| sqlx::Error::Decode("a packed row does not have the expected fields".into()))
}

fn unpack_bytes<T>(
    bytes: &[u8],
    decode_row: impl Fn(&mut FieldReader) -> Option<T>,
) -> Option<Vec<T>> {
    let mut reader = FieldReader { bytes, unread_field_count: 0 };
    let mut values = Vec::new();
    while let Some(field_count) = reader.read_i32() {
        reader.unread_field_count = field_count;
        values.push(decode_row(&mut reader).filter(|_| reader.unread_field_count == 0)?);
    }
    Some(values)
}

/// Converts a 1-based SQL `ordinal` to an index into `list`. Returns `None` if it is out of range.
pub fn convert_ordinal_to_index<T>(ordinal: i32, list: &[T]) -> Option<usize> {
    usize::try_from(ordinal - 1).ok().filter(|&index| index < list.len())
}

/// Reads the fields of a packed row in order. Each method returns `None` if its field is invalid.
pub struct FieldReader<'a> {
    bytes: &'a [u8],
    unread_field_count: i32,
}

impl FieldReader<'_> {
    pub fn read_required<T: Field>(&mut self) -> Option<T> {
        self.read_nullable()?
    }

    pub fn read_nullable<T: Field>(&mut self) -> Option<Option<T>> {
        self.unread_field_count -= 1;
        let (_type_oid, length) = (self.read_i32()?, self.read_i32()?);
        let Ok(length) = usize::try_from(length) else { return Some(None) };
        T::from_bytes(self.bytes.split_off(..length)?).map(Some)
    }

    pub fn has_unread_fields(&self) -> bool {
        self.unread_field_count > 0
    }

    /// Reads a 1-based ordinal, and converts it to an index into `list`.
    pub fn read_index<T>(&mut self, list: &[T]) -> Option<usize> {
        convert_ordinal_to_index(self.read_required()?, list)
    }

    fn read_i32(&mut self) -> Option<i32> {
        i32::from_bytes(self.bytes.split_off(..4)?)
    }
}

/// A type that can be decoded from PostgreSQL's binary format.
pub trait Field: Sized {
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

macro_rules! impl_field {
    ($($($type:ty),+ = |$bytes:ident| $decode:expr;)*) => {$($(
        impl Field for $type {
            fn from_bytes($bytes: &[u8]) -> Option<Self> {
                $decode
            }
        }
    )+)*};
}

impl_field! {
    bool = |bytes| Some(bytes == [1]);
    i32, i64 = |bytes| bytes.try_into().ok().map(Self::from_be_bytes);
    [u8; 16], [u8; 32] = |bytes| bytes.try_into().ok();
    Timestamp = |bytes| Self::from_unix_micros(i64::from_bytes(bytes)?.checked_add(POSTGRES_EPOCH_MICROS)?);
    DatasetId, FencingToken, TokenId = |bytes| i64::from_bytes(bytes).map(Self);
    Name, RunId, FeatureId, FeaturePrefix, ProcessName = |bytes| Some(Self(str::from_utf8(bytes).ok()?.into()));
    LockType, Operation, Cause, Role = |bytes| str::from_utf8(bytes).ok()?.parse().ok();
    LockKind = |bytes| LockType::from_bytes(bytes).map(Self::Lock).or_else(|| Field::from_bytes(bytes).map(Self::Permit));
    Mode = |is_exclusive| Some(if is_exclusive == [1] { Self::Exclusive } else { Self::Shared });
}

#[cfg(test)]
mod tests {
    use super::*;

    const INT4_OID: i32 = 23;

    fn encode_row(values: &[i32]) -> Vec<u8> {
        let fields = values.iter().flat_map(|&value| [INT4_OID, 4, value]);
        [values.len() as i32].into_iter().chain(fields).flat_map(i32::to_be_bytes).collect()
    }

    #[test]
    fn a_row_with_too_many_or_too_few_fields_is_rejected() {
        let unpack_pairs = |rows: &[&[i32]]| {
            let bytes = Vec::from_iter(rows.iter().flat_map(|row| encode_row(row)));
            unpack_bytes(&bytes, |fields| {
                Some((fields.read_required::<i32>()?, fields.read_required::<i32>()?))
            })
        };
        assert_eq!(unpack_pairs(&[&[1, 2], &[3, 4]]), Some(vec![(1, 2), (3, 4)]));
        assert_eq!(unpack_pairs(&[&[1, 2, 3]]), None);
        assert_eq!(unpack_pairs(&[&[1], &[3, 4]]), None);
    }
}
