//! The queries and request bodies of the feature routes.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    domain::{
        FeatureId, FeatureIds, LockRef, LockRefs, LockSet, Name, Operation, ProcessCursor,
        ProcessName, Timestamp, TtlMinutes, TtlSeconds, WaitSeconds, WantedLock,
        scalar::deserialize_keeping_empty,
    },
    wire::Limit,
};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({
    "process": "job-1", "locks": [{"featureId": "well-7", "mode": "shared"}], "ttlMinutes": 30,
})))]
pub struct AcquireFeatures {
    pub process: ProcessName,
    #[schema(value_type = Vec<WantedLock>, max_items = 10000)]
    pub locks: LockSet,
    #[schema(nullable = false)]
    pub wait_seconds: Option<WaitSeconds>,
    /// If false, the request is refused if the process already holds one of the locks. If true,
    /// which is the default, that lock is refreshed.
    #[schema(nullable = false)]
    pub renew: Option<bool>,
    #[schema(nullable = false)]
    pub ttl_minutes: Option<TtlMinutes>,
    #[schema(nullable = false)]
    pub ttl_seconds: Option<TtlSeconds>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"process": "job-1", "locks": [{"featureId": "well-7"}]})))]
pub struct RefreshFeatures {
    pub process: ProcessName,
    /// The entries may refer to at most 10,000 features.
    #[schema(value_type = Vec<LockRef>, max_items = 40000)]
    pub locks: LockRefs,
    #[schema(nullable = false)]
    pub ttl_minutes: Option<TtlMinutes>,
    #[schema(nullable = false)]
    pub ttl_seconds: Option<TtlSeconds>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"process": "job-1", "locks": [{"featureId": "well-7"}]})))]
pub struct ReleaseFeatures {
    pub process: ProcessName,
    /// If omitted, every lock and write permit of the process is released.
    #[schema(value_type = Option<Vec<LockRef>>, max_items = 40000)]
    pub locks: Option<LockRefs>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"featureIds": ["well-7"]})))]
pub struct Features {
    #[schema(value_type = Vec<FeatureId>, max_items = 10000)]
    pub feature_ids: FeatureIds,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"featureIds": ["well-7"], "operation": "deleteFeature"})))]
pub struct OperationCheck {
    #[schema(value_type = Vec<FeatureId>, max_items = 10000)]
    pub feature_ids: FeatureIds,
    pub operation: Operation,
    /// The requesting process. Every operation is allowed on a feature that it has locked
    /// exclusively.
    #[schema(nullable = false)]
    pub process: Option<ProcessName>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"tokenName": "importer", "process": "job-1"})))]
pub struct DeadJob {
    pub token_name: Name,
    /// If omitted, the locks of every process of `tokenName` are released.
    #[schema(nullable = false)]
    pub process: Option<ProcessName>,
    /// Release only the locks granted at or before this time. Pass the `lastActiveAt` from the list
    /// of processes.
    #[schema(nullable = false)]
    pub seen_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct SeenAtQuery {
    /// Release only the locks granted at or before this time. Pass the `seenAt` from the list of
    /// locked features. Must not be empty.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub seen_at: Option<Timestamp>,
}

/// Pass `featureIds` or `allFeatures: true`, not both.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(examples(json!({"reader": "alice", "featureIds": ["well-7"]})))]
pub struct RightsChange {
    pub reader: Name,
    #[schema(value_type = Option<Vec<FeatureId>>, max_items = 10000)]
    pub feature_ids: Option<FeatureIds>,
    #[schema(nullable = false)]
    pub all_features: Option<bool>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct ReaderQuery {
    /// Apply this person's read rights. Requires an application or admin token. Must not be empty.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub on_behalf_of: Option<Name>,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct OperationsQuery {
    /// The requesting process. Every operation is allowed if it has locked the feature exclusively.
    pub process: Option<ProcessName>,
    /// Apply this person's read rights. Requires an application or admin token. Must not be empty.
    #[serde(default, deserialize_with = "deserialize_keeping_empty")]
    pub on_behalf_of: Option<Name>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LockedFeaturesQuery {
    /// If omitted, the whole list is returned.
    pub limit: Option<Limit>,
    /// Return the entries after this id.
    pub after: Option<FeatureId>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ProcessesQuery {
    /// If omitted, the whole list is returned.
    pub limit: Option<Limit>,
    /// Return the entries after this cursor, which the `Link` header provides.
    #[param(value_type = Option<String>)]
    pub after: Option<ProcessCursor>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReadersQuery {
    /// If omitted, the whole list is returned.
    pub limit: Option<Limit>,
    /// Return the entries after this name.
    pub after: Option<Name>,
}
