//! Listing a server's processes, and pausing them while another server is measured.

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::{Stat, all_processes};

/// Lists the descendants of `root_pids`, with each parent before its children.
pub fn list_descendants(root_pids: &[i32]) -> Result<Vec<Stat>> {
    // Errors are skipped, because a process may exit while the list is being read.
    let mut candidates: Vec<Stat> =
        all_processes()?.filter_map(|process| process.ok()?.stat().ok()).collect();
    let (mut descendants, mut parent_pids) = (Vec::new(), root_pids.to_vec());
    while let Some(parent_pid) = parent_pids.pop() {
        let children: Vec<_> = candidates.extract_if(.., |stat| stat.ppid == parent_pid).collect();
        parent_pids.extend(children.iter().map(|child| child.pid));
        descendants.extend(children);
    }
    Ok(descendants)
}

/// Keeps a server's processes stopped until it is dropped, so that the server's background work
/// does not run while another server is measured.
pub struct PauseGuard {
    pids: Vec<i32>,
}

impl PauseGuard {
    pub fn new(server_pids: &[i32]) -> Result<Self> {
        let descendant_pids = list_descendants(server_pids)?.into_iter().map(|stat| stat.pid);
        let pids: Vec<_> = server_pids.iter().copied().chain(descendant_pids).collect();
        pids.iter().for_each(|&pid| _ = kill(Pid::from_raw(pid), Signal::SIGSTOP));
        Ok(Self { pids })
    }
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        self.pids.iter().rev().for_each(|&pid| _ = kill(Pid::from_raw(pid), Signal::SIGCONT));
    }
}
