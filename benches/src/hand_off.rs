//! The hand-off workloads: many clients queue for one lock, and each release grants it to the next.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures_util::future::try_join_all;

use crate::ids;
use crate::load::{self, Measurement};
use crate::systems::QueueClient;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum HandOff {
    /// hand-off, held for 2 ms
    Held16,
    /// hand-off, held for 2 ms
    Held64,
    /// hand-off, held for 2 ms
    Held500,
    /// hand-off, released immediately
    Immediate16,
    /// hand-off, released immediately
    Immediate64,
    /// hand-off, released immediately
    Immediate500,
}

impl HandOff {
    pub fn get_client_count(self) -> usize {
        match self {
            Self::Held16 | Self::Immediate16 => 16,
            Self::Held64 | Self::Immediate64 => 64,
            Self::Held500 | Self::Immediate500 => 500,
        }
    }

    pub fn has_hold_time(self) -> bool {
        matches!(self, Self::Held16 | Self::Held64 | Self::Held500)
    }

    pub async fn measure_rate<Client: QueueClient>(
        self,
        server_pids: &[i32],
        create_client: impl AsyncFn() -> Result<Client>,
        duration: Duration,
    ) -> Result<Measurement> {
        let clients = (0..self.get_client_count()).map(|_| create_client());
        let mut clients = try_join_all(clients).await?;
        let (id, is_held) = (ids::allocate_id(), Cell::new(false));
        load::measure_closed_loop(server_pids, &mut clients, duration, async |client| {
            let grant = client.wait_for_lock(id).await?;
            ensure!(!is_held.replace(true), "two clients hold lock {id} at the same time");
            self.hold_lock().await?;
            is_held.set(false);
            client.release_grant(grant).await
        })
        .await
    }

    async fn hold_lock(self) -> Result<()> {
        if self.has_hold_time() {
            // tokio's own sleep would add up to a millisecond.
            tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(2))).await?;
        } else {
            // Yielding lets the other clients run, so that a second grant would be detected.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
