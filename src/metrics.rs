//! The Prometheus metrics. Label values come from fixed sets, and are never names or ids.

use std::sync::{LazyLock, atomic::AtomicU64};

use prometheus_client::{
    encoding::{EncodeLabelSet, prometheus_text},
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct RequestLabels {
    pub method: &'static str,
    pub route: String,
    pub outcome: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct QueueLabels {
    pub statement: &'static str,
    pub lane: &'static str,
}

type SingleLabel = [(&'static str, &'static str); 1];
type SecondsGauge = Gauge<f64, AtomicU64>;

pub struct Metrics {
    /// The request durations. The `_count` series is the number of requests.
    pub request_duration: Family<RequestLabels, Histogram>,
    pub failures: Family<SingleLabel, Counter>,
    pub steals: Counter,
    pub curation_refusals: Counter,
    pub feature_refusals: Counter,
    pub batch_size: Family<QueueLabels, Histogram>,
    pub queue_depth: Family<QueueLabels, Gauge>,
    pub watchers: Gauge,
    pub waiters: Gauge,
    pub connections: Gauge,
    pub live_locks: Family<SingleLabel, Gauge>,
    pub oldest_hold: Family<SingleLabel, SecondsGauge>,
    pub longest_wait: SecondsGauge,
    pub busy_errors: Counter,
    pub internal_errors: Counter,
    pub unavailable_errors: Counter,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        fn register_metric<M: Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let new_duration_histogram: fn() -> _ =
            || Histogram::new(exponential_buckets(0.00025, 2.0, 16));
        let new_batch_size_histogram: fn() -> _ =
            || Histogram::new(exponential_buckets(1.0, 2.0, 11));
        let mut registry = Registry::with_prefix("holdfast");
        let refusals = Family::<SingleLabel, Counter>::default();
        let refusals =
            register_metric(&mut registry, "refusals", "Locks refused, by family", refusals);
        let errors = Family::<SingleLabel, Counter>::default();
        let errors = register_metric(&mut registry, "database_errors", "Failed statements", errors);
        Self {
            request_duration: register_metric(
                &mut registry,
                "request_duration_seconds",
                "Time to a response's first byte, by route and outcome",
                Family::new_with_constructor(new_duration_histogram),
            ),
            failures: register_metric(
                &mut registry,
                "failures",
                "Responses with status 500 or 503",
                Family::default(),
            ),
            steals: register_metric(
                &mut registry,
                "steals",
                "Curation locks stolen from another holder",
                Counter::default(),
            ),
            curation_refusals: refusals.get_or_create_owned(&[("family", "curation")]),
            feature_refusals: refusals.get_or_create_owned(&[("family", "feature")]),
            batch_size: register_metric(
                &mut registry,
                "batch_size",
                "Requests that shared one SQL statement",
                Family::new_with_constructor(new_batch_size_histogram),
            ),
            queue_depth: register_metric(
                &mut registry,
                "queue_depth",
                "Requests queued for a statement",
                Family::default(),
            ),
            watchers: register_metric(
                &mut registry,
                "watchers",
                "Open watch streams",
                Gauge::default(),
            ),
            waiters: register_metric(
                &mut registry,
                "waiters",
                "Requests waiting for feature locks",
                Gauge::default(),
            ),
            connections: register_metric(
                &mut registry,
                "connections",
                "Open HTTP connections",
                Gauge::default(),
            ),
            live_locks: register_metric(
                &mut registry,
                "live_locks",
                "Live locks in the database",
                Family::default(),
            ),
            oldest_hold: register_metric(
                &mut registry,
                "oldest_hold_seconds",
                "Age of the oldest live lock",
                Family::default(),
            ),
            longest_wait: register_metric(
                &mut registry,
                "longest_wait_seconds",
                "Age of the oldest waiter",
                Gauge::default(),
            ),
            busy_errors: errors.get_or_create_owned(&[("kind", "busy")]),
            internal_errors: errors.get_or_create_owned(&[("kind", "internal")]),
            unavailable_errors: errors.get_or_create_owned(&[("kind", "unavailable")]),
            registry,
        }
    }

    /// Encodes all metrics in Prometheus's text format.
    pub fn encode_text(&self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)
            .expect("writing to a String cannot fail");
        text
    }
}

/// Increments a gauge when it is created, and decrements it when it is dropped.
pub struct GaugeGuard(&'static Gauge);

impl GaugeGuard {
    pub fn new(gauge: &'static Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
