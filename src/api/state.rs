//! The state that all handlers share.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::{FromRef, FromRequestParts},
    http::{HeaderValue, request::Parts},
};
use tokio_util::sync::CancellationToken;

use super::priority::HighPriorityRoutes;
use crate::{
    auth::Authenticator,
    db::Database,
    repo::{CurationLocks, FeatureLocks, LockStatsCollector, Notifier, ReadRightsRepository},
};

pub struct ApiSettings {
    pub cors_origins: Vec<HeaderValue>,
    /// Maximum time for a request's body to arrive.
    pub body_timeout: Duration,
    /// Time between the keep-alive comments of a watch stream.
    pub watch_keepalive_interval: Duration,
}

/// The state lives as long as the process, so requests share it without reference counting.
pub(super) type App = &'static AppState;

pub(super) struct AppState {
    pub database: Database,
    pub auth: Authenticator,
    pub curation: CurationLocks,
    pub features: FeatureLocks,
    pub readers: ReadRightsRepository,
    pub lock_stats: LockStatsCollector,
    pub settings: ApiSettings,
    pub high_priority_routes: HighPriorityRoutes,
    /// Cancelled when the instance starts to shut down.
    pub shutdown: CancellationToken,
}

impl AppState {
    /// Starts the repositories' background tasks, and leaks the state.
    pub fn start(
        database: &Database,
        auth: Authenticator,
        settings: ApiSettings,
        high_priority_routes: HighPriorityRoutes,
        shutdown: CancellationToken,
    ) -> App {
        let notifications = Notifier::start(database);
        Box::leak(Box::new(Self {
            database: database.clone(),
            auth,
            curation: CurationLocks::start(database, &notifications),
            features: FeatureLocks::start(database, &notifications),
            readers: ReadRightsRepository::start(database),
            lock_stats: LockStatsCollector::new(database),
            settings,
            high_priority_routes,
            shutdown,
        }))
    }
}

impl FromRequestParts<App> for App {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, app: &App) -> Result<Self, Infallible> {
        Ok(app)
    }
}

impl FromRef<App> for &'static Authenticator {
    fn from_ref(app: &App) -> Self {
        &app.auth
    }
}
