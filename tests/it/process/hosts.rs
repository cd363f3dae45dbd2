//! Several hosts in `DATABASE_URL`.

use std::net::TcpListener;

use super::{execute_sql, run_expecting_failure};
use crate::support::{Cluster, Instance, build_lock_path, find_free_port, wait_until};

fn start_primary() -> Cluster {
    let cluster = Cluster::create();
    cluster.start("-c fsync=off");
    cluster
}

fn start_standby(primary: &Cluster) -> Cluster {
    let cluster = Cluster::new_uninitialized();
    let source = format!("--dbname={}", primary.url("postgres", "postgres"));
    let options = [&source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
    cluster.run_program("pg_basebackup", &options);
    cluster.start("-c fsync=off");
    cluster
}

/// Returns a listener and its port. Connections succeed until it is dropped, but get no response.
fn bind_unresponsive_host() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn build_url(role: &str, ports: &[u16]) -> String {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    format!("postgres://{role}@{}/postgres", hosts.join(","))
}

async fn wait_until_write_succeeds(service: &Instance, dataset_id: u32) {
    let try_write =
        async || service.admin().post_empty(&build_lock_path(dataset_id)).await.status == 200;
    wait_until("a write succeeds", try_write).await;
}

#[tokio::test]
async fn primary_is_discovered_at_startup_and_after_each_failover() {
    let first_server = start_primary();
    let second_server = start_standby(&first_server);
    let url = build_url("postgres", &[second_server.port, first_server.port])
        + "?target_session_attrs=read-write";
    let service = Instance::start(&url).await;
    let lock = service.admin().post_empty(&build_lock_path(1)).await.expect_ok();

    // The old primary stays reachable, as a standby.
    first_server.run_program("pg_ctl", &["stop", "--mode=fast"]);
    std::fs::write(first_server.data_directory().join("standby.signal"), "").unwrap();
    first_server
        .start(&format!("-c primary_conninfo={}", second_server.url("postgres", "postgres")));
    service.admin().post_empty(&build_lock_path(2)).await.expect_error(503, "DATABASE_UNAVAILABLE");
    second_server.run_program("pg_ctl", &["promote", "--wait"]);
    wait_until_write_succeeds(&service, 2).await;
    assert_eq!(service.admin().get(&build_lock_path(1)).await.expect_ok(), lock);

    second_server.run_program("pg_ctl", &["stop", "--mode=immediate"]);
    first_server.run_program("pg_ctl", &["promote", "--wait"]);
    wait_until_write_succeeds(&service, 3).await;
}

#[tokio::test]
async fn unresponsive_host_is_skipped_and_not_tried_first_again() {
    let (cluster, (listener, port)) = (start_primary(), bind_unresponsive_host());
    let hosts = format!("host=127.0.0.1,127.0.0.1&port={port},{}", cluster.port);
    let service = Instance::start(&format!("postgres:///postgres?user=postgres&{hosts}")).await;
    service.admin().post_empty(&build_lock_path(1)).await.expect_ok();

    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[tokio::test]
async fn startup_without_a_primary_reports_the_error_of_each_host() {
    let standby = start_standby(&start_primary());
    let url = build_url("postgres:hunter2", &[standby.port, find_free_port()]);
    let stderr = run_expecting_failure(&mut Instance::build_command(&url)).await;
    for expected_text in ["host 1: ", "is read-only; host 2: Connection refused"] {
        assert!(stderr.contains(expected_text), "{stderr}");
    }
    assert!(!stderr.contains("hunter2"), "{stderr}");
}

#[tokio::test]
async fn server_rejection_is_reported_despite_unreachable_hosts() {
    let (cluster, (_listener, unresponsive_port)) = (start_primary(), bind_unresponsive_host());
    execute_sql(&cluster.url("postgres", "postgres"), "CREATE ROLE app LOGIN CONNECTION LIMIT 0")
        .await;
    for ports in [
        [find_free_port(), cluster.port],
        [cluster.port, find_free_port()],
        [cluster.port, unresponsive_port],
    ] {
        let stderr =
            run_expecting_failure(&mut Instance::build_command(&build_url("app", &ports))).await;
        assert!(stderr.contains("too many connections"), "{stderr}");
    }

    let hba_rule = "host all all 127.0.0.1/32 scram-sha-256";
    std::fs::write(cluster.data_directory().join("pg_hba.conf"), hba_rule).unwrap();
    cluster.run_program("pg_ctl", &["restart", "--wait", "-l", "/dev/null"]);
    let stderr = run_expecting_failure(&mut Instance::build_command(&build_url(
        "app:x",
        &[unresponsive_port, cluster.port],
    )))
    .await;
    assert!(stderr.contains("password authentication failed"), "{stderr}");
}
