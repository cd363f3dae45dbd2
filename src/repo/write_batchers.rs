//! Separate batchers for acquires, refreshes and releases, so that a backlog of one kind does not
//! delay the others.

use std::sync::Arc;

use crate::db::{
    Database, Priority,
    batch::{Batcher, SharedDispatchLock, Statement},
};

/// The lowercase name is an argument of `write_curation` and `write_features`.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum WriteKind {
    Acquire,
    Refresh,
    Release,
}

/// One batcher for each `WriteKind`.
pub struct WriteBatchers<S: Statement>([Arc<Batcher<S>>; 3]);

impl<S: Statement + Clone> WriteBatchers<S> {
    /// The names are the batchers' `statement` labels in the metrics.
    pub fn start(
        [acquire_name, refresh_name, release_name]: [&'static str; 3],
        statement: S,
        database: &Database,
    ) -> Self {
        // Clients alternate between acquires and releases, so their batches alternate too.
        let shared_lock = SharedDispatchLock::default();
        let settings = [
            (acquire_name, Priority::Normal, Some(shared_lock.clone())),
            (refresh_name, Priority::High, None),
            (release_name, Priority::High, Some(shared_lock)),
        ];
        Self(settings.map(|(name, priority, lock)| {
            Batcher::start_with_shared_lock(name, statement.clone(), priority, database, lock)
        }))
    }

    pub fn get_batcher(&self, kind: WriteKind) -> &Batcher<S> {
        &self.0[kind as usize]
    }
}
