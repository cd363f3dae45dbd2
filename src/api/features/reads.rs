//! The routes that read a feature's status and the operations that its locks block.

use crate::api::prelude::*;

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(get_feature_status))
        .routes(routes!(query_feature_status))
        .routes(routes!(get_feature_operations))
        .routes(routes!(check_operation))
}

async fn require_read_rights(
    app: App,
    caller: &Viewer,
    on_behalf_of: Option<Name>,
    features: &[FeatureId],
) -> ApiResult<()> {
    caller.0.require_feature_prefix(features)?;
    if let Some(reader) = caller.resolve_reader(on_behalf_of)?
        && let Some(feature) = app.readers.find_first_denied(&reader, features).await?
    {
        let message =
            format!("{reader} may not read feature {feature}; an admin must grant read rights");
        return Err(ApiError::new(Reason::Forbidden, message));
    }
    Ok(())
}

/// Read a feature's lock counts
///
/// Requires read rights on the feature.
#[utoipa::path(
    get, path = "/v1/features/{id}/locks", tag = "features",
    params(("id" = FeatureId, Path), ReaderQuery),
    responses((status = 200, description = "Counts by type and mode", body = Status))
)]
async fn get_feature_status(
    app: App,
    caller: Viewer,
    PathValue(id): PathValue<FeatureId>,
    Input { query, .. }: Input<ReaderQuery>,
) -> ApiResult<Json<Status>> {
    let features = vec![id];
    require_read_rights(app, &caller, query.on_behalf_of, &features).await?;
    Ok(Json(app.features.get_statuses(features).await?.remove(0)))
}

/// Read many features' lock counts
///
/// Requires read rights on every feature.
#[utoipa::path(
    post, path = "/v1/feature-locks/query", tag = "features",
    params(ReaderQuery), request_body = Features,
    responses((status = 200, description = "A status for every id", body = StatusById))
)]
async fn query_feature_status(
    app: App,
    caller: Viewer,
    Input { query, body }: Input<ReaderQuery, Features>,
) -> ApiResult<Json<StatusById>> {
    require_read_rights(app, &caller, query.on_behalf_of, &body.feature_ids).await?;
    let statuses = app.features.get_statuses(body.feature_ids.into_vec()).await?;
    Ok(Json(statuses.into_iter().map(|status| (status.feature_id.clone(), status)).collect()))
}

/// Check which operations are allowed on a feature
///
/// The result is a snapshot: a lock can be acquired immediately afterwards.
/// Requires read rights on the feature.
#[utoipa::path(
    get, path = "/v1/features/{id}/operations", tag = "features",
    params(("id" = FeatureId, Path), OperationsQuery),
    responses((status = 200, description = "A verdict for each of the 14 operations", body = FeatureOperations))
)]
async fn get_feature_operations(
    app: App,
    caller: Viewer,
    PathValue(feature_id): PathValue<FeatureId>,
    Input { query, .. }: Input<OperationsQuery>,
) -> ApiResult<Json<FeatureOperations>> {
    require_read_rights(app, &caller, query.on_behalf_of, std::slice::from_ref(&feature_id))
        .await?;
    let process = query.process.map(|name| caller.0.qualify_process(name));
    let blocked = app
        .features
        .find_blocked_operations(vec![feature_id.clone()], None, process)
        .await?
        .remove(0);
    let operations = Operation::ALL
        .iter()
        .map(|&operation| (operation, Verdict::from(blocked.get_blocking_locks(operation))));
    Ok(Json(FeatureOperations {
        feature_id,
        operations: VerdictsByOperation(operations.collect()),
    }))
}

/// Check whether one operation is allowed on many features
///
/// The result is a snapshot: a lock can be acquired immediately afterwards.
/// Requires read rights on every feature.
#[utoipa::path(
    post, path = "/v1/feature-locks/check", tag = "features",
    params(ReaderQuery), request_body = OperationCheck,
    responses((status = 200, description = "A verdict for every id", body = VerdictsById))
)]
async fn check_operation(
    app: App,
    caller: Viewer,
    Input { query, body }: Input<ReaderQuery, OperationCheck>,
) -> ApiResult<Json<VerdictsById>> {
    require_read_rights(app, &caller, query.on_behalf_of, &body.feature_ids).await?;
    let process = body.process.map(|name| caller.0.qualify_process(name));
    let blocked = app
        .features
        .find_blocked_operations(body.feature_ids.to_vec(), Some(body.operation), process)
        .await?;
    let verdicts = blocked
        .iter()
        .map(|operations| Verdict::from(operations.get_blocking_locks(body.operation)));
    Ok(Json(body.feature_ids.iter().cloned().zip(verdicts).collect()))
}
