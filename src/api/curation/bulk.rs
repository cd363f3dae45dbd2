//! The routes for the curation locks of many datasets at once.

use std::collections::BTreeMap;

use axum::http::request::Parts;

use super::writes;
use crate::api::{
    paging::{self, List},
    prelude::*,
};

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(query_locks))
        .routes(routes!(get_locks, acquire_locks))
        .routes(routes!(refresh_locks))
        .routes(routes!(release_locks))
        .routes(routes!(list_active_locks))
}

/// Read the locks of many datasets
#[utoipa::path(
    post, path = "/v1/datasets/curation/locks/query", tag = "curation", request_body = Datasets,
    responses((status = 200, description = "The locks of the datasets that are locked", body = LocksById))
)]
async fn query_locks(
    app: App,
    _: Viewer,
    Input { body, .. }: Input<EmptyInput, Datasets>,
) -> ApiResult<Json<LocksById>> {
    read_held_locks(app, body.dataset_ids).await
}

/// Read the locks of many datasets, listed in the URL
#[utoipa::path(
    get, path = "/v1/datasets/curation/locks", tag = "curation", params(DatasetsQuery),
    responses((status = 200, description = "The locks of the datasets that are locked", body = LocksById))
)]
async fn get_locks(
    app: App,
    _: Viewer,
    Input { query, .. }: Input<DatasetsQuery>,
) -> ApiResult<Json<LocksById>> {
    let ids = query.datasets.ok_or_else(|| {
        let hint = "is required; to list every lock, use /v1/datasets/curation/locks/active";
        ApiError::invalid_argument("datasets", hint)
    })?;
    read_held_locks(app, ids).await
}

async fn read_held_locks(app: App, ids: DatasetIds) -> ApiResult<Json<LocksById>> {
    let locks = app.curation.reader.get_locks(ids.into_vec()).await?;
    Ok(Json(locks.into_iter().map(|lock| (lock.dataset_id, lock.into())).collect()))
}

/// Acquire the locks of many datasets
///
/// Each id has its own outcome. Requires a curator, agent or admin token.
#[utoipa::path(
    post, path = "/v1/datasets/curation/locks", tag = "curation",
    params(AcquireQuery), request_body = Datasets,
    responses((status = 200, description = "An outcome for each id", body = AcquiredById))
)]
async fn acquire_locks(
    app: App,
    caller: Curator,
    Input { query, body }: Input<AcquireQuery, Datasets>,
) -> ApiResult<Json<AcquiredById>> {
    let outcomes = app
        .curation
        .write_datasets(&body.dataset_ids, &writes::build_acquire(query, &caller)?)
        .await?;
    Ok(index_by_dataset_id(outcomes, |outcome| Acquired {
        granted: outcome.applied,
        reason: (!outcome.applied).then_some(RefusalReason::HeldByAnother),
        lock: outcome.into(),
    }))
}

/// Refresh the caller's locks on many datasets
///
/// Requires a curator, agent or admin token.
#[utoipa::path(
    post, path = "/v1/datasets/curation/locks/refresh", tag = "curation",
    params(RefreshQuery), request_body = Datasets,
    responses((status = 200, description = "An outcome for each id", body = RefreshedById)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn refresh_locks(
    app: App,
    caller: Curator,
    Input { query, body }: Input<RefreshQuery, Datasets>,
) -> ApiResult<Json<RefreshedById>> {
    let outcomes = app
        .curation
        .write_datasets(&body.dataset_ids, &writes::build_refresh(query, &caller)?)
        .await?;
    Ok(index_by_dataset_id(outcomes, |outcome| Refreshed {
        refreshed: outcome.applied,
        lock: outcome.into(),
    }))
}

/// Release the caller's locks on many datasets
///
/// Requires a curator, agent or admin token.
#[utoipa::path(
    post, path = "/v1/datasets/curation/locks/release", tag = "curation",
    params(ReleaseQuery), request_body = Datasets,
    responses((status = 200, description = "For each id, whether a lock was released", body = ReleasedById)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn release_locks(
    app: App,
    caller: Curator,
    Input { query, body }: Input<ReleaseQuery, Datasets>,
) -> ApiResult<Json<ReleasedById>> {
    let outcomes = app
        .curation
        .write_datasets(&body.dataset_ids, &writes::build_release(query, &caller)?)
        .await?;
    Ok(index_by_dataset_id(outcomes, |outcome| WasReleased(outcome.applied)))
}

fn index_by_dataset_id<T>(
    outcomes: Vec<CurationOutcome>,
    convert: impl Fn(CurationOutcome) -> T,
) -> Json<Data<BTreeMap<DatasetId, T>>> {
    Json(outcomes.into_iter().map(|outcome| (outcome.dataset_id, convert(outcome))).collect())
}

/// List the live locks, ordered by dataset id
#[utoipa::path(
    get, path = "/v1/datasets/curation/locks/active", tag = "curation", params(ActiveLocksQuery),
    responses((
        status = 200, description = "The locks that match every filter", body = LockList,
        headers(("Link" = String, description = "`rel=\"next\"`, if there are more than `limit` entries"))
    ))
)]
async fn list_active_locks(
    app: App,
    Viewer(caller): Viewer,
    request: Parts,
    Input { query, .. }: Input<ActiveLocksQuery>,
) -> ApiResult<List<Lock>> {
    let ActiveLocksQuery { locked_by: holder, run_id: run, agent_name: agent, kind, limit, after } =
        query;
    let filter = LockFilter { holder, run, agent, kind };
    let read_page = move |after, page_size| {
        let (caller, filter) = (caller.clone(), filter.clone());
        async move {
            let page = app.curation.reader.list_active_locks(
                caller.get_visible_datasets(),
                &filter,
                after,
                page_size,
            );
            Ok(page.await?.map(Lock::from))
        }
    };
    paging::list_items(app, request, after, limit, read_page, |lock| lock.dataset_id).await
}
