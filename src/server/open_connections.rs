//! The connections that are being served, and the eviction of idle ones at the connection limit.

use std::time::Duration;

use tokio::task::AbortHandle;
use tokio_util::task::TaskTracker;

use super::activity::Activity;

/// A connection that was used more recently may have a request in transit, which eviction would
/// lose.
const MIN_IDLE_TIME_FOR_EVICTION: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct OpenConnections {
    tasks: TaskTracker,
    /// May include closed connections, which `spawn` removes periodically.
    entries: Vec<(Activity, AbortHandle)>,
}

impl OpenConnections {
    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    pub fn spawn(&mut self, activity: Activity, task: impl Future<Output = ()> + Send + 'static) {
        if self.entries.len() > 2 * self.count() {
            self.entries.retain(|(_, task)| !task.is_finished());
        }
        self.entries.push((activity, self.tasks.spawn(task).abort_handle()));
    }

    /// Closes the connection that has been idle longest. Returns false if none is eligible.
    pub fn evict_idle_connection(&mut self) -> bool {
        let open = self.entries.iter().enumerate().filter(|(_, (_, task))| !task.is_finished());
        let idle =
            open.filter_map(|(index, (activity, _))| Some((activity.get_idle_start()?, index)));
        let longest_idle =
            idle.min().filter(|(since, _)| since.elapsed() >= MIN_IDLE_TIME_FOR_EVICTION);
        let Some((_, index)) = longest_idle else { return false };
        let (_, task) = self.entries.swap_remove(index);
        task.abort();
        true
    }

    pub async fn wait_until_closed(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
