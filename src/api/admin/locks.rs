//! The admin routes that list and force-release locks.

use axum::http::request::Parts;
use tracing::Instrument;

use crate::{
    api::{
        paging::{self, List},
        prelude::*,
    },
    db,
    repo::LockSelector,
};

const UNKNOWN_OUTCOME_MESSAGE: &str = "a force-release failed, and may have released locks";

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(force_release_lock))
        .routes(routes!(force_release_locks))
        .routes(routes!(list_locked_features))
        .routes(routes!(list_feature_processes))
        .routes(routes!(force_release_feature))
        .routes(routes!(force_release_process))
}

/// Runs `force_release` in its own task, so that it is logged even if the client disconnects.
async fn run_to_completion<T: Send + 'static>(
    force_release: impl Future<Output = ApiResult<T>> + Send + 'static,
) -> ApiResult<T> {
    tokio::spawn(force_release.in_current_span()).await.map_err(|_| db::Error::ShuttingDown)?
}

/// Force-release a dataset's lock, regardless of its holder
#[utoipa::path(
    delete, path = "/v1/admin/datasets/{id}/curation/lock", tag = "admin",
    params(("id" = DatasetId, Path), ForceReleaseQuery),
    responses((status = 200, description = "The lock that was released, if any", body = ForceReleased)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn force_release_lock(
    app: App,
    admin: Admin,
    PathValue(id): PathValue<DatasetId>,
    Input { query, .. }: Input<ForceReleaseQuery>,
) -> ApiResult<Json<ForceReleased>> {
    let preconditions = Preconditions { holder: query.locked_by, seen_at: query.seen_at };
    let force_release =
        force_release_datasets(app, admin, query.on_behalf_of, vec![id], preconditions);
    let mut results = run_to_completion(force_release).await?;
    Ok(Json(results.data.remove(&id).expect("every dataset id has a result")))
}

/// Force-release the locks of many datasets, regardless of their holders
#[utoipa::path(
    post, path = "/v1/admin/datasets/curation/locks/release", tag = "admin",
    params(ForceReleaseQuery), request_body = ForceReleaseDatasets,
    responses((status = 200, description = "For each id, the lock that was released, if any", body = ForceReleasedById)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn force_release_locks(
    app: App,
    admin: Admin,
    Input { query, body }: Input<ForceReleaseQuery, ForceReleaseDatasets>,
) -> ApiResult<Json<ForceReleasedById>> {
    let preconditions = Preconditions {
        holder: merge_option("lockedBy", query.locked_by, body.locked_by)?,
        seen_at: merge_option("seenAt", query.seen_at, body.seen_at)?,
    };
    let ids = body.dataset_ids.into_vec();
    let force_release = force_release_datasets(app, admin, query.on_behalf_of, ids, preconditions);
    Ok(Json(run_to_completion(force_release).await?))
}

/// Logs each lock when its chunk has committed, so that a later failure loses no log line.
async fn force_release_datasets(
    app: App,
    Admin(admin): Admin,
    on_behalf_of: Option<Name>,
    dataset_ids: Vec<DatasetId>,
    preconditions: Preconditions,
) -> ApiResult<ForceReleasedById> {
    let (by, on_behalf_of) = (admin.name.as_str(), on_behalf_of.as_ref().map(Name::as_str));
    let mut results = ForceReleasedById::default();
    let record_outcomes = |outcomes: Vec<CurationOutcome>| {
        for CurationOutcome { dataset_id, applied, lock } in outcomes {
            if let Some(lock) = &lock {
                let holder = lock.locked_by.as_str();
                tracing::warn!(by, on_behalf_of, dataset = %dataset_id, holder, "force-released a curation lock");
            }
            let result = ForceReleased { released: applied, lock: lock.map(Lock::from) };
            results.data.insert(dataset_id, result);
        }
    };
    let write = CurationWrite::ForceRelease(preconditions);
    if let Err(error) = app.curation.write_in_chunks(&dataset_ids, &write, record_outcomes).await {
        let unknown_ids = &dataset_ids[results.data.len()..];
        let (dataset, dataset_count) = (unknown_ids[0], unknown_ids.len());
        tracing::warn!(by, on_behalf_of, %dataset, dataset_count, "{UNKNOWN_OUTCOME_MESSAGE}");
        return Err(error.into());
    }
    Ok(results)
}

/// List the features that have locks or permits, ordered by id
#[utoipa::path(
    get, path = "/v1/admin/feature-locks", tag = "admin", params(LockedFeaturesQuery),
    responses((
        status = 200, description = "Lock counts, without holders", body = LockedFeatureList,
        headers(("Link" = String, description = "`rel=\"next\"`, if there are more than `limit` entries"))
    ))
)]
async fn list_locked_features(
    app: App,
    _: Admin,
    request: Parts,
    Input { query, .. }: Input<LockedFeaturesQuery>,
) -> ApiResult<List<LockedFeature>> {
    let read_page = move |after, page_size| app.features.list_locked_features(after, page_size);
    paging::list_items(app, request, query.after, query.limit, read_page, |feature| {
        feature.status.feature_id.clone()
    })
    .await
}

