//! The routes for the caller's identity, the database's clock, metrics and health checks.

use super::prelude::*;
use crate::{db::Priority, metrics::METRICS};

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(get_me))
        .routes(routes!(get_time))
        .routes(routes!(get_metrics))
        .routes(routes!(check_live))
        .routes(routes!(check_ready))
}

/// Get the caller's name and roles
#[utoipa::path(
    get, path = "/v1/me", tag = "service",
    responses((status = 200, description = "The token's name and roles", body = Me))
)]
async fn get_me(Viewer(caller): Viewer, _: Input) -> ApiResult<Json<Me>> {
    let role = *caller.roles.last().expect("every caller has a role");
    Ok(Json(Me { name: caller.name.clone(), role, roles: caller.roles.clone() }))
}

/// Get the database's time, which determines when leases expire
#[utoipa::path(
    get, path = "/v1/time", tag = "service",
    responses((status = 200, description = "The database's time", body = Clock))
)]
async fn get_time(app: App, _: Viewer, _: Input) -> ApiResult<Json<Clock>> {
    Ok(Json(Clock { now: app.database.read_clock(Priority::Low).await? }))
}

/// Scrape this instance's metrics
///
/// Accepts any token except a scoped one, even while the database is down.
#[utoipa::path(
    get, path = "/metrics", tag = "service",
    responses((
        status = 200, description = "Prometheus text", body = String, content_type = "text/plain",
        example = "# TYPE holdfast_watchers gauge\nholdfast_watchers 2\n"
    ))
)]
async fn get_metrics(app: App, _: MetricsReader, _: Input) -> TypedBody {
    app.lock_stats.update_gauges().await;
    METRICS.longest_wait.set(app.features.get_longest_wait().as_secs_f64());
    TypedBody("text/plain; version=0.0.4; charset=utf-8", METRICS.encode_text().into())
}

/// Check whether the process is running
#[utoipa::path(
    get, path = "/healthz", tag = "service", security(()),
    responses((status = 200, description = "The process is running", body = Health)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn check_live() -> ApiResult<Json<Health>> {
    Ok(Json(Health { status: "ok" }))
}

/// Check whether the database accepts durable writes
#[utoipa::path(
    get, path = "/readyz", tag = "service", security(()),
    responses((status = 200, description = "The instance is ready", body = Health))
)]
async fn check_ready(app: App) -> ApiResult<Json<Health>> {
    app.database.check_ready().await?;
    Ok(Json(Health { status: "ok" }))
}
