//! Two instances behind nginx, with the configuration from docs/proxy.md.

use std::{
    cell::Cell,
    process::Stdio,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    join,
    time::sleep,
};

use super::nginx::{Nginx, read_documented_configs};
use crate::support::{
    ADMIN_TOKEN, Instance, Reply, TestDatabase, build_lock_path, start_service,
    start_service_with_env, start_two_instances, wait_until,
};

const ACQUIRE_PATH: &str = "/v1/feature-locks";
const REFRESH_PATH: &str = "/v1/feature-locks/refresh";
const RELEASE_PATH: &str = "/v1/feature-locks/release";

async fn start_instances_behind_nginx(config: &str) -> (TestDatabase, [Instance; 2], Nginx) {
    let (database, instances) = start_two_instances().await;
    let nginx = Nginx::start(config, &instances).await;
    (database, instances, nginx)
}

fn build_lock_body(process: &str, feature: &str) -> Value {
    json!({"process": process, "locks": [{"featureId": feature, "mode": "exclusive"}]})
}

fn with_wait_seconds(seconds: impl Into<Value>, mut body: Value) -> Value {
    body["waitSeconds"] = seconds.into();
    body
}

async fn wait_for_one_waiter(feature: &str, nginx: &Nginx) {
    let status_path = format!("/v1/features/{feature}/locks");
    wait_until("the feature has a waiter", async || {
        nginx.send_request(&status_path, None, 200).await["waiting"] == 1
    })
    .await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn rolling_restart_fails_no_request() {
    let (database, mut instances, nginx) =
        start_instances_behind_nginx(&read_documented_configs()[0]).await;
    let client = nginx.build_client();
    let post_expecting_ok = async |path: &str, body: &Value| {
        let request = client.post(format!("{}{path}", nginx.url)).bearer_auth(ADMIN_TOKEN);
        Reply::receive(request.json(body)).await.expect_ok()
    };
    post_expecting_ok(ACQUIRE_PATH, &build_lock_body("holder", "well")).await;

    let (is_restarting, round_count) = (Cell::new(true), Cell::new(0));
    let load = (0..8).map(async |caller_index| {
        let body = build_lock_body("job", &caller_index.to_string());
        while is_restarting.get() {
            post_expecting_ok(&build_lock_path(caller_index), &json!({})).await;
            for path in [ACQUIRE_PATH, REFRESH_PATH, RELEASE_PATH] {
                post_expecting_ok(path, &body).await;
            }
            round_count.set(round_count.get() + 1);
            sleep(Duration::from_millis(10)).await;
        }
    });
    let wait_for_more_rounds = async || {
        let expected_count = round_count.get() + 50;
        wait_until("50 more rounds have completed", async || round_count.get() >= expected_count)
            .await;
    };
    let restarts = async {
        wait_for_one_waiter("well", &nginx).await;
        for instance in &mut instances {
            wait_for_more_rounds().await;
            assert!(instance.stop(Signal::SIGTERM).await.success());
            wait_for_more_rounds().await;
            let mut command = Instance::build_command(&database.url());
            command.env("HOLDFAST_LISTEN", instance.url.trim_start_matches("http://"));
            *instance = Instance::spawn(&mut command).await;
        }
        wait_for_more_rounds().await;
        is_restarting.set(false);
        post_expecting_ok(RELEASE_PATH, &json!({"process": "holder"})).await;
    };
    let waiter_body = with_wait_seconds(300, build_lock_body("waiter", "well"));
    join!(join_all(load), restarts, post_expecting_ok(ACQUIRE_PATH, &waiter_body));
    println!("{} requests", 4 * round_count.get());
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn frozen_instance_delays_requests_that_do_not_wait_by_the_short_timeout() {
    let config = &read_documented_configs()[0];
    let (_database, instances, nginx) = start_instances_behind_nginx(config).await;
    nginx.send_request(ACQUIRE_PATH, Some(&build_lock_body("job", "held")), 200).await;
    instances[0].send_signal(Signal::SIGSTOP);

    let requests = [
        (build_lock_path(1), None),
        (REFRESH_PATH.into(), Some(build_lock_body("job", "held"))),
        (ACQUIRE_PATH.into(), Some(build_lock_body("job", "free"))),
        (ACQUIRE_PATH.into(), Some(with_wait_seconds(0, build_lock_body("job", "free")))),
    ];
    // The cases run concurrently. Each has its own nginx, because `least_conn` would avoid the
    // frozen instance while another case is blocked on it.
    join_all(requests.iter().map(async |(path, body)| {
        let nginx = Nginx::start(config, &instances).await;
        wait_until("a request is routed to the frozen instance", async || {
            let started_at = Instant::now();
            nginx.send_request(path, body.as_ref(), 200).await;
            let elapsed = started_at.elapsed();
            // The 6 s timeout must apply, not the 25 s of a watch or the 310 s of a waiter.
            assert!(elapsed < Duration::from_secs(20), "{path} took {elapsed:?}");
            elapsed > Duration::from_secs(5)
        })
        .await;
    }))
    .await;

    // One of these two requests goes to the frozen instance, and is resent when that is killed.
    let waiter_body = with_wait_seconds(300, build_lock_body("job", "free"));
    let kill_instance = async {
        sleep(Duration::from_secs(1)).await;
        instances[0].send_signal(Signal::SIGKILL);
    };
    join!(
        join_all((0..2).map(|_| nginx.send_request(ACQUIRE_PATH, Some(&waiter_body), 200))),
        kill_instance
    );
}

/// Divides every `proxy_read_timeout` in `config` by `divisor`.
fn divide_read_timeouts(config: &str, divisor: u32) -> String {
    let mut parts = config.split("proxy_read_timeout ");
    let mut result = parts.next().unwrap().to_owned();
    for part in parts {
        let (seconds, rest) = part.split_once("s;").unwrap();
        let millis = seconds.parse::<u32>().unwrap() * 1000 / divisor;
        result += &format!("proxy_read_timeout {millis}ms;{rest}");
    }
    result
}

/// The scenario is a wait of 15 s and the default keep-alive interval of 15 s. Both, and nginx's
/// read timeouts, are divided by 3.
#[tokio::test]
#[ignore = "needs nginx"]
async fn long_wait_and_idle_watch_stream_do_not_time_out() {
    let variables = [("HOLDFAST_WATCH_KEEPALIVE_INTERVAL", "5s")];
    let (database, first) = start_service_with_env(&variables).await;
    let instances =
        [first, Instance::spawn(Instance::build_command(&database.url()).envs(variables)).await];
    let nginx =
        Nginx::start(&divide_read_timeouts(&read_documented_configs()[0], 3), &instances).await;
    nginx.send_request(ACQUIRE_PATH, Some(&build_lock_body("holder", "well")), 200).await;
    let mut watch = nginx.build_curl_command("/v1/datasets/curation/locks/watch", Some(&json!({})));
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut read_until = async |prefix: &str| {
        while !lines.next_line().await.unwrap().expect("the stream ended").starts_with(prefix) {}
    };

    // If nginx timed out and resent one of these, its wait would restart and never end with a 409.
    let small_body = with_wait_seconds(5, build_lock_body("waiter", "well"));
    let string_wait_body = with_wait_seconds("5", build_lock_body("another", "well"));
    // This body exceeds `client_body_buffer_size`, so nginx cannot search it for `waitSeconds`.
    let large_body = small_body.to_string() + &" ".repeat(1 << 20);
    let large_request =
        nginx.build_client().post(format!("{}{ACQUIRE_PATH}", nginx.url)).body(large_body);
    let (_, _, large_reply, ()) = join!(
        nginx.send_request(ACQUIRE_PATH, Some(&small_body), 409),
        nginx.send_request(ACQUIRE_PATH, Some(&string_wait_body), 409),
        Reply::receive(large_request.bearer_auth(ADMIN_TOKEN)),
        read_until(":"),
    );
    large_reply.expect_error(409, "FEATURE_LOCKED");
    nginx.send_request(&build_lock_path(1), Some(&json!({})), 200).await;
    read_until("event: change").await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn client_receives_503_only_if_every_instance_returns_it() {
    let ((first_database, first), (second_database, second)) =
        join!(start_service(), start_service());
    let instances = [first, second];
    let nginx = Nginx::start(&read_documented_configs()[0], &instances).await;
    let bodies =
        [build_lock_body("job", "well"), with_wait_seconds(10, build_lock_body("job", "well"))];

    for (database, expected_status) in [(first_database, 200), (second_database, 503)] {
        database.execute("DROP SCHEMA holdfast CASCADE").await;
        for body in bodies.iter().cycle().take(6) {
            nginx.send_request(ACQUIRE_PATH, Some(body), expected_status).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn ids_and_methods_are_forwarded_unchanged_with_and_without_a_path_prefix() {
    let [plain_config, prefix_map] = read_documented_configs().try_into().unwrap();
    // These are the edits that docs/proxy.md describes for a path prefix.
    let prefixed_config = plain_config
        .replace("location /", "location /locks/")
        .replace("location = /v1", "location = /locks/v1")
        .replace("http://holdfast;", "http://holdfast$holdfast_uri;")
        .replace("http://holdfast_long;", "http://holdfast_long$holdfast_uri;");

    for (prefix, config) in [("", plain_config), ("/locks", prefix_map + &prefixed_config)] {
        let (_database, _instances, nginx) = start_instances_behind_nginx(&config).await;
        let acquire_path = format!("{prefix}{ACQUIRE_PATH}");
        for seconds in [0, 10] {
            let body = with_wait_seconds(seconds, build_lock_body("job", "a//b c"));
            nginx.send_request(&acquire_path, Some(&body), 200).await;
        }
        let status_path = format!("{prefix}/v1/features/a%2F%2Fb%20c/locks");
        assert_eq!(nginx.send_request(&status_path, None, 200).await["locked"], true);
        nginx.send_request(&format!("{status_path}?unknown=1"), None, 400).await;
        nginx.send_request(&acquire_path, None, 405).await;
    }
}
