//! Failover to a PostgreSQL standby, and instances that are connected to a standby.

use std::time::Duration;

use tokio::time::sleep;

use super::{
    fixture::{
        DatabaseServer, FaultFixture,
        routes::{self, assert_unavailable},
        time_limits::{MAX_RECOVERY_TIME, assert_time_limit_in_long_run},
        wait_for_recovery,
    },
    history::HistoryTest,
};
use crate::support::*;

/// With `synchronous_commit = local`, the primary does not wait for the standby by default.
/// Replication stops 500 ms before the crash, so the failover loses any write that the service
/// acknowledged without waiting for the standby.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn failover_to_synchronous_standby_loses_no_lock_and_reuses_no_token() {
    let fixture = FaultFixture::start("-c synchronous_commit=local").await;
    let (standby, replication_proxy) = fixture.database.add_synchronous_standby().await;
    let mut test = HistoryTest::start(fixture, 1).await;
    let fail_over = async |fixture: &mut FaultFixture| {
        replication_proxy.drop_all_packets();
        sleep(Duration::from_millis(500)).await;
        fixture.database.crash();
        replication_proxy.close_connections();
        // The address moves first, so the instances connect to the standby before its promotion.
        fixture.proxy.restore_network(standby.port());
        standby.promote();
        fixture.database = standby;
    };
    test.run_round("failover", 1000, async |fixture, _| fail_over(fixture).await).await;
    test.stop_and_verify().await;
}

#[tokio::test]
async fn instance_started_on_standby_is_unavailable_until_promotion() {
    let primary = DatabaseServer::start("");
    let primary_instance = Instance::start(&primary.url()).await;
    let lock = primary_instance.admin().acquire(1, "").await.expect_ok();
    let standby = DatabaseServer::start_standby(primary.port());

    let instance = Instance::start(&standby.url()).await;
    assert_unavailable(&instance.admin(), &routes::list_all_routes()).await;

    standby.promote();
    let recovery_time = wait_for_recovery(&instance).await;
    assert_time_limit_in_long_run("recovery", recovery_time, MAX_RECOVERY_TIME);
    assert_eq!(instance.admin().get_lock(1).await, lock);
}

/// Unlike an instance that starts on a standby, this one has a valid token cache, so its requests
/// pass authentication and must be rejected by the SQL.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn instance_redirected_to_standby_is_unavailable() {
    let fixture = FaultFixture::start("").await;
    let standby = DatabaseServer::start_standby(fixture.database.port());
    fixture.proxy.close_connections();
    fixture.proxy.restore_network(standby.port());
    let client = fixture.instances[0].admin();
    // The first pass may fail only because the pooled connections were closed.
    for _ in 0..2 {
        assert_unavailable(&client, &routes::list_all_routes()).await;
    }
}
