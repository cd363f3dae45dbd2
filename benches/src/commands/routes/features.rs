//! The feature routes that no `Workload` covers.

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::{BULK_CLIENT_COUNT, PAGE_SIZE, Pass, SINGLE_ID_CLIENT_COUNT};
use crate::http::Connection;
use crate::ids;
use crate::load::Measurement;
use crate::systems::holdfast::envelope::Envelope;
use crate::systems::holdfast::job::{FeatureStatus, Job, LockEntry};

#[derive(Clone, Copy, ValueEnum)]
pub enum FeatureRoute {
    /// feature status
    Status,
    /// feature status of 1,000
    Query,
    /// feature operations
    Operations,
    /// check one feature
    Check,
    /// check 1,000 features
    BulkCheck,
    /// refused feature lock, all on one feature
    Conflict,
    /// refresh a feature lock
    Refresh,
    /// refresh a 200-feature job
    JobRefresh,
    /// lock + release a 200-feature job
    JobCycle,
    /// shared lock + release, all on one feature
    SharedHotKey,
    /// locked features, a page of 100
    AdminPage,
}

/// A job that holds exclusive locks on `ids`.
struct Client {
    job: Job,
    admin: Connection,
    ids: Vec<u64>,
    entries: Vec<LockEntry>,
}

impl FeatureRoute {
    pub fn get_client_count(self) -> usize {
        if self.get_locks_per_client() == 1 { SINGLE_ID_CLIENT_COUNT } else { BULK_CLIENT_COUNT }
    }

    fn get_locks_per_client(self) -> usize {
        match self {
            Self::Query | Self::BulkCheck => 1000,
            Self::JobRefresh | Self::JobCycle => 200,
            Self::AdminPage => PAGE_SIZE,
            _ => 1,
        }
    }

    pub async fn measure_rate(self, pass: &Pass<'_>) -> Result<Measurement> {
        let mut clients = Vec::new();
        for _ in 0..=self.get_client_count() {
            let (mut job, admin) = (pass.service.create_job(), pass.service.connect_as_admin());
            let ids = ids::allocate_ids(self.get_locks_per_client());
            let entries = LockEntry::build_list(&ids, LockEntry::exclusive);
            job.acquire_locks(&entries).await?;
            clients.push(Client { job, admin, ids, entries });
        }
        // The first client is not measured. It holds the lock that `Conflict` requests.
        let conflicting_entry = clients[0].entries[0];
        let shared_entry = LockEntry::shared(ids::allocate_id());

        let send_request = async |Client { job, admin, ids, entries }: &mut Client| match self {
            Self::Status => job.read_locked_feature(ids[0]).await,
            Self::Query => job.query_locked_features(ids).await.map(drop),
            Self::Operations => job.read_operations(ids[0]).await,
            Self::Check | Self::BulkCheck => job.check_operation(ids).await,
            Self::Conflict => job.expect_conflicts(&[conflicting_entry]).await,
            Self::Refresh | Self::JobRefresh => job.refresh_locks(entries).await,
            Self::JobCycle => {
                job.release_locks(entries).await?;
                job.acquire_locks(entries).await
            }
            Self::SharedHotKey => job.cycle_locks(&[shared_entry]).await,
            Self::AdminPage => list_locked_features(admin).await,
        };
        let measurement = pass.measure_operation(&mut clients[1..], send_request).await?;

        for Client { job, entries, .. } in &mut clients {
            job.release_locks(entries).await?;
        }
        Ok(measurement)
    }
}

async fn list_locked_features(admin: &mut Connection) -> Result<()> {
    let response = admin.get(format_args!("/v1/admin/feature-locks?limit={PAGE_SIZE}")).await?;
    let Envelope::<Vec<FeatureStatus>> { data } = response.expect_json(200)?;
    ensure!(data.len() == PAGE_SIZE, "expected a page of {PAGE_SIZE} features, got {}", data.len());
    data.iter().try_for_each(FeatureStatus::expect_locked)
}
