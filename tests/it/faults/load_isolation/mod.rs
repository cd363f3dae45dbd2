//! No load from one token makes another token's refreshes fail.
//!
//! `benches/run isolation` measures the latency of those refreshes.

mod curation;
mod features;
mod fixture;
pub mod heartbeats;
