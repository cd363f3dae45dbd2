//! The curation routes that no `Workload` covers.

use anyhow::Result;
use clap::ValueEnum;

use super::run_client::RunClient;
use super::{BULK_CLIENT_COUNT, PAGE_SIZE, Pass, SINGLE_ID_CLIENT_COUNT};
use crate::load::Measurement;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum CurationRoute {
    /// `held`
    Held,
    /// acquire + force release
    ForceRelease,
    /// read 100 ids in the URL
    ReadList,
    /// bulk refresh of 500
    BulkRefresh,
    /// active list, a page of 100
    ActivePage,
    /// active list, one holder's 500
    ActiveHolder,
    /// active list, unfiltered (locks per second)
    ActiveAll,
    /// refresh a run of 5
    SmallRunRefresh,
    /// refresh a run of 3,000
    LargeRunRefresh,
    /// acquire + release a run of 5
    SmallRunCycle,
    /// acquire + release a run of 3,000
    LargeRunCycle,
}

impl CurationRoute {
    pub fn get_client_count(self) -> usize {
        match self {
            Self::ActiveAll => 1,
            _ if self.get_locks_per_client() >= PAGE_SIZE => BULK_CLIENT_COUNT,
            _ => SINGLE_ID_CLIENT_COUNT,
        }
    }

    fn get_locks_per_client(self) -> usize {
        match self {
            Self::Held | Self::ForceRelease => 1,
            Self::SmallRunRefresh | Self::SmallRunCycle => 5,
            Self::ReadList | Self::ActivePage => PAGE_SIZE,
            Self::BulkRefresh | Self::ActiveHolder => 500,
            Self::LargeRunRefresh | Self::LargeRunCycle => 3000,
            Self::ActiveAll => 25_000,
        }
    }

    pub async fn measure_rate(self, pass: &Pass<'_>) -> Result<Measurement> {
        let mut clients = Vec::new();
        for _ in 0..self.get_client_count() {
            clients.push(RunClient::new(pass.service, self.get_locks_per_client()).await?);
        }
        let live_count = pass.background_count + clients.len() * self.get_locks_per_client();

        let send_request = async |client: &mut RunClient| {
            let RunClient { curator, sorted_ids, .. } = client;
            match self {
                Self::Held => client.check_held().await,
                Self::ForceRelease => client.force_release_and_reacquire().await,
                Self::ReadList => client.read_locks_by_url().await,
                Self::BulkRefresh => curator.refresh_locks(sorted_ids).await,
                Self::ActivePage => {
                    curator.list_active_locks(&format!("limit={PAGE_SIZE}"), PAGE_SIZE).await
                }
                Self::ActiveHolder => {
                    let query = format!("lockedBy={}", curator.name);
                    curator.list_active_locks(&query, sorted_ids.len()).await
                }
                Self::ActiveAll => curator.list_active_locks("", live_count).await,
                Self::SmallRunRefresh | Self::LargeRunRefresh => {
                    curator.refresh_run(sorted_ids).await
                }
                Self::SmallRunCycle | Self::LargeRunCycle => {
                    curator.release_run(sorted_ids).await?;
                    curator.acquire_locks(sorted_ids).await
                }
            }
        };
        let mut measurement = pass.measure_operation(&mut clients, send_request).await?;

        if self == Self::ActiveAll {
            measurement.rate *= live_count as f64;
        }
        for RunClient { curator, sorted_ids, .. } in &mut clients {
            curator.release_run(sorted_ids).await?;
        }
        Ok(measurement)
    }
}
