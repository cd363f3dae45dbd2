//! A holder that refreshes its leases throughout the test. Their TTL is longer than any one fault,
//! so none may be lost.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::clients::ClientPool;
use crate::faults::load_isolation::heartbeats::RefreshRoute;

pub const REFRESHED_TTL_SECONDS: u64 = 20;
const REFRESH_INTERVAL: Duration = Duration::from_millis(200);

/// Refreshes through `route`, alternating between the instances, until `stop` is cancelled. Returns
/// the number of successful refreshes.
pub async fn run_refresh_worker(
    clients: Arc<ClientPool>,
    route: RefreshRoute,
    stop: CancellationToken,
) -> u64 {
    let mut refresh_count = 0;
    for attempt in (0..).take_while(|_| !stop.is_cancelled()) {
        let request = route.build_request(&clients.get_client(attempt), REFRESHED_TTL_SECONDS);
        if let Some(reply) = clients.send_request(request).await {
            assert!(route.is_fully_refreshed(&reply), "{route:?} lost a lease: {}", reply.text);
            refresh_count += 1;
        }
        sleep(REFRESH_INTERVAL).await;
    }
    refresh_count
}
