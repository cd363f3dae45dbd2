//! Generates process names, each of which identifies one execution of a job.

use crate::domain::ProcessName;

/// Returns `PREFIX-PID-RANDOM`. The 64 random bits make the name unique across hosts.
pub fn generate_process_name(prefix: &str) -> anyhow::Result<ProcessName> {
    Ok(format!("{prefix}-{}-{:016x}", std::process::id(), getrandom::u64()?).parse()?)
}
