//! Helpers for background tasks and for CPU-bound work on the async runtime.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::task::JoinHandle;

/// Processing this many items takes about a millisecond.
const MAX_INLINE_ITEMS: usize = 4000;
/// `EX_SOFTWARE` in `sysexits.h`.
const PANIC_EXIT_CODE: i32 = 70;

/// Spawns a task that the service cannot work without. If the task panics, the process exits, so that
/// it is restarted instead of appearing healthy.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(async {
        if AssertUnwindSafe(task).catch_unwind().await.is_err() {
            std::process::exit(PANIC_EXIT_CODE);
        }
    })
}

/// Runs `work`. If `item_count` is large, this thread's other tasks first move to another thread.
pub fn block_if_large<T>(item_count: usize, work: impl FnOnce() -> T) -> T {
    if item_count > MAX_INLINE_ITEMS { tokio::task::block_in_place(work) } else { work() }
}

#[cfg(test)]
mod tests {
    use std::{env, process::Command, time::Duration};

    /// The test runs itself in a child process, in which the task panics.
    #[tokio::test]
    async fn a_background_task_that_panics_stops_the_process() {
        if env::var_os("PANIC_IN_A_TASK").is_some() {
            super::spawn(async { panic!("simulated bug") });
            return tokio::time::sleep(Duration::from_secs(10)).await;
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.arg("a_background_task_that_panics").env("PANIC_IN_A_TASK", "1");
        assert_eq!(child.output().unwrap().status.code(), Some(70));
    }
}
