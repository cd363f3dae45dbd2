//! Reads an instance's Prometheus metrics. Names are given without the prefix `holdfast_`.

use super::{Instance, wait_until};

pub async fn scrape_metrics(service: &Instance) -> String {
    let reply = service.admin().get("/metrics").await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    reply.text
}

/// Returns the sum of the series of metric `name` that have all of `labels`.
pub async fn sum_metric(service: &Instance, name: &str, labels: &[(&str, &str)]) -> f64 {
    let text = scrape_metrics(service).await;
    let samples = text.lines().filter_map(|line| line.strip_prefix("holdfast_")?.rsplit_once(' '));
    let matching = samples.filter(|(series, _)| {
        series.split('{').next() == Some(name)
            && labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
    });
    matching.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
}

pub async fn wait_for_gauge(service: &Instance, name: &str, value: usize) {
    let description = format!("{name} is {value}");
    wait_until(&description, async || read_gauge(service, name).await == value).await;
}

/// Returns the value of the gauge `name`, which must exist.
pub async fn read_gauge(service: &Instance, name: &str) -> usize {
    assert!(
        scrape_metrics(service).await.contains(&format!("\nholdfast_{name}")),
        "/metrics has no holdfast_{name}"
    );
    sum_metric(service, name, &[]).await as usize
}
