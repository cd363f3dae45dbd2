//! The routes for the curation lock of one dataset.

use super::writes;
use crate::api::prelude::*;

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(acquire_lock, release_lock, get_lock))
        .routes(routes!(refresh_lock))
        .routes(routes!(is_lock_held))
}

/// Acquire a dataset's lock
///
/// If the caller already holds it, its lease restarts, but its expiry never moves earlier. Requires a
/// curator, agent or admin token.
#[utoipa::path(
    post, path = "/v1/datasets/{id}/curation/lock", tag = "curation",
    params(("id" = DatasetId, Path), AcquireQuery),
    responses(
        (status = 200, description = "The caller's lock", body = Lock),
        (status = 409, description = "`HELD_BY_ANOTHER`, with the holder's lock", body = LockRefusal),
    )
)]
async fn acquire_lock(
    app: App,
    caller: Curator,
    PathValue(id): PathValue<DatasetId>,
    Input { query, .. }: Input<AcquireQuery>,
) -> RefusableResult<Lock, LockRefusal> {
    let write = writes::build_acquire(query, &caller)?;
    let outcome = app.curation.write_dataset(id, write.clone()).await?;
    let hint = match (&write, &outcome.lock) {
        (CurationWrite::Acquire { steal: Some(preconditions), .. }, Some(lock)) => {
            match &preconditions.holder {
                Some(name) if *name != lock.locked_by => "the holder does not match ifHeldBy",
                _ => "it was acquired after seenAt",
            }
        }
        (CurationWrite::Acquire { holder, .. }, Some(lock)) if lock.locked_by == *holder => {
            match lock.run_hold {
                None => "it is held in person, so a run must pass steal=true to acquire it",
                Some(_) => {
                    "that run has another runId or another token name; pass steal=true to steal the lock"
                }
            }
        }
        _ => "pass steal=true to steal the lock",
    };
    respond_with_lock(outcome, Reason::HeldByAnother, hint)
}

/// Refresh a lock that the caller holds
///
/// Never creates or steals a lock, and never restores an expired one. Requires a curator, agent or
/// admin token.
#[utoipa::path(
    post, path = "/v1/datasets/{id}/curation/lock/refresh", tag = "curation",
    params(("id" = DatasetId, Path), RefreshQuery),
    responses(
        (status = 200, description = "The refreshed lock", body = Lock),
        (status = 409, description = "`NOT_HELD`, with the current lock", body = LockRefusal),
    ),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn refresh_lock(
    app: App,
    caller: Curator,
    PathValue(id): PathValue<DatasetId>,
    Input { query, .. }: Input<RefreshQuery>,
) -> RefusableResult<Lock, LockRefusal> {
    let outcome = app.curation.write_dataset(id, writes::build_refresh(query, &caller)?).await?;
    let hint = "only the holder can refresh a lock, so acquire it again";
    respond_with_lock(outcome, Reason::NotHeld, hint)
}

fn respond_with_lock(
    outcome: CurationOutcome,
    reason: Reason,
    hint: &str,
) -> RefusableResult<Lock, LockRefusal> {
    if outcome.applied {
        return Ok(Ok(Json(outcome.into())));
    }
    let lock = Lock::from(outcome);
    ApiError::new(reason, format!("{lock}; {hint}"))
        .into_refusal(|error| LockRefusal { error, lock })
}

/// Release a lock that the caller holds
///
/// Never releases another holder's lock, even for an admin. Requires a curator, agent or admin
/// token.
#[utoipa::path(
    delete, path = "/v1/datasets/{id}/curation/lock", tag = "curation",
    params(("id" = DatasetId, Path), ReleaseQuery),
    responses((status = 200, description = "Whether a lock was released", body = Released)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn release_lock(
    app: App,
    caller: Curator,
    PathValue(id): PathValue<DatasetId>,
    Input { query, .. }: Input<ReleaseQuery>,
) -> ApiResult<Json<Released>> {
    let outcome = app.curation.write_dataset(id, writes::build_release(query, &caller)?).await?;
    Ok(Json(Released { released: outcome.applied }))
}

/// Read a dataset's lock
#[utoipa::path(
    get, path = "/v1/datasets/{id}/curation/lock", tag = "curation",
    params(("id" = DatasetId, Path)),
    responses((status = 200, description = "The lock, or `locked: false`", body = Lock))
)]
async fn get_lock(
    app: App,
    _: Viewer,
    PathValue(id): PathValue<DatasetId>,
    _: Input,
) -> ApiResult<Json<Lock>> {
    Ok(Json(Lock::new(id, app.curation.reader.get_lock(id).await?)))
}

/// Check whether a user holds a dataset's lock
#[utoipa::path(
    get, path = "/v1/datasets/{id}/curation/lock/held", tag = "curation",
    params(("id" = DatasetId, Path), HeldQuery),
    responses((status = 200, description = "Whether `username` holds the lock", body = Held))
)]
async fn is_lock_held(
    app: App,
    Viewer(caller): Viewer,
    PathValue(id): PathValue<DatasetId>,
    Input { query, .. }: Input<HeldQuery>,
) -> ApiResult<Json<Held>> {
    let hold = writes::parse_hold(query.run_id, query.kind)?;
    let lock = app.curation.reader.get_lock(id).await?;
    Ok(Json(match (&lock, query.username) {
        (Some(lock), Some(username)) if lock.locked_by == username => {
            let selects_run = matches!(hold, Hold::Run(_));
            let held = lock.has_hold(&writes::select_hold(&caller, username, hold));
            let held_by_own_run = lock.run_hold.is_some() && !(selects_run && held);
            Held { held, held_by_other: false, held_by_own_run }
        }
        _ => Held { held: false, held_by_other: lock.is_some(), held_by_own_run: false },
    }))
}
