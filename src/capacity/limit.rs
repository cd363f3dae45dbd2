//! A limit on the total amount of one resource, and reservations against it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::future::OptionFuture;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::timeout,
};

/// Long enough to absorb a burst, and short enough that an overloaded instance sheds requests quickly.
const RESERVATION_TIMEOUT: Duration = Duration::from_millis(500);

/// The error when a limit is exceeded. The text names the resource and the limit.
#[derive(Debug)]
pub struct LimitExceeded(pub &'static str);

pub struct ResourceLimit {
    resource_name: &'static str,
    available: Semaphore,
    max_total: usize,
    /// Each reservation counts as at least this amount, which also limits their number.
    min_reservation: usize,
    /// The text of this limit's error, formatted on first use.
    description: OnceLock<String>,
}

/// A reserved amount of a resource. Dropping it releases the amount.
#[derive(Default)]
pub struct Reservation {
    total_share: Option<SemaphorePermit<'static>>,
    /// The same amount, taken from the caller's own limit if there is one.
    _caller_share: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    pub fn amount(&self) -> usize {
        self.total_share.as_ref().map_or(0, SemaphorePermit::num_permits)
    }
}

impl ResourceLimit {
    /// `resource_name` is a plural noun phrase, which follows "too many" in the error message.
    pub const fn new(
        resource_name: &'static str,
        max_total: usize,
        min_reservation: usize,
    ) -> Self {
        Self {
            resource_name,
            available: Semaphore::const_new(max_total),
            max_total,
            min_reservation,
            description: OnceLock::new(),
        }
    }

    /// Changes the amount of `reservation` without waiting. On failure the reservation is unchanged.
    pub fn resize_reservation(
        &'static self,
        reservation: &mut Reservation,
        amount: usize,
    ) -> Result<(), LimitExceeded> {
        let amount = amount.max(self.min_reservation);
        let increase = amount.saturating_sub(reservation.amount()) as u32;
        let mut share =
            self.available.try_acquire_many(increase).map_err(|_| self.build_error())?;
        if let Some(previous_share) = reservation.total_share.take() {
            share.merge(previous_share);
        }
        reservation.total_share = share.split(amount);
        Ok(())
    }

    /// Reserves `amount`, first from `caller_semaphore` if there is one, and then from this limit.
    pub(super) async fn reserve_amount(
        &'static self,
        amount: usize,
        caller_semaphore: Option<Arc<Semaphore>>,
    ) -> Result<Reservation, LimitExceeded> {
        let amount = amount.clamp(self.min_reservation, self.max_total) as u32;
        let reserving = async {
            let acquiring = caller_semaphore.map(|semaphore| semaphore.acquire_many_owned(amount));
            let _caller_share = OptionFuture::from(acquiring).await.and_then(Result::ok);
            Reservation {
                total_share: self.available.acquire_many(amount).await.ok(),
                _caller_share,
            }
        };
        timeout(RESERVATION_TIMEOUT, reserving).await.map_err(|_| self.build_error())
    }

    fn build_error(&'static self) -> LimitExceeded {
        LimitExceeded(self.description.get_or_init(|| {
            let Self { resource_name, max_total, min_reservation, .. } = self;
            match min_reservation {
                0 => format!("{resource_name} (limit {max_total})"),
                _ => format!(
                    "{resource_name} (limit {max_total}, \
                     with each request counted as at least {min_reservation})"
                ),
            }
        }))
    }
}
