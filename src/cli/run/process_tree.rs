//! Finds and stops this process's descendants, even those in another process group or session.

use std::{thread::sleep, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::deadline::BootInstant;
use crate::cli::output::print_diagnostic;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const SIGKILL_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes this process the parent of its orphaned descendants, so that it can still find them. Does
/// nothing outside Linux.
pub fn become_subreaper() {
    #[cfg(target_os = "linux")]
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

/// Reaps the adopted orphans that have exited. It does not reap `command_pid`, whose exit status
/// the caller needs.
#[cfg(target_os = "linux")]
pub fn reap_orphans(command_pid: Pid) {
    use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
    let peek_flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    while let Some(exited_pid) = waitid(Id::All, peek_flags).ok().and_then(|status| status.pid())
        && exited_pid != command_pid
    {
        let _ = waitpid(exited_pid, None);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn reap_orphans(_command_pid: Pid) {}

/// This may reap a child, so call it only after reading the command's exit status.
pub fn has_children() -> bool {
    use nix::sys::wait::{WaitPidFlag, waitpid};
    waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok()
}

/// Sends SIGTERM to every descendant, and SIGKILL to those still running at `kill_at`. Blocks until
/// none is running, or until `SIGKILL_TIMEOUT` after that.
pub fn stop_descendants(kill_at: BootInstant) {
    if BootInstant::now() < kill_at {
        // A suspended process handles SIGTERM only after SIGCONT.
        signal_descendants(&[Signal::SIGTERM, Signal::SIGCONT]);
    }
    while BootInstant::now() < kill_at && signal_descendants(&[]) > 0 {
        sleep(POLL_INTERVAL);
    }
    // SIGKILL is repeated, because a process can fork between the listing and the signal.
    let first_sigkill_at = BootInstant::now();
    while let running_count @ 1.. = signal_descendants(&[Signal::SIGKILL]) {
        if first_sigkill_at.elapsed() > SIGKILL_TIMEOUT {
            return print_diagnostic(format!(
                "{running_count} of the command's processes are still running \
                 {SIGKILL_TIMEOUT:?} after KILL"
            ));
        }
        sleep(POLL_INTERVAL);
    }
}

/// Sends `signals` to every descendant, and returns how many of them are not zombies. A parent is
/// signalled before its children, so that a script does not see one exit and start its next step.
fn signal_descendants(signals: &[Signal]) -> usize {
    let mut system = System::new().expect("sysinfo supports Linux and macOS");
    let no_details = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, no_details);
    let (mut parent_pids, mut running_count) =
        (vec![sysinfo::Pid::from_u32(std::process::id())], 0);
    while let Some(parent_pid) = parent_pids.pop() {
        let processes = system.processes().values();
        for child in processes.filter(|process| process.parent() == Some(parent_pid)) {
            for &signal in signals {
                let _ = kill(Pid::from_raw(child.pid().as_u32() as i32), signal);
            }
            running_count += usize::from(child.status() != ProcessStatus::Zombie);
            parent_pids.push(child.pid());
        }
    }
    running_count
}
