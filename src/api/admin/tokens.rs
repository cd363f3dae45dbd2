//! The admin routes that manage API tokens.

use axum::{http::StatusCode, response::NoContent};

use crate::{api::prelude::*, db::Priority};

pub fn build_routes() -> Routes {
    Routes::new().routes(routes!(create_token, list_tokens)).routes(routes!(revoke_token))
}

/// Create a token
#[utoipa::path(
    post, path = "/v1/admin/tokens", tag = "admin", request_body = TokenRequest,
    responses((status = 201, description = "The token, with its secret", body = NewToken))
)]
async fn create_token(
    app: App,
    _: Admin,
    Input { body, .. }: Input<EmptyInput, TokenRequest>,
) -> ApiResult<(StatusCode, Json<NewToken>)> {
    let expires_at = match body.expires_at {
        Some(expires_at) => {
            let validated =
                expires_at.validate_expiry(app.database.read_clock(Priority::Low).await?);
            Some(validated.map_err(|error| ApiError::invalid_argument("expiresAt", error))?)
        }
        None => None,
    };
    let prefix = body.role.validate_feature_prefix(body.feature_prefix);
    let feature_prefix =
        prefix.map_err(|error| ApiError::invalid_argument("featurePrefix", error))?;
    let restrictions = TokenRestrictions { expires_at, feature_prefix };
    let (token, secret) =
        app.auth.api_tokens.create_token(body.name, body.role, restrictions).await?;
    Ok((
        StatusCode::CREATED,
        Json(NewToken { details: token, token: secret.expose_secret().into() }),
    ))
}

/// List the tokens, without their secrets
#[utoipa::path(
    get, path = "/v1/admin/tokens", tag = "admin",
    responses((status = 200, description = "Oldest first, expired ones included", body = TokenList))
)]
async fn list_tokens(app: App, _: Admin, _: Input) -> ApiResult<Json<TokenList>> {
    Ok(Json(TokenList { data: app.auth.api_tokens.list_tokens().await? }))
}

/// Revoke a token
///
/// It stops working on every instance within 5 s, and so do the scoped tokens that it issued.
#[utoipa::path(
    delete, path = "/v1/admin/tokens/{id}", tag = "admin", params(("id" = TokenId, Path)),
    responses((status = 204, description = "Revoked"))
)]
async fn revoke_token(
    app: App,
    _: Admin,
    PathValue(id): PathValue<TokenId>,
    _: Input,
) -> ApiResult<NoContent> {
    if !app.auth.api_tokens.revoke_token(id).await? {
        let message = format!("no token has the id {id}; GET /v1/admin/tokens lists them");
        return Err(ApiError::new(Reason::NotFound, message));
    }
    Ok(NoContent)
}
