//! Databases and instances of other releases.

mod concurrent_writes;
mod fixtures;
mod format_1;
mod format_2;
mod hold_columns;
mod publications;
mod rolling;
mod schema_file;
mod versions;
