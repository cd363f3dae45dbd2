//! Captures the warnings that PostgreSQL sends during a statement.
//!
//! When a commit's wait for its synchronous standby is cancelled, PostgreSQL sends a warning and then
//! reports success. sqlx exposes warnings only as `tracing` events, so this module subscribes to those.

use std::{cell::Cell, fmt::Debug, sync::LazyLock};

use tracing::{Dispatch, Event, Level, field::Field, instrument::WithSubscriber};
use tracing_subscriber::{Layer, Registry, filter::Targets, layer::Context, prelude::*};

static WARNING_SUBSCRIBER: LazyLock<Dispatch> = LazyLock::new(|| {
    let filter = Targets::new().with_target("sqlx::postgres::notice", Level::WARN);
    Dispatch::new(Registry::default().with(WarningRecorder).with(filter))
});

tokio::task_local! {
    static LAST_WARNING: Cell<Option<String>>;
}

struct WarningRecorder;

impl Layer<Registry> for WarningRecorder {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, Registry>) {
        event.record(&mut |_: &Field, message: &dyn Debug| {
            LAST_WARNING.with(|warning| warning.set(Some(format!("{message:?}"))));
        });
    }
}

/// Runs `statement`, and returns an error if it succeeds with a warning.
pub async fn fail_on_warning<T>(
    statement: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let checked_statement = async {
        let result = statement.with_subscriber(WARNING_SUBSCRIBER.clone()).await?;
        match LAST_WARNING.with(Cell::take) {
            Some(warning) => Err(sqlx::Error::Protocol(format!("a commit is in doubt: {warning}"))),
            None => Ok(result),
        }
    };
    LAST_WARNING.scope(Cell::default(), checked_statement).await
}