/// List the processes that hold feature locks or permits, ordered by name
#[utoipa::path(
    get, path = "/v1/admin/feature-processes", tag = "admin", params(ProcessesQuery),
    responses((
        status = 200, description = "Feature counts, without feature ids", body = FeatureProcessList,
        headers(("Link" = String, description = "`rel=\"next\"`, if there are more than `limit` entries"))
    ))
)]
async fn list_feature_processes(
    app: App,
    _: Admin,
    request: Parts,
    Input { query, .. }: Input<ProcessesQuery>,
) -> ApiResult<List<FeatureProcess>> {
    let read_page = move |after, page_size| app.features.list_processes(after, page_size);
    let get_cursor =
        |entry: &FeatureProcess| ProcessCursor((entry.token_name.clone(), entry.process.clone()));
    paging::list_items(app, request, query.after, query.limit, read_page, get_cursor).await
}

/// Force-release every lock and permit on a feature
#[utoipa::path(
    delete, path = "/v1/admin/features/{id}/locks", tag = "admin",
    params(("id" = FeatureId, Path), SeenAtQuery),
    responses((status = 200, description = "How many locks were released", body = ReleasedCount)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn force_release_feature(
    app: App,
    admin: Admin,
    PathValue(id): PathValue<FeatureId>,
    Input { query, .. }: Input<SeenAtQuery>,
) -> ApiResult<Json<ReleasedCount>> {
    run_to_completion(force_release_selected(
        app,
        admin,
        LockSelector::OnFeature(id),
        query.seen_at,
    ))
    .await
}

/// Force-release the feature locks of one process or token name
#[utoipa::path(
    post, path = "/v1/admin/feature-locks/release", tag = "admin", request_body = DeadJob,
    responses((status = 200, description = "How many locks were released", body = ReleasedCount)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn force_release_process(
    app: App,
    admin: Admin,
    Input { body: DeadJob { token_name, process, seen_at }, .. }: Input<EmptyInput, DeadJob>,
) -> ApiResult<Json<ReleasedCount>> {
    run_to_completion(force_release_selected(
        app,
        admin,
        LockSelector::HeldBy { token_name, process, prefix: None },
        seen_at,
    ))
    .await
}

async fn force_release_selected(
    app: App,
    Admin(admin): Admin,
    selector: LockSelector,
    seen_at: Option<Timestamp>,
) -> ApiResult<Json<ReleasedCount>> {
    let admin_name = admin.name.as_str();
    let released = app.features.release_selected_locks(selector.clone(), seen_at).await;
    let released = released
        .inspect_err(|_| tracing::warn!(by = admin_name, ?selector, "{UNKNOWN_OUTCOME_MESSAGE}"))?;
    tracing::warn!(by = admin_name, ?selector, released, "force-released feature locks");
    Ok(Json(ReleasedCount { released }))
}
