//! Serves the console, the OpenAPI spec and Swagger UI, all of which are embedded in the binary.

use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::Path,
    http::{HeaderValue, header},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::get,
};
use tower_http::set_header::SetResponseHeaderLayer;
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{
    App,
    error::{ApiError, ApiResult},
    response::{Json, TypedBody},
};
use crate::{auth::Oidc, wire::Reason};

#[derive(rust_embed::Embed)]
#[folder = "console/public"]
struct ConsoleFiles;

/// The client library, which the console imports by its path in the repository.
#[derive(rust_embed::Embed)]
#[folder = "clients/javascript/src"]
#[prefix = "clients/javascript/src/"]
struct ClientLibraryFiles;

pub fn build_router(app: App, spec: String) -> Router<App> {
    let set_header =
        |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    let oidc = app.auth.oidc.as_ref();
    let policy = move |_: &Response| Some(build_console_policy(oidc));
    let spec = Bytes::from(spec);
    let swagger_config = Config::from("../openapi.yaml").validator_url("none").use_base_layout();
    Router::new()
        .route("/", get(async || serve_console_file("index.html")))
        .route(
            "/console/sign-on.json",
            get(async move || Json(oidc.and_then(Oidc::console_client))),
        )
        .route(
            "/console/{*file}",
            get(async |file: Result<Path<String>, _>| {
                serve_console_file(file.as_ref().map_or("", |file| file))
            }),
        )
        .layer(SetResponseHeaderLayer::overriding(header::CONTENT_SECURITY_POLICY, policy))
        .layer(set_header(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(set_header(header::CACHE_CONTROL, "no-cache"))
        .route("/openapi.yaml", get(async || TypedBody("application/yaml", spec.into())))
        .merge(
            Router::from(SwaggerUi::new("/docs").config(swagger_config))
                .layer(map_response(make_redirect_relative))
                .layer(map_response(replace_page_title)),
        )
}

/// Builds a Content-Security-Policy that allows requests only to the service and the sign-on
/// provider.
fn build_console_policy(oidc: Option<&Oidc>) -> HeaderValue {
    let mut allowed_origins = vec!["'self'".to_owned()];
    allowed_origins.extend(oidc.into_iter().flat_map(Oidc::get_console_origins));
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src {}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        allowed_origins.join(" ")
    );
    policy.try_into().expect("origins are ASCII")
}

/// Swagger UI redirects `/docs` to the absolute path `/docs/`, which would drop a proxy's path
/// prefix.
async fn make_redirect_relative(mut response: Response) -> Response {
    if let Some(location) = response.headers_mut().get_mut(header::LOCATION) {
        *location = HeaderValue::from_static("docs/");
    }
    response
}

/// Swagger UI has no setting for its page title.
async fn replace_page_title(response: Response) -> Response {
    if response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_none_or(|content_type| content_type != "text/html")
    {
        return response;
    }
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let page = to_bytes(body, usize::MAX).await.expect("the page is in memory");
    let page = String::from_utf8_lossy(&page).replace(">Swagger UI<", ">API · holdfast<");
    Response::from_parts(head, page.into())
}

fn serve_console_file(name: &str) -> ApiResult<Response> {
    let not_found =
        || ApiError::new(Reason::NotFound, "the console has no such file; its start page is /");
    let file =
        ConsoleFiles::get(name).or_else(|| ClientLibraryFiles::get(name)).ok_or_else(not_found)?;
    let content_type = [(header::CONTENT_TYPE, file.metadata.mimetype())];
    Ok((content_type, Body::from(file.data.clone())).into_response())
}
