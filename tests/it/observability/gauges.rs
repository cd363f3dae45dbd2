//! The gauges and counters that the alert rules in `packaging/alerts.yaml` read.

use crate::support::*;

/// Returns the values of metric `name` for curation locks and for feature locks.
async fn read_metric_by_family(service: &Instance, name: &str) -> [f64; 2] {
    [
        sum_metric(service, name, &[("family", "curation")]).await,
        sum_metric(service, name, &[("family", "feature")]).await,
    ]
}

#[tokio::test]
async fn series_used_by_alert_rules_exist_from_start_up() {
    let (_database, service) = start_service().await;
    wait_until("locks are counted", async || {
        scrape_metrics(&service).await.contains(r#"seconds{family="feature"}"#)
    })
    .await;
    let text = scrape_metrics(&service).await;
    for series in [
        r#"database_errors_total{kind="unavailable"}"#,
        r#"database_errors_total{kind="internal"}"#,
        r#"failures_total{reason="INTERNAL"}"#,
        r#"failures_total{reason="OVERLOADED"}"#,
        r#"failures_total{reason="DATABASE_UNAVAILABLE"}"#,
        r#"failures_total{reason="ISSUER_UNAVAILABLE"}"#,
        r#"live_locks{family="curation"}"#,
        r#"oldest_hold_seconds{family="feature"}"#,
        "longest_wait_seconds",
    ] {
        assert!(text.contains(&format!("\nholdfast_{series} 0")), "{series} is not 0 in {text}");
    }
    let rules = include_str!("../../../packaging/alerts.yaml");
    // A name with a colon is the output of a recording rule, which the service does not export.
    let words =
        rules.split(|character: char| !character.is_ascii_lowercase() && !"_:".contains(character));
    for name in words.filter(|word| word.starts_with("holdfast_")) {
        assert!(text.contains(&format!("\n{name}")), "/metrics has no {name}");
    }
}

#[tokio::test]
async fn live_lock_gauges_count_rows_behind_many_expired_rows() {
    let (database, [service, other_instance]) = start_two_instances().await;
    other_instance.admin().acquire(200_000, "").await.expect_ok();
    database.execute(&build_expired_datasets_sql(100_000)).await;
    other_instance.admin().post_bulk("", 200_001..200_003).await.expect_ok();
    Job::new_as_admin(&other_instance, "job").acquire_one(shared("well")).await;
    let backdate_sql =
        "UPDATE holdfast.curation_lock SET person_locked_at = now() - interval '2 hours'
                   WHERE dataset_id = 200000;
                   UPDATE holdfast.feature_lock SET granted_at = now() - interval '1 hour'";
    database.execute(backdate_sql).await;
    let are_locks_counted =
        async || read_metric_by_family(&service, "live_locks").await == [3.0, 4.0];
    wait_until("the gauges count the live locks", are_locks_counted).await;
    let ages = read_metric_by_family(&service, "oldest_hold_seconds").await;
    assert_eq!(ages.map(|seconds| (seconds / 3600.0).round()), [2.0, 1.0]);
}

#[tokio::test]
async fn longest_wait_gauge_grows_until_the_waiter_is_granted() {
    let (_database, service) = start_service().await;
    let waiter = start_waiter(&service, "well").await;
    let read_longest_wait = async || sum_metric(&service, "longest_wait_seconds", &[]).await;
    wait_until("longest_wait_seconds exceeds 0.3", async || read_longest_wait().await > 0.3).await;
    Job::new_as_admin(&service, "holder").release_all().await;
    waiter.await.unwrap().unwrap().expect_ok();
    assert_eq!(read_longest_wait().await, 0.0);
}
