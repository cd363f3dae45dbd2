//! Builds calls to the routines in `sql/`, and decodes their results.
//!
//! Parameters and results use only built-in types, because sqlx would resolve any other type through
//! the search path.

use sqlx::{
    ColumnIndex, Decode, Postgres, Row,
    postgres::{PgArguments, PgRow},
};

use super::schema;

pub type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

/// Builds a query with `$1` bound to this instance's schema version, which every routine checks.
pub fn build_call(sql: &'static str) -> Query {
    sqlx::query(sql).bind(*schema::VERSION)
}

/// Decodes a column of a result that has one row.
pub fn decode_column<'r, T: Decode<'r, Postgres>>(
    rows: &'r [PgRow],
    column: impl ColumnIndex<PgRow>,
) -> sqlx::Result<T> {
    rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get_unchecked(column)
}

/// Binds one array for each listed field of `$rows`. The routine rebuilds the rows with `unnest`.
macro_rules! bind_columns {
    ($query:expr, $rows:expr; $($($field:ident).+),+) => {
        $query$(.bind(Vec::from_iter($rows.iter().map(|row| &row$(.$field)+))))+
    };
}

pub(crate) use bind_columns;
