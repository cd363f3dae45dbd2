//! The identity under which a process holds feature locks.

use sha2::{Digest, Sha256};

use crate::domain::Process;

/// Identifies a process in the tables: a hash of its token name and its own name.
pub(super) type HolderKey = [u8; 16];

#[derive(Clone)]
pub(super) struct Holder {
    pub process: Process,
    pub key: HolderKey,
}

impl Holder {
    /// The key is stored in the database, so its derivation must never change.
    pub fn new(process: Process) -> Self {
        let digest = Sha256::new()
            .chain_update(process.token_name.as_str())
            // NUL is a safe separator, because neither name can contain it.
            .chain_update([0])
            .chain_update(process.name.as_str())
            .finalize();
        Self { process, key: std::array::from_fn(|index| digest[index]) }
    }
}
