//! The route that issues scoped tokens.

use axum::http::StatusCode;

use super::prelude::*;

pub fn build_routes() -> Routes {
    Routes::new().routes(routes!(issue_scoped_token))
}

/// Issue a short-lived token for named datasets and features
///
/// An agent may grant access to datasets, an application may grant a viewer access to features, and
/// an admin may grant both. The token can access only the ids that the request lists. It stops
/// working when it expires, or when the caller's own token expires or is revoked.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "service", request_body = ScopedTokenRequest,
    responses((status = 201, description = "The token", body = ScopedToken))
)]
async fn issue_scoped_token(
    app: App,
    caller: TokenIssuer,
    Input { body, .. }: Input<EmptyInput, ScopedTokenRequest>,
) -> ApiResult<(StatusCode, Json<ScopedToken>)> {
    let datasets = match (body.dataset_ids, body.all_datasets.unwrap_or(false)) {
        (ids, false) => Some(ids.unwrap_or_default()),
        (None, true) => None,
        (Some(_), true) => {
            let error = "pass datasetIds or allDatasets: true, not both";
            return Err(ApiError::invalid_argument("allDatasets", error));
        }
    };
    let grant =
        ScopedTokenGrant::new(body.name, body.role, datasets, body.feature_ids.unwrap_or_default())
            .map_err(|error| ApiError::invalid_argument("featureIds", error))?;
    caller.authorize_grant(&grant)?;
    let (auth, ttl) = (&app.auth, body.ttl_seconds.unwrap_or_default());
    let (secret, expires_at) =
        auth.scoped_tokens.issue_token(&auth.api_tokens, &caller.0, grant, ttl).await?;
    Ok((
        StatusCode::CREATED,
        Json(ScopedToken { token: secret.expose_secret().into(), expires_at }),
    ))
}
