//! The parameters of `DATABASE_URL`, and libpq's environment variables.

use std::{
    fs::{self, Permissions},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    time::{Duration, Instant},
};

use super::{execute_sql, run_expecting_failure};
use crate::support::{Cluster, Instance, TestDatabase, build_lock_path, create_shared_temp_dir};

#[tokio::test]
async fn unsupported_url_parameter_is_rejected_without_printing_its_value() {
    let url = TestDatabase::new().await.url();
    for query in [
        "channel_binding=require",
        "gssencmode=require",
        "sslMode=verify-full",
        "sslmode=hunter2",
        "sslmode=",
        "ssl-mode=hunter2&sslmode=prefer",
        "ssl=hunter2",
        "ssl=true&sslmode=disable",
        "sslrootcert=system&sslmode=require",
        "sslrootcert=/hunter2&sslmode=require",
        "sslcrl=hunter2",
        "require_auth=scram-sha-256",
        "ssl_min_protocol_version=TLSv1.3",
        "target_session_attrs=standby",
        "target_session_attrs=prefer-standby",
        "target_session_attrs=read-only",
        "connect_timeout=hunter2",
        "port=1,2&host=127.0.0.1,127.0.0.1,127.0.0.1",
        "port=hunter2",
        "pasword=hunter2",
    ] {
        let stderr =
            run_expecting_failure(&mut Instance::build_command(&format!("{url}?{query}"))).await;
        let expected_text = format!("{} in DATABASE_URL", query.split('=').next().unwrap());
        assert!(
            stderr.contains(&expected_text) && !stderr.contains("hunter2"),
            "{query}: {stderr}"
        );
    }
}

#[tokio::test]
async fn unsupported_variable_is_rejected_unless_the_url_overrides_it() {
    let url = TestDatabase::new().await.url();
    for (name, value) in [
        ("PGSSLMODE", "hunter2"),
        ("PGCHANNELBINDING", "require"),
        ("PGGSSENCMODE", "require"),
        ("PGSSLCERTMODE", "require"),
        ("PGSSLCRL", "hunter2"),
        ("PGREQUIREAUTH", "scram-sha-256"),
        ("PGREQUIREPEER", "hunter2"),
        ("PGHOSTADDR", "hunter2"),
        ("PGSERVICE", "hunter2"),
        ("PGTARGETSESSIONATTRS", "standby"),
        ("PGCONNECT_TIMEOUT", "hunter2"),
    ] {
        let stderr = run_expecting_failure(Instance::build_command(&url).env(name, value)).await;
        assert!(stderr.contains(name) && !stderr.contains("hunter2"), "{name}: {stderr}");
    }

    let mut serve = Instance::build_command(&format!("{url}?channel_binding=disable"));
    Instance::spawn(serve.env("PGCHANNELBINDING", "require").env("PGSSLMODE", "")).await;
}

#[tokio::test]
async fn unescaped_password_is_not_printed_as_a_parameter_name() {
    for url in [
        "postgres://127.0.0.1:1/app?password=x&hunter2",
        "postgres://127.0.0.1:1/app?password=x&hunter2=y",
        "postgres://127.0.0.1:1/app?password=x#hunter2&sslmode=require",
        "postgres://127.0.0.1:1/app?password:hunter2",
        "postgres://app:1?hunter2@127.0.0.1:1/app",
        "postgres://app:1?hunter2=x&y@127.0.0.1:1/app",
    ] {
        let stderr = run_expecting_failure(&mut Instance::build_command(url)).await;
        assert!(stderr.contains("DATABASE_URL") && !stderr.contains("hunter2"), "{url}: {stderr}");
    }
}

#[tokio::test]
async fn parameters_that_are_safe_to_ignore_are_accepted() {
    let url = TestDatabase::new().await.url()
        + "?connect_timeout=0&keepalives=1&keepalives_idle=30&keepalives_interval=10\
           &keepalives_count=3&tcp_user_timeout=9000&gssencmode=disable&channel_binding=prefer\
           &client_encoding=utf8&target_session_attrs=read-write&ssl=false&ssl-mode=PREFER\
           &ssl_min_protocol_version=TLSv1.2&sslcompression=0&statement-cache-capacity=50";
    Instance::start(&url).await.admin().post_empty(&build_lock_path(1)).await.expect_ok();
}

