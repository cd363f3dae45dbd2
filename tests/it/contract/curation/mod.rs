//! Curation locks.

mod bulk;
mod commit_gate;
mod hold_times;
mod holds;
mod leases;
mod model;
mod options;
mod preconditions;
mod races;
mod runs;
mod single;
mod watch;
