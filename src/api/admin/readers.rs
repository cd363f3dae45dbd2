//! The admin routes that manage read rights on features.

use axum::{http::request::Parts, response::NoContent, routing::get};

use crate::api::{
    paging::{self, List},
    prelude::*,
};

pub fn build_routes() -> Routes {
    let routes = Routes::new()
        .routes(routes!(grant_read_rights))
        .routes(routes!(revoke_read_rights))
        .routes(routes!(list_feature_readers))
        .routes(routes!(get_read_rights));
    // The paths `/grant` and `/revoke` shadow `/{reader}`, so readers with those names need their
    // own GET routes.
    ["grant", "revoke"].into_iter().fold(routes, |routes, name| {
        let reader = PathValue(name.parse().expect("a valid name"));
        let handler = async |app, admin, input| get_read_rights(app, admin, reader, input).await;
        routes.route(&format!("/v1/admin/feature-readers/{name}"), get(handler))
    })
}

fn parse_rights_change(change: RightsChange) -> ApiResult<(Name, ReadRights)> {
    let rights = match (change.feature_ids, change.all_features.unwrap_or(false)) {
        (Some(ids), false) => ReadRights::Features(ids.into_vec()),
        (ids, true) if ids.as_ref().is_none_or(|ids| ids.is_empty()) => ReadRights::AllFeatures,
        _ => {
            return Err(ApiError::invalid_argument(
                "featureIds",
                "pass either featureIds or allFeatures: true",
            ));
        }
    };
    Ok((change.reader, rights))
}

/// Grant read rights on features
#[utoipa::path(
    post, path = "/v1/admin/feature-readers/grant", tag = "admin", request_body = RightsChange,
    responses((status = 204, description = "Granted"))
)]
async fn grant_read_rights(
    app: App,
    _: Admin,
    Input { body, .. }: Input<EmptyInput, RightsChange>,
) -> ApiResult<NoContent> {
    let (reader, rights) = parse_rights_change(body)?;
    app.readers.grant_rights(&reader, &rights).await?;
    Ok(NoContent)
}

/// Revoke read rights
///
/// Revoking `allFeatures` removes every right. While a reader has `allFeatures`, single
/// features cannot be revoked.
#[utoipa::path(
    post, path = "/v1/admin/feature-readers/revoke", tag = "admin", request_body = RightsChange,
    responses((status = 204, description = "Revoked"))
)]
async fn revoke_read_rights(
    app: App,
    _: Admin,
    Input { body, .. }: Input<EmptyInput, RightsChange>,
) -> ApiResult<NoContent> {
    let (reader, rights) = parse_rights_change(body)?;
    if !app.readers.revoke_rights(&reader, &rights).await? {
        let error = format!(
            "{reader} has allFeatures; revoke allFeatures, then grant the features to keep"
        );
        return Err(ApiError::invalid_argument("featureIds", error));
    }
    Ok(NoContent)
}

/// List the readers that have read rights, ordered by name
#[utoipa::path(
    get, path = "/v1/admin/feature-readers", tag = "admin", params(ReadersQuery),
    responses((
        status = 200, description = "Feature counts, without feature ids", body = FeatureReaderList,
        headers(("Link" = String, description = "`rel=\"next\"`, if there are more than `limit` entries"))
    ))
)]
async fn list_feature_readers(
    app: App,
    _: Admin,
    request: Parts,
    Input { query, .. }: Input<ReadersQuery>,
) -> ApiResult<List<FeatureReader>> {
    let read_page = move |after, page_size| app.readers.list_readers(after, page_size);
    paging::list_items(app, request, query.after, query.limit, read_page, |entry| {
        entry.reader.clone()
    })
    .await
}

/// Get one reader's rights
#[utoipa::path(
    get, path = "/v1/admin/feature-readers/{reader}", tag = "admin", params(("reader" = Name, Path)),
    responses((status = 200, description = "The reader's rights, which may be empty", body = ReaderRights))
)]
async fn get_read_rights(
    app: App,
    _: Admin,
    PathValue(reader): PathValue<Name>,
    _: Input,
) -> ApiResult<Json<ReaderRights>> {
    let (all_features, feature_ids) = match app.readers.get_rights(&reader).await? {
        ReadRights::AllFeatures => (true, Vec::new()),
        ReadRights::Features(ids) => (false, ids),
    };
    Ok(Json(ReaderRights { reader, all_features, feature_ids }))
}
