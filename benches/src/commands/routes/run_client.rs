//! A curator whose run holds some datasets, with the requests that only `CurationRoute` sends.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::http::Connection;
use crate::ids;
use crate::lock::Lock;
use crate::systems::holdfast::Holdfast;
use crate::systems::holdfast::curator::{CURATION_LOCKS_PATH, Curator, format_lock_path};

pub struct RunClient {
    pub curator: Curator,
    pub sorted_ids: Vec<u64>,
    admin: Connection,
}

impl RunClient {
    pub async fn new(service: &Holdfast, dataset_count: usize) -> Result<Self> {
        let mut curator = service.create_curator().with_run();
        let mut sorted_ids = ids::allocate_ids(dataset_count);
        sorted_ids.sort_unstable();
        curator.acquire_locks(&sorted_ids).await?;
        Ok(Self { curator, sorted_ids, admin: service.connect_as_admin() })
    }

    /// Calls the `held` route for the first dataset, which must respond with `held: true`.
    pub async fn check_held(&mut self) -> Result<()> {
        #[derive(Deserialize)]
        struct HeldResponse {
            held: bool,
        }
        let (Curator { http, name, .. }, id) = (&mut self.curator, self.sorted_ids[0]);
        let target = format_args!("{}/held?username={name}", format_lock_path(id));
        let HeldResponse { held } = http.get(target).await?.expect_json(200)?;
        ensure!(held, "{name} holds dataset {id}, but the response has held=false");
        Ok(())
    }

    pub async fn force_release_and_reacquire(&mut self) -> Result<()> {
        #[derive(Deserialize)]
        struct ForceReleaseResponse<'a> {
            #[serde(borrow)]
            lock: Lock<'a>,
        }
        let id = self.sorted_ids[0];
        let target = format_args!("/v1/admin/datasets/{id}/curation/lock");
        let response = self.admin.send_request("DELETE", target, b"").await?;
        let ForceReleaseResponse { lock } = response.expect_json(200)?;
        lock.expect_held_by(id, &self.curator.name)?;
        self.curator.acquire_locks(&self.sorted_ids).await
    }

    pub async fn read_locks_by_url(&mut self) -> Result<()> {
        let id_list = self.sorted_ids.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let target = format_args!("{CURATION_LOCKS_PATH}?datasets={id_list}");
        let response = self.curator.http.get(target).await?;
        self.curator.expect_own_locks(&response, &self.sorted_ids)
    }
}
