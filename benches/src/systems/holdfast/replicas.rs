//! A job behind a load balancer, which sends each request to one of two instances at random.

use anyhow::Result;

use super::Holdfast;
use super::job::{Job, LockEntry};
use crate::ids;
use crate::systems::QueueClient;

pub struct BalancedJob([Job; 2]);

impl BalancedJob {
    pub fn new(instances: [&Holdfast; 2]) -> Self {
        let process = ids::allocate_name();
        Self(instances.map(|instance| instance.create_named_job(process.clone())))
    }

    fn choose_instance(&mut self) -> &mut Job {
        &mut self.0[fastrand::usize(..2)]
    }
}

impl QueueClient for BalancedJob {
    type Grant = LockEntry;

    async fn wait_for_lock(&mut self, id: u64) -> Result<LockEntry> {
        let entry = LockEntry::exclusive(id);
        self.choose_instance().wait_for_locks(&[entry]).await.map(|()| entry)
    }

    async fn release_grant(&mut self, grant: LockEntry) -> Result<()> {
        self.choose_instance().release_locks(&[grant]).await
    }
}
