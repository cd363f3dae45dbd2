//! The routes that acquire, refresh and release feature locks.

use std::time::Duration;

use tokio::time::Instant;

use crate::{api::prelude::*, repo::LockSelector};

pub fn build_routes() -> Routes {
    Routes::new()
        .routes(routes!(acquire_feature_locks))
        .routes(routes!(refresh_feature_locks))
        .routes(routes!(release_feature_locks))
}

/// Acquire feature locks and write permits, all or none
///
/// Requesting a lock that the process already holds refreshes or upgrades it.
/// Requires an application or admin token.
#[utoipa::path(
    post, path = "/v1/feature-locks", tag = "features", request_body = AcquireFeatures,
    responses(
        (status = 200, description = "Every lock, in the order requested", body = FeatureLockList),
        (status = 409, description = "`FEATURE_LOCKED`: nothing was acquired", body = FeatureRefusal),
    )
)]
async fn acquire_feature_locks(
    app: App,
    Application(caller): Application,
    Input { body, .. }: Input<EmptyInput, AcquireFeatures>,
) -> RefusableResult<FeatureLockList, FeatureRefusal> {
    let lease = parse_lease(body.ttl_minutes, body.ttl_seconds)?;
    caller.require_feature_prefix(body.locks.iter_features().map(|(feature, _)| feature))?;
    let (process, wait) =
        (caller.qualify_process(body.process), body.wait_seconds.unwrap_or_default());
    let may_refresh = body.renew.unwrap_or(true);
    let started_at = Instant::now();
    match app
        .features
        .acquire_locks(process, body.locks, lease, wait, may_refresh, &app.shutdown)
        .await?
    {
        Acquisition::Granted(data) => Ok(Ok(Json(Data { data }))),
        Acquisition::Refused(conflicts) => ApiError::new(
            Reason::FeatureLocked,
            describe_refusal(&conflicts, wait, started_at.elapsed()),
        )
        .into_refusal(|error| FeatureRefusal { error, conflicts }),
    }
}

/// Builds the message of a refused acquire. `elapsed` is how long the acquire took.
fn describe_refusal(conflicts: &[Conflict], wait: WaitSeconds, elapsed: Duration) -> String {
    if let Some(held) = conflicts.iter().find(|conflict| conflict.cause == Cause::Held) {
        return format!(
            "this process already holds feature {} and renew is false, so nothing was acquired; \
             use a unique process name for each execution, or pass renew=true",
            held.status.feature_id
        );
    }
    let Conflict { status, cause } = &conflicts[0];
    let state = match (cause, status.expires_at) {
        (Cause::Permits, _) => "has a conflicting write permit of another process".into(),
        (Cause::Waiters, _) => "has an earlier request waiting for it".into(),
        (_, Some(expires_at)) => format!("is locked until {expires_at}"),
        (_, None) => "is locked".into(),
    };
    let other_conflicts = match conflicts.len() {
        1 => String::new(),
        count => format!(" (the first of {count} conflicting features)"),
    };
    let hint = if wait.duration().is_zero() {
        "retry later, or pass waitSeconds".into()
    } else if elapsed >= wait.duration() {
        format!("timed out after waitSeconds={wait}")
    } else {
        // Apart from `Cause::Held`, only an upgrade is refused before its wait has timed out.
        format!(
            "waitSeconds={wait} was ignored because the request is an upgrade: it conflicts with a \
             shared lock or permit of the same process, so waiting could deadlock"
        )
    };
    format!(
        "feature {} {state}{other_conflicts}, so nothing was acquired; {hint}",
        status.feature_id
    )
}

/// Refresh feature locks
///
/// Never restores an expired lock or changes a lock's mode. Requires an application or admin token.
#[utoipa::path(
    post, path = "/v1/feature-locks/refresh", tag = "features", request_body = RefreshFeatures,
    responses(
        (status = 200, description = "Every lock", body = FeatureLockList),
        (status = 409, description = "`LOCK_LOST`: the locks that are not in `lost` were refreshed", body = LocksLost),
    ),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn refresh_feature_locks(
    app: App,
    Application(caller): Application,
    Input { body, .. }: Input<EmptyInput, RefreshFeatures>,
) -> RefusableResult<FeatureLockList, LocksLost> {
    let lease = parse_lease(body.ttl_minutes, body.ttl_seconds)?;
    caller.require_feature_prefix(body.locks.iter_features())?;
    let RefreshOutcome { renewed, lost } =
        app.features.refresh_locks(caller.qualify_process(body.process), body.locks, lease).await?;
    let Some(feature) = lost.first().map(|lock| &lock.feature_id) else {
        return Ok(Ok(Json(Data { data: renewed })));
    };
    let message = format!(
        "this process no longer holds {} of the requested locks, the first on feature {feature}; \
         stop the work that they protected and acquire them again",
        lost.len()
    );
    ApiError::new(Reason::LockLost, message).into_refusal(|error| LocksLost { error, lost })
}

/// Release feature locks
///
/// Requires an application or admin token.
#[utoipa::path(
    post, path = "/v1/feature-locks/release", tag = "features", request_body = ReleaseFeatures,
    responses((status = 200, description = "How many locks were released", body = ReleasedCount)),
    extensions(("x-priority" = json!(HIGH_PRIORITY)))
)]
async fn release_feature_locks(
    app: App,
    Application(caller): Application,
    Input { body, .. }: Input<EmptyInput, ReleaseFeatures>,
) -> ApiResult<Json<ReleasedCount>> {
    caller.require_feature_prefix(body.locks.iter().flat_map(LockRefs::iter_features))?;
    let released = match body.locks {
        Some(locks) => {
            app.features.release_locks(caller.qualify_process(body.process), locks).await?
        }
        None => {
            let selector = LockSelector::HeldBy {
                token_name: caller.name.clone(),
                process: Some(body.process),
                prefix: caller.feature_prefix.clone(),
            };
            app.features.release_selected_locks(selector, None).await?
        }
    };
    Ok(Json(ReleasedCount { released }))
}
