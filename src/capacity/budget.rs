//! The memory budgets for request bodies and for the items in requests and responses.

use super::{LimitExceeded, PerCallerSemaphores, Reservation, ResourceLimit, request_context};

/// The bytes of request bodies that are being read.
pub static BODY_BYTE_BUDGET: Budget =
    Budget::new("bytes of request bodies being read", 2 << 10, 128 << 10, 16 << 20);
/// Ids and locks, from when a request is parsed until its response has been written.
pub static ITEM_BUDGET: Budget =
    Budget::new("ids and locks in requests in progress", 16, 4_000, 100_000);

/// Reserves `item_count` from `ITEM_BUDGET`, and stores the reservation in the current request's context.
pub async fn reserve_items(item_count: usize, is_high_priority: bool) -> Result<(), LimitExceeded> {
    request_context::store_reservation(
        ITEM_BUDGET.reserve_amount(item_count, is_high_priority).await?,
    );
    Ok(())
}

/// Four limits of the same size. Medium and large requests have separate limits, so that large ones
/// cannot starve the others, and so do normal and high-priority requests.
pub struct Budget {
    /// Amounts up to this need no reservation, because the connection limit already bounds their sum.
    max_unreserved_amount: usize,
    max_medium_amount: usize,
    medium: ResourceLimit,
    large: ResourceLimit,
    high_priority_medium: FairLimit,
    high_priority_large: FairLimit,
}

impl Budget {
    const fn new(
        resource_name: &'static str,
        max_unreserved_amount: usize,
        max_medium_amount: usize,
        max_total: usize,
    ) -> Self {
        Self {
            max_unreserved_amount,
            max_medium_amount,
            medium: ResourceLimit::new(resource_name, max_total, 0),
            large: ResourceLimit::new(resource_name, max_total, 0),
            high_priority_medium: FairLimit::new(resource_name, max_total, max_total / 4),
            high_priority_large: FairLimit::new(resource_name, max_total, max_total / 2),
        }
    }

    /// Reserves `amount`. Refreshes and releases are high-priority: no other request may block them.
    pub async fn reserve_amount(
        &'static self,
        amount: usize,
        is_high_priority: bool,
    ) -> Result<Reservation, LimitExceeded> {
        match (amount <= self.max_medium_amount, is_high_priority) {
            _ if amount <= self.max_unreserved_amount => Ok(Reservation::default()),
            (true, false) => self.medium.reserve_amount(amount, None).await,
            (false, false) => self.large.reserve_amount(amount, None).await,
            (true, true) => self.high_priority_medium.reserve_amount(amount).await,
            (false, true) => self.high_priority_large.reserve_amount(amount).await,
        }
    }
}

/// A limit of which each caller may reserve only a fraction.
struct FairLimit {
    total: ResourceLimit,
    per_caller: PerCallerSemaphores,
}

impl FairLimit {
    const fn new(resource_name: &'static str, max_total: usize, limit_per_caller: usize) -> Self {
        Self {
            total: ResourceLimit::new(resource_name, max_total, 0),
            per_caller: PerCallerSemaphores::new(limit_per_caller),
        }
    }

    async fn reserve_amount(&'static self, amount: usize) -> Result<Reservation, LimitExceeded> {
        let amount = amount.min(self.per_caller.limit_per_caller);
        self.total.reserve_amount(amount, Some(self.per_caller.get_caller_semaphore())).await
    }
}
