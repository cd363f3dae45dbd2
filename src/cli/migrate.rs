//! `holdfast migrate`: installs or upgrades the schema, and exits.

use super::{output::print_line, storage::StorageArgs};
use crate::server;

#[derive(clap::Args)]
#[command(after_help = "Environment:\n  \
    DATABASE_URL  The PostgreSQL to use. Without it, holdfast uses its own.")]
pub struct Args {
    #[command(flatten)]
    storage: StorageArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    server::migrate_database(&args.storage.into_settings()).await?;
    print_line("the holdfast schema is up to date")
}
