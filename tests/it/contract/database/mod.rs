//! The API behaves the same whatever the database's settings, statistics and concurrent load.

mod growth;
mod hot_feature;
mod internal_errors;
mod late_refreshes;
mod request_isolation;
mod search_path;
mod settings;
