//! The routes for all the curation locks of a batch run, regardless of their holders.

use axum::http::request::Parts;

use crate::api::{
    paging::{self, List},
    prelude::*,
};

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(list_runs))
        .routes(routes!(refresh_run))
        .routes(routes!(release_run))
}

/// List the runs that hold datasets, ordered by run id and token name
///
/// For a scoped token, only the datasets in its scope count. A job without a `runId` is not listed.
#[utoipa::path(
    get, path = "/v1/runs", tag = "curation", params(RunsQuery),
    responses((
        status = 200, description = "Dataset counts, without dataset ids", body = RunList,
        headers(("Link" = String, description = "`rel=\"next\"`, if there are more than `limit` entries"))
    ))
)]
async fn list_runs(
    app: App,
    Viewer(caller): Viewer,
    request: Parts,
    Input { query, .. }: Input<RunsQuery>,
) -> ApiResult<List<Run>> {
    let read_page = move |after, page_size| {
        let caller = caller.clone();
        async move {
            app.curation.reader.list_runs(caller.get_visible_datasets(), after, page_size).await
        }
    };
    paging::list_items(app, request, query.after, query.limit, read_page, Run::to_cursor).await
}

/// Refresh every lock of a run
///
/// Requires an agent or admin token. An agent affects only the holds that its token name acquired.
#[utoipa::path(
    post, path = "/v1/runs/{runId}/refresh", tag = "curation",
    params(("runId" = RunId, Path), LeaseQuery),
    responses((status = 200, description = "The datasets that the run still holds", body = DatasetList)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn refresh_run(
    app: App,
    caller: Agent,
    PathValue(run_id): PathValue<RunId>,
    Input { query, .. }: Input<LeaseQuery>,
) -> ApiResult<Json<DatasetList>> {
    let lease = parse_lease(query.ttl_minutes, query.ttl_seconds)?;
    let idle_seconds = query.idle_seconds.unwrap_or_default();
    let write = CurationWrite::Refresh(select_run_holds(&caller, &run_id), lease, idle_seconds);
    Ok(Json(DatasetList { data: app.curation.write_run_datasets(&run_id, &write).await? }))
}

/// Release every lock of a run
///
/// Requires an agent or admin token. An agent affects only the holds that its token name acquired.
#[utoipa::path(
    post, path = "/v1/runs/{runId}/release", tag = "curation", params(("runId" = RunId, Path)),
    responses((status = 200, description = "The datasets that were released", body = DatasetList)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn release_run(
    app: App,
    caller: Agent,
    PathValue(run_id): PathValue<RunId>,
    _: Input,
) -> ApiResult<Json<DatasetList>> {
    let write = CurationWrite::Release(select_run_holds(&caller, &run_id));
    Ok(Json(DatasetList { data: app.curation.write_run_datasets(&run_id, &write).await? }))
}

fn select_run_holds(Agent(caller): &Agent, run_id: &RunId) -> HoldSelector {
    HoldSelector {
        holder: None,
        hold: Hold::Run(Some(run_id.clone())),
        taken_by: caller.get_run_owner_filter(),
    }
}
