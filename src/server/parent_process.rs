//! Detects the exit of the process that started this one.

use std::time::Duration;

use nix::unistd::{Pid, getpid, getppid, getsid};
use tokio_util::sync::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Cancels `shutdown` when the parent process exits. This polls the parent's id, because Linux's
/// `PR_SET_PDEATHSIG` also fires when only the parent's spawning thread ends.
pub fn cancel_on_parent_exit(shutdown: CancellationToken) {
    let parent_pid = getppid();
    let was_orphaned = is_adoptive_parent(parent_pid);
    tokio::spawn(async move {
        while !was_orphaned && getppid() == parent_pid {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        tracing::info!("shutting down, because the parent process has exited");
        shutdown.cancel();
    });
}

/// Detects a parent that exited before this process first read its id. A process inherits its
/// parent's session, so unless it leads a new session, a parent in another one has adopted it.
fn is_adoptive_parent(parent_pid: Pid) -> bool {
    let (Ok(session), Ok(parent_session)) = (getsid(None), getsid(Some(parent_pid))) else {
        return false;
    };
    session != getpid() && session != parent_session
}
