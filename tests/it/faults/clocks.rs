//! Leases depend only on the database's clock, and responses report times in UTC.

use chrono::{DateTime, TimeDelta};
use serde_json::{Value, json};

use super::fixture::DatabaseServer;
use crate::support::*;

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn instance_with_skewed_clock_uses_database_time() {
    let patterns =
        ["/usr/lib*/faketime/libfaketimeMT.so.1", "/usr/lib/*/faketime/libfaketimeMT.so.1"];
    let library = patterns.iter().find_map(|pattern| glob::glob(pattern).unwrap().flatten().next());
    let library = library.expect("libfaketime should be installed");
    let database = DatabaseServer::start("");
    for (id, skew_hours) in [(1, 7), (2, -7)] {
        let mut command = Instance::build_command(&database.url());
        command.env("LD_PRELOAD", &library).env("FAKETIME", format!("{skew_hours:+}h"));
        let instance = Instance::spawn(command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1")).await;

        let health = instance.build_anonymous_client().get("/healthz").await;
        let instance_time = DateTime::parse_from_rfc2822(health.headers["date"].to_str().unwrap());
        let skew = instance_time.unwrap().to_utc() - get_current_time();
        assert!(
            (skew - TimeDelta::hours(skew_hours)).abs() < TimeDelta::minutes(5),
            "libfaketime should skew the instance's clock by {skew_hours} h, got {skew}"
        );
        assert_uses_database_time(&instance, id).await;
    }
}

#[tokio::test]
async fn time_zones_of_database_and_instance_do_not_affect_times() {
    let database = DatabaseServer::start(
        "-c timezone=ODD-12:45 -c datestyle=German -c intervalstyle=sql_standard",
    );
    let instance =
        Instance::spawn(Instance::build_command(&database.url()).env("TZ", "ODD+9:30")).await;
    assert_uses_database_time(&instance, 1).await;
}

/// Checks the reported times and the expiry of locks and scoped tokens. Uses `id` and `id + 100`
/// as both dataset ids and feature ids.
async fn assert_uses_database_time(instance: &Instance, id: u64) {
    let client = instance.admin();
    let acquire_both = async |id, ttl_seconds| {
        let body = with_field(build_lock_body("job", id, "exclusive"), "ttlSeconds", ttl_seconds);
        let feature_lock = client.post(FEATURE_LOCKS, body).await.expect_ok()["data"][0].take();
        let path = format!("{}?ttlSeconds={ttl_seconds}", build_lock_path(id));
        (feature_lock, client.post_empty(&path).await.expect_ok())
    };
    let get_locked_flags = async |id| {
        let mut feature = client.get(&format!("/v1/features/{id}/locks")).await.expect_ok();
        let mut dataset = client.get(&build_lock_path(id)).await.expect_ok();
        [feature["locked"].take(), dataset["locked"].take()]
    };

    // This TTL is shorter than every clock skew and zone offset here, so any of them would show.
    let ttl = TimeDelta::minutes(20);
    let started_at = get_current_time() - TimeDelta::milliseconds(1);
    let (feature_lock, curation_lock) = acquire_both(id, ttl.num_seconds() as u64).await;
    let clock = client.get("/v1/time").await.expect_ok();
    let assert_offset_from_now = |time: &Value, offset| {
        assert!(time.as_str().unwrap().ends_with("+00:00"), "{time} is not in UTC");
        assert!(
            (started_at..=get_current_time()).contains(&(parse_time(time) - offset)),
            "{time} is not {offset} after a time between {started_at} and now"
        );
    };
    assert_offset_from_now(&clock["now"], TimeDelta::zero());
    assert_offset_from_now(&curation_lock["lockedAt"], TimeDelta::zero());
    assert_offset_from_now(&curation_lock["expiresAt"], ttl);
    assert_offset_from_now(&feature_lock["expiresAt"], ttl);
    assert_eq!(get_locked_flags(id).await, [true; 2]);

    let token = issue_scoped_token(&client, json!({"ttlSeconds": ttl.num_seconds()})).await;
    assert_offset_from_now(&token.body["expiresAt"], ttl);
    instance.with_issued_token(token).get("/v1/me").await.expect_ok();
    let expiring_client = instance.create_scoped_client(json!({"ttlSeconds": 2})).await;

    let expiring_id = id + 100;
    let mut watch = Watch::open_for_dataset(instance, expiring_id).await;
    let (_, curation_lock) = acquire_both(expiring_id, 2).await;
    watch.read_until(r#""locked":false"#).await;
    assert!(
        get_current_time() >= parse_time(&curation_lock["expiresAt"]),
        "the lock expired before expiresAt"
    );
    assert_eq!(get_locked_flags(expiring_id).await, [false; 2]);
    wait_for_token_rejection(&expiring_client).await;
}