#[tokio::test]
async fn host_and_password_are_accepted_in_libpq_formats() {
    let (cluster, home) = (Cluster::create(), create_shared_temp_dir());
    let (port, data_dir) = (cluster.port, cluster.data_directory());
    let hba_rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256";
    fs::write(data_dir.join("pg_hba.conf"), hba_rules).unwrap();
    let socket_dir = data_dir.to_str().unwrap();
    cluster.start(&format!("-k {socket_dir}"));
    let socket_url = format!("postgres:///postgres?host={socket_dir}&port={port}&user=postgres");
    execute_sql(&socket_url, "ALTER ROLE postgres PASSWORD 'a,b@c+'").await;
    let pgpass = home.path().join(".pgpass");
    fs::write(&pgpass, format!("*:1:*:*:wrong\n127.0.0.1:{port}:*:postgres:a,b@c+")).unwrap();
    fs::set_permissions(&pgpass, Permissions::from_mode(0o600)).unwrap();

    let (home, ports) = (home.path().to_str().unwrap(), format!("1,{port}"));
    let (url, password) = (cluster.url("postgres", "postgres"), ("PGPASSWORD", "a,b@c+"));
    let hosts = ("PGHOST", "127.0.0.1,127.0.0.1");
    // This file simulates another server's socket in the default directory. A URL that has only
    // `hostaddr` must not connect to it.
    let (single_port, mut file_builder) = (port.to_string(), tempfile::Builder::new());
    let other_socket_name = format!(".s.PGSQL.{port}");
    let _other_socket =
        file_builder.prefix(&other_socket_name).rand_bytes(0).tempfile_in("/tmp").unwrap();
    let cases: [(String, &[(&str, &str)]); 13] = [
        (socket_url, &[]),
        (format!("postgresql://postgres@{}:{port}", socket_dir.replace('/', "%2F")), &[]),
        (cluster.url("postgres:a,b%40c+", "postgres"), &[]),
        (format!("{url}?password=a,b%40c+"), &[]),
        (format!("postgres://postgres@localhost:{port}?hostaddr=127.0.0.1"), &[password]),
        (format!("postgres://postgres:a,b%40c+@/postgres?host=127.0.0.1&port={port}"), &[]),
        (format!("postgres://postgres:@/postgres?host=127.0.0.1&port={port}"), &[password]),
        (format!("postgres://postgres@/postgres?host={socket_dir}&port={port}"), &[]),
        (
            "postgres://?hostaddr=127.0.0.1&user=postgres".into(),
            &[password, ("PGPORT", &single_port)],
        ),
        (url.clone(), &[password, hosts, ("PGPORT", "1,2")]),
        (url, &[("HOME", home)]),
        (format!("postgres://postgres@[::1]:1,127.0.0.1:{port}/postgres"), &[("HOME", home)]),
        ("postgres://".into(), &[password, hosts, ("PGPORT", &ports), ("PGUSER", "postgres")]),
    ];
    for (url, variables) in cases {
        let service = Instance::spawn(Instance::build_command(&url).envs(variables.to_vec())).await;
        assert_eq!(service.build_anonymous_client().get("/readyz").await.status, 200, "{url}");
    }
}

#[tokio::test]
async fn connect_timeout_limits_the_wait_for_an_unresponsive_server() {
    let unresponsive_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://app@{}/app", unresponsive_server.local_addr().unwrap());
    for (query, variable_value) in [("", "1"), ("?connect_timeout=1", "50")] {
        let (started_at, mut serve) =
            (Instant::now(), Instance::build_command(&format!("{url}{query}")));
        let stderr = run_expecting_failure(serve.env("PGCONNECT_TIMEOUT", variable_value)).await;
        assert!(stderr.contains("cannot connect"), "{stderr}");
        // The upper bound shows that neither the default of 10 s nor the variable's 50 s applied.
        assert!((Duration::from_secs(1)..Duration::from_secs(8)).contains(&started_at.elapsed()));
    }
}
