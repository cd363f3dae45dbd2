//! Estimates a response's size from its request, so that the memory can be reserved in advance.

use crate::{
    domain::{LockRefs, LockType},
    wire,
};

/// Implemented by every query and body type.
pub trait EstimateResponseSize {
    /// Returns the approximate number of locks or ids in the response.
    fn estimate_item_count(&self) -> usize;
}

macro_rules! impl_estimate_response_size {
    ($($($type:ty),+ => |$input:pat_param| $item_count:expr;)*) => {$($(
        impl EstimateResponseSize for $type {
            fn estimate_item_count(&self) -> usize {
                let $input = self;
                $item_count
            }
        }
    )+)*};
}

impl_estimate_response_size! {
    wire::Datasets, wire::ForceReleaseDatasets => |body| body.dataset_ids.len();
    wire::DatasetsQuery => |query| query.datasets.as_ref().map_or(0, |ids| ids.len());
    wire::Features, wire::OperationCheck => |body| body.feature_ids.len();
    wire::AcquireFeatures => |body| body.locks.feature_count() * LockType::ALL.len();
    wire::RefreshFeatures => |body| body.locks.count_locks();
    wire::ReleaseFeatures => |body| body.locks.as_ref().map_or(0, LockRefs::count_locks);

    // These do not determine the response's size. Lists and watches reserve their own memory.
    wire::EmptyInput, wire::AcquireQuery, wire::RefreshQuery, wire::ReleaseQuery, wire::LeaseQuery,
    wire::ForceReleaseQuery, wire::HeldQuery, wire::ActiveLocksQuery, wire::WatchedDatasets, wire::DeadJob,
    wire::ReaderQuery, wire::OperationsQuery, wire::LockedFeaturesQuery, wire::RightsChange,
    wire::SeenAtQuery, wire::ProcessesQuery, wire::TokenRequest, wire::ScopedTokenRequest,
    wire::ReadersQuery, wire::RunsQuery, wire::WatchQuery => |_| 0;
}
