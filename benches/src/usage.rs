//! CPU time and memory use, read from `/proc`.

use anyhow::{Context, Result};
use procfs::process::{ClearRefs, Process, Stat};

use crate::processes::list_descendants;

/// User and system CPU time together, in seconds.
#[derive(Clone, Copy)]
pub struct CpuTime {
    pub driver: f64,
    pub server: f64,
    /// All descendants of the server, running or exited. For holdfast, that is PostgreSQL.
    pub children: f64,
}

impl CpuTime {
    /// Reads the CPU time that each process has used since it started.
    pub fn read_total(server_pids: &[i32]) -> Result<Self> {
        let to_seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let servers = server_pids.iter().map(|&pid| Process::new(pid)?.stat());
        let servers: Vec<Stat> = servers.collect::<Result<_, _>>()?;
        let children = list_descendants(server_pids)?;
        let exited_ticks =
            servers.iter().chain(&children).map(|stat| (stat.cutime + stat.cstime).unsigned_abs());
        Ok(Self {
            driver: to_seconds(count_ticks(&Process::myself()?.stat()?)),
            server: to_seconds(servers.iter().map(count_ticks).sum()),
            children: to_seconds(children.iter().map(count_ticks).chain(exited_ticks).sum()),
        })
    }

    /// Returns the time used since `earlier`, divided by `operation_count`.
    pub fn compute_average_since(self, earlier: Self, operation_count: usize) -> Self {
        let divisor = operation_count as f64;
        Self {
            driver: (self.driver - earlier.driver) / divisor,
            server: (self.server - earlier.server) / divisor,
            children: (self.children - earlier.children) / divisor,
        }
    }
}

/// Returns the CPU time of one process, without its children, in clock ticks.
fn count_ticks(stat: &Stat) -> u64 {
    stat.utime + stat.stime
}

/// Returns the peak resident set size of a process in bytes, and resets that peak.
pub fn take_peak_rss(pid: i32) -> Result<u64> {
    let process = Process::new(pid)?;
    let kibibytes = process.status()?.vmhwm.with_context(|| format!("process {pid} has exited"))?;
    process.clear_refs(ClearRefs::PeakRSS)?;
    Ok(kibibytes * 1024)
}

/// Returns the current resident set size of a process in bytes.
pub fn read_rss(pid: i32) -> Result<u64> {
    Ok(Process::new(pid)?.statm()?.resident * procfs::page_size())
}
