//! Assembles the routes and the middleware into routers.

use std::time::Duration;

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, Method, header},
    middleware::{Next, from_fn, from_fn_with_state},
    response::Response,
};
use tokio_util::sync::CancellationToken;
use tower_http::{
    compression::{
        CompressionLayer, CompressionLevel, Predicate,
        predicate::{NotForContentType, SizeAbove},
    },
    cors::CorsLayer,
};
use utoipa::OpenApi;

use super::{
    admin, curation,
    error::ApiResult,
    fallback, features, openapi, pages,
    priority::HighPriorityRoutes,
    scoped_tokens, service,
    state::{ApiSettings, App, AppState},
    telemetry::{self, REQUEST_ID},
};
use crate::{
    auth::Authenticator,
    db::{self, Database},
};

/// Each path is declared once, on its handler, and is added to both the router and the spec.
pub(super) type Routes = utoipa_axum::router::OpenApiRouter<App>;

pub struct Routers {
    pub all_routes: Router,
    /// For connections that exceed the connection limit. Every other route responds with a 503.
    pub high_priority_only: Router,
}

/// Watch streams and waiting acquires end when `shutdown` is cancelled.
pub fn build_routers(
    database: &Database,
    auth: Authenticator,
    settings: ApiSettings,
    shutdown: CancellationToken,
) -> Routers {
    telemetry::initialize_failure_counters();
    let (router, spec) = Routes::with_openapi(openapi::BaseSpec::openapi())
        .merge(curation::build_routes())
        .merge(features::build_routes())
        .merge(admin::build_routes())
        .merge(scoped_tokens::build_routes())
        .merge(service::build_routes())
        .split_for_parts();
    let high_priority_routes = HighPriorityRoutes::from_spec(&spec);
    let app = AppState::start(database, auth, settings, high_priority_routes, shutdown);
    let router = router
        .merge(pages::build_router(app, openapi::render_yaml(spec)))
        .fallback(fallback::reject_unknown_route)
        .method_not_allowed_fallback(fallback::reject_unsupported_method);
    let priority_filter = from_fn_with_state(app, require_high_priority);
    Routers {
        all_routes: add_middleware(router.clone(), app),
        high_priority_only: add_middleware(router.layer(priority_filter), app),
    }
}

fn add_middleware(router: Router<App>, app: App) -> Router {
    let router = match app.settings.cors_origins.as_slice() {
        [] => router,
        origins => router.layer(build_cors_layer(origins.to_vec())),
    };
    router.layer((from_fn(telemetry::observe_request), build_compression_layer())).with_state(app)
}

async fn require_high_priority(app: App, request: Request, next: Next) -> ApiResult<Response> {
    if app.high_priority_routes.contains(&request) {
        return Ok(next.run(request).await);
    }
    Err(db::Error::LimitExceeded("connections").into())
}

/// Event streams are not compressed, because the encoder would buffer their events.
fn build_compression_layer() -> CompressionLayer<impl Predicate> {
    let predicate = SizeAbove::new(4096).and(NotForContentType::SSE).and(NotForContentType::IMAGES);
    CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(predicate)
}

fn build_cors_layer(origins: Vec<HeaderValue>) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE, REQUEST_ID])
        .expose_headers([header::LINK, header::RETRY_AFTER, REQUEST_ID])
        .max_age(Duration::from_mins(10))
}
