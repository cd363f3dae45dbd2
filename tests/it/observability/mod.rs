//! Metrics and logs.

mod gauges;
mod logs;
mod metrics;
