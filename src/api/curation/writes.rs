//! Builds a `CurationWrite` from a query. The single and bulk routes share these rules.

use crate::{api::prelude::*, auth::Identity};

pub fn build_acquire(query: AcquireQuery, caller: &Curator) -> ApiResult<CurationWrite> {
    let holder = caller.resolve_holder(query.on_behalf_of, query.run_id.as_ref())?;
    let preconditions = Preconditions { holder: query.if_held_by, seen_at: query.seen_at };
    let steal = match preconditions {
        _ if query.steal == Some(true) => Some(preconditions),
        Preconditions { holder: None, seen_at: None } => None,
        Preconditions { holder, .. } => {
            let name = if holder.is_some() { "ifHeldBy" } else { "seenAt" };
            let error =
                ApiError::new(Reason::InvalidArgument, format!("{name} requires steal=true"));
            return Err(error.with_location(name));
        }
    };
    let run = (query.run_id.is_some() || query.agent_name.is_some()).then(|| RunIdentity {
        run_id: query.run_id,
        agent_name: query.agent_name,
        token_name: Some(caller.0.name.clone()),
    });
    let lease = parse_lease(query.ttl_minutes, query.ttl_seconds)?;
    Ok(CurationWrite::Acquire { holder, steal, lease, run })
}

pub fn build_refresh(query: RefreshQuery, caller: &Curator) -> ApiResult<CurationWrite> {
    let hold = parse_hold(query.run_id, query.kind)?;
    let selector = build_hold_selector(caller, query.on_behalf_of, hold)?;
    let lease = parse_lease(query.ttl_minutes, query.ttl_seconds)?;
    Ok(CurationWrite::Refresh(selector, lease, query.idle_seconds.unwrap_or_default()))
}

pub fn build_release(query: ReleaseQuery, caller: &Curator) -> ApiResult<CurationWrite> {
    let hold = parse_hold(query.run_id, query.kind)?;
    Ok(CurationWrite::Release(build_hold_selector(caller, query.on_behalf_of, hold)?))
}

pub fn parse_hold(run_id: Option<RunId>, kind: Option<HoldKind>) -> ApiResult<Hold> {
    match (run_id, kind) {
        (None, None) => Ok(Hold::ByName),
        (None, Some(HoldKind::Person)) => Ok(Hold::Person),
        (run_id @ Some(_), None) | (run_id @ None, Some(HoldKind::Job)) => Ok(Hold::Run(run_id)),
        (Some(_), Some(_)) => {
            Err(ApiError::invalid_argument("kind", "pass kind or runId, not both"))
        }
    }
}

fn build_hold_selector(
    caller: &Curator,
    on_behalf_of: Option<Name>,
    hold: Hold,
) -> ApiResult<HoldSelector> {
    let holder = caller.resolve_holder(on_behalf_of, hold.run())?;
    Ok(select_hold(&caller.0, holder, hold))
}

/// Decides which run `caller` means, for a refresh, a release and `held` alike.
pub fn select_hold(caller: &Identity, holder: Name, hold: Hold) -> HoldSelector {
    // The holder may refresh or release a run's hold regardless of which token name acquired it.
    let targets_run_of_another_holder = matches!(hold, Hold::Run(_)) && holder != caller.name;
    let taken_by = caller.get_run_owner_filter().filter(|_| targets_run_of_another_holder);
    HoldSelector { holder: Some(holder), hold, taken_by }
}
