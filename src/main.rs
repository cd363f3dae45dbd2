//! The `holdfast` binary: builds the async runtime and runs the command line.

use std::{process::ExitCode, thread::available_parallelism};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::io::Result<ExitCode> {
    // One core is left for the kernel's network work, or a local PostgreSQL.
    let worker_count = available_parallelism().map_or(1, |cores| 1.max(cores.get() - 1));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(worker_count)
        // Each thread that handles a large request retains its own allocator heap, so they are
        // limited.
        .max_blocking_threads(2 + worker_count)
        .enable_all()
        .build()?;
    Ok(runtime.block_on(holdfast::cli::run()))
}
