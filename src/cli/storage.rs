//! The flags that select the database and size its connection pool.

use std::path::PathBuf;

use crate::server::StorageSettings;

#[derive(clap::Args)]
pub struct StorageArgs {
    /// Where the local PostgreSQL keeps its data, when DATABASE_URL is not set
    #[arg(long, env = "HOLDFAST_DATA_DIR", value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,
    /// The directory with PostgreSQL's `initdb` and `postgres`, if it is not a standard location
    #[arg(long, env = "HOLDFAST_POSTGRES_BIN", value_name = "DIR", global = true)]
    postgres_bin: Option<PathBuf>,
    /// Maximum number of database connections, at least 3
    #[arg(long, env = "HOLDFAST_MAX_CONNECTIONS", value_name = "COUNT", global = true)]
    #[arg(default_value = "24", value_parser = clap::value_parser!(u16).range(3..))]
    max_connections: u16,
}

impl StorageArgs {
    pub fn into_settings(self) -> StorageSettings {
        StorageSettings {
            database_url: read_secret_variable("DATABASE_URL"),
            data_dir: self.data_dir,
            postgres_bin: self.postgres_bin,
            max_connections: self.max_connections.into(),
        }
    }
}

/// Reads a secret from the environment. Secrets have no flags, because any user can read a command
/// line.
pub fn read_secret_variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
