//! The queries and request bodies of the curation routes.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    domain::{
        DatasetId, DatasetIds, HoldKind, HolderKind, IdleSeconds, Name, RunCursor, RunId,
        Timestamp, TtlMinutes, TtlSeconds, scalar::deserialize_keeping_empty,
    },
    wire::Limit,
};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"datasetIds": [42, 43]})))]
pub struct Datasets {
    /// Repeated ids count once.
    #[schema(value_type = Vec<DatasetId>, max_items = 50000)]
    pub dataset_ids: DatasetIds,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"datasetIds": [42, 43]})))]
pub struct WatchedDatasets {
    /// If omitted, every dataset is watched.
    #[schema(value_type = Option<Vec<DatasetId>>, max_items = 50000)]
    pub dataset_ids: Option<DatasetIds>,
    /// If false, changes that affect only a lock's timestamps are not sent.
    #[schema(nullable = false, default = true)]
    pub renewals: Option<bool>,
    /// The same as the query parameter.
    #[schema(nullable = false)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<HolderKind>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WatchQuery {
    /// Watch only the locks of this kind. A lock that no longer matches is sent as `locked: false`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub kind: Option<HolderKind>,
}

#[derive(Clone, Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct AcquireQuery {
    /// The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub on_behalf_of: Option<Name>,
    /// Acquire the lock even if someone else holds it.
    #[param(default = false)]
    pub steal: Option<bool>,
    /// Steal the lock only from this holder. A free dataset is acquired too. Requires `steal=true`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub if_held_by: Option<Name>,
    /// Do not steal a lock that has a live hold which was acquired after this time. Requires
    /// `steal=true`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub seen_at: Option<Timestamp>,
    pub ttl_minutes: Option<TtlMinutes>,
    pub ttl_seconds: Option<TtlSeconds>,
    /// The batch run that acquires the lock.
    pub run_id: Option<RunId>,
    /// The program that acquires the lock. Like `runId`, it makes the hold a `runHold`.
    pub agent_name: Option<Name>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct RefreshQuery {
    /// The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub on_behalf_of: Option<Name>,
    pub ttl_minutes: Option<TtlMinutes>,
    pub ttl_seconds: Option<TtlSeconds>,
    pub idle_seconds: Option<IdleSeconds>,
    /// Refresh only the hold of this run.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub run_id: Option<RunId>,
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub kind: Option<HoldKind>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ReleaseQuery {
    /// The holder's name, which defaults to the token's name. An agent must pass this or `runId`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub on_behalf_of: Option<Name>,
    /// Release only the hold of this run.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub run_id: Option<RunId>,
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub kind: Option<HoldKind>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct LeaseQuery {
    pub ttl_minutes: Option<TtlMinutes>,
    pub ttl_seconds: Option<TtlSeconds>,
    pub idle_seconds: Option<IdleSeconds>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ForceReleaseQuery {
    /// Release the lock only if this name holds it.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub locked_by: Option<Name>,
    /// Do not release a lock that has a live hold which was acquired after this time.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub seen_at: Option<Timestamp>,
    /// The person who asked for the force-release. It is only logged.
    pub on_behalf_of: Option<Name>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"datasetIds": [42, 43]})))]
pub struct ForceReleaseDatasets {
    /// Repeated ids count once.
    #[schema(value_type = Vec<DatasetId>, max_items = 50000)]
    pub dataset_ids: DatasetIds,
    /// The same as the query parameter.
    #[schema(nullable = false)]
    pub locked_by: Option<Name>,
    /// The same as the query parameter.
    #[schema(nullable = false)]
    pub seen_at: Option<Timestamp>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct HeldQuery {
    /// The holder to check for. If omitted, `held` is false, and every holder counts as another.
    pub username: Option<Name>,
    /// Check only the hold of this run. For an agent, that is the run of its own token name.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub run_id: Option<RunId>,
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub kind: Option<HoldKind>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DatasetsQuery {
    /// Comma-separated or repeated. For more than a few thousand, use `POST .../query`.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    #[param(value_type = Vec<DatasetId>, required = true, explode = false, max_items = 50000)]
    pub datasets: Option<DatasetIds>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ActiveLocksQuery {
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub locked_by: Option<Name>,
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub run_id: Option<RunId>,
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub agent_name: Option<Name>,
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub kind: Option<HolderKind>,
    /// If omitted, the whole list is returned.
    pub limit: Option<Limit>,
    /// Return the entries after this id.
    pub after: Option<DatasetId>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunsQuery {
    /// If omitted, the whole list is returned.
    pub limit: Option<Limit>,
    /// The position to continue from, as given in the `Link` header.
    #[param(value_type = Option<String>)]
    pub after: Option<RunCursor>,
}
