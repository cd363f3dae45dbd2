//! Fixtures and helpers that all integration tests share.

mod client;
mod curation;
mod events;
mod holds;
mod instance;
mod job;
mod metrics;
mod pooler;
mod postgres;
mod replies;
mod scoped;
mod socket;
mod sql;

use std::time::{Duration, Instant};

pub use self::{
    client::*, curation::*, events::*, holds::*, instance::*, job::*, metrics::*, pooler::*,
    postgres::*, replies::*, scoped::*, socket::*, sql::*,
};

/// The longest that a test waits for an event. It stops a test that hangs, and is no assertion on
/// speed.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Creates a database, and starts one instance on it.
pub async fn start_service() -> (TestDatabase, Instance) {
    start_service_with_env(&[]).await
}

/// Like [`start_service`], with additional environment `variables` for the instance.
pub async fn start_service_with_env(variables: &[(&str, &str)]) -> (TestDatabase, Instance) {
    let database = TestDatabase::new().await;
    let mut command = Instance::build_command(&database.url());
    (database, Instance::spawn(command.envs(variables.iter().copied())).await)
}

/// Creates a database, and starts two instances on it.
pub async fn start_two_instances() -> (TestDatabase, [Instance; 2]) {
    let (database, first) = start_service().await;
    let second = Instance::start(&database.url()).await;
    (database, [first, second])
}

/// Polls `condition` until it is true. Panics with `description` after [`TEST_TIMEOUT`].
pub async fn wait_until(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition().await {
        assert!(
            Instant::now() < deadline,
            "timed out after {TEST_TIMEOUT:?} waiting until {description}"
        );
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
