//! PgBouncer in transaction mode. If `HOLDFAST_TEST_POOLED` is set, instances connect to the shared
//! server through it.

use std::net::TcpStream;

use super::{Cluster, find_free_port};

/// Starts PgBouncer in front of `cluster`, and returns the superuser's URL through it.
pub fn start_pooler_and_get_url(cluster: &Cluster) -> String {
    format!("postgres://postgres@127.0.0.1:{}/postgres", start_pooler(cluster))
}

pub fn read_pooler_log(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.data_directory().join("pooler.log")).unwrap()
}

/// Starts PgBouncer in front of `cluster`, and returns its port. It stops with the cluster.
pub fn start_pooler(cluster: &Cluster) -> u16 {
    let (port, directory) = (find_free_port(), cluster.data_directory());
    let roles: String = (0..2000).map(|number| format!("\"test_{number}\" \"\"\n")).collect();
    std::fs::write(directory.join("pooler-roles"), roles + "\"postgres\" \"\"\n").unwrap();
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         pool_mode = transaction\nmax_prepared_statements = 200\nserver_round_robin = 1\n\
         max_client_conn = 1000\nserver_idle_timeout = 2\nauth_type = trust\n\
         auth_file = pooler-roles\npidfile = pooler.pid\nlogfile = pooler.log\n",
        cluster.port
    );
    std::fs::write(directory.join("pooler.ini"), settings).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let program = std::env::split_paths(&path)
        .map(|directory| directory.join("pgbouncer"))
        .find(|candidate| candidate.exists());
    let mut pooler = cluster
        .binaries
        .build_command(program.expect("PgBouncer should be on the PATH").to_str().unwrap());
    assert!(
        pooler.current_dir(&directory).args(["--daemon", "pooler.ini"]).status().unwrap().success()
    );
    let is_listening = (0..500).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    assert!(is_listening, "PgBouncer did not listen on port {port} within 10 s");
    port
}
