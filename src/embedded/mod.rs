//! The local PostgreSQL, which holdfast runs when `DATABASE_URL` is not set. It uses the system's
//! binaries, and listens only on a Unix socket in a private directory.

mod binaries;
mod cluster;
mod crash_cleanup;
mod data_dir;
mod ephemeral;
mod process;

pub use binaries::Binaries;
pub use cluster::Durability;
pub use data_dir::{DataDir, DataDirLock};
pub use ephemeral::{EphemeralDir, WATCHDOG_SUBCOMMAND, run_watchdog};
pub use process::LocalPostgres;
