//! At each resource limit a request gets a 503, and it succeeds once another client disconnects.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use super::{HEAD_REQUEST, MAX_CONNECTIONS, raise_open_file_limit};
use crate::support::*;

const MAX_WATCHERS: usize = 2000;
const MAX_WAITERS: usize = 2000;

#[tokio::test]
async fn connection_count_is_limited() {
    raise_open_file_limit();
    let (_database, instance) = start_service().await;
    let mut first_socket = Socket::open(&instance, "").await;
    let mut sockets = Vec::new();
    for _ in 1..MAX_CONNECTIONS {
        sockets.push(Socket::open(&instance, "").await);
    }

    assert_overloaded(instance.admin().get("/v1/me").await, "connections");
    first_socket.send(HEAD_REQUEST).await.unwrap();
    assert_eq!(first_socket.read_status().await, 200);
    sockets.pop();
    let is_accepted = async || instance.admin().get("/v1/me").await.status == 200;
    wait_until("a new connection is accepted", is_accepted).await;
}

#[tokio::test]
async fn new_connections_evict_longest_idle_connections() {
    raise_open_file_limit();
    let (_database, instance) = start_service().await;
    let mut watch = Watch::open_for_dataset(&instance, 1).await;
    let open_idle_socket = async || {
        let mut socket = Socket::open(&instance, HEAD_REQUEST).await;
        assert_eq!(socket.read_status().await, 200);
        socket
    };
    let mut reused_socket = open_idle_socket().await;
    let longest_idle_socket = open_idle_socket().await;
    // Those two sockets and the watch count towards the limit.
    let (mut sockets, socket_count) = (Vec::new(), MAX_CONNECTIONS - 3);
    while sockets.len() < socket_count {
        let chunk_size = (socket_count - sockets.len()).min(100);
        sockets.extend(join_all((0..chunk_size).map(|_| open_idle_socket())).await);
    }
    // A connection can be evicted only after it has been idle for 1 s.
    sleep(Duration::from_secs(2)).await;
    reused_socket.send(HEAD_REQUEST).await.unwrap();
    assert_eq!(reused_socket.read_status().await, 200);

    let _new_sockets = join_all((0..100).map(|_| open_idle_socket())).await;
    assert_eq!(longest_idle_socket.send_slowly_until_closed(HEAD_REQUEST).await, "");
    for retained_socket in [&mut reused_socket, &mut sockets[200]] {
        retained_socket.send(HEAD_REQUEST).await.unwrap();
        assert_eq!(retained_socket.read_status().await, 200);
    }
    instance.admin().acquire(1, "").await.expect_ok();
    watch.read_until("lockedBy").await;
}

#[tokio::test]
async fn refresh_release_and_liveness_succeed_above_connection_limit() {
    raise_open_file_limit();
    let origin = "https://ui.example.org";
    let (_database, instance) = start_service_with_env(&[("HOLDFAST_CORS_ORIGIN", origin)]).await;
    instance.admin().acquire(1, "").await.expect_ok();
    wait_for_gauge(&instance, "connections", 1).await;
    let mut sockets = Vec::new();
    for _ in 0..MAX_CONNECTIONS {
        sockets.push(Socket::open(&instance, "").await);
    }

    let request = instance.admin().request(Method::GET, "/v1/me").header("Origin", origin);
    let reply = Reply::receive(request).await;
    assert_eq!(reply.headers["access-control-allow-origin"], origin);
    assert_overloaded(reply, "connections");
    instance.build_anonymous_client().get("/healthz").await.expect_ok();
    instance.admin().refresh(1, "").await.expect_ok();
    assert!(instance.admin().release(1, "").await);
}

#[tokio::test]
async fn watcher_count_is_limited() {
    let (_database, instance) = start_service().await;
    let body = json!({"datasetIds": [1]});
    let open_watch = async |_| Socket::post(&instance, WATCH_PATH, &body).await;
    let mut sockets = open_sockets_to_limit(&instance, "watchers", MAX_WATCHERS, open_watch).await;

    let request =
        instance.admin().request(Method::POST, WATCH_PATH).json(&body).timeout(TEST_TIMEOUT);
    assert_overloaded(Reply::receive(request).await, "watched");
    sockets.pop();
    wait_for_gauge(&instance, "watchers", MAX_WATCHERS - 1).await;
    let mut watch = Watch::open_for_dataset(&instance, 2).await;
    instance.admin().acquire(2, "").await.expect_ok();
    watch.read_until("lockedBy").await;
}

#[tokio::test]
async fn waiter_count_is_limited() {
    let (_database, instance) = start_service().await;
    let client = instance.admin();
    let holder_body = build_locks_body("holder", 0..=MAX_WAITERS, "shared");
    client.post(FEATURE_LOCKS, holder_body).await.expect_ok();
    let open_waiter =
        async |feature| Socket::post(&instance, FEATURE_LOCKS, &build_waiter_body(feature)).await;
    let mut sockets = open_sockets_to_limit(&instance, "waiters", MAX_WAITERS, open_waiter).await;

    assert_overloaded(client.post(FEATURE_LOCKS, build_waiter_body(MAX_WAITERS)).await, "waiting");
    let status_path = format!("/v1/features/{MAX_WAITERS}/locks");
    let is_queue_empty = async || client.get(&status_path).await.body["waiting"] == 0;
    wait_until("the rejected waiter has left the queue", is_queue_empty).await;

    client.delete("/v1/admin/features/0/locks").await.expect_ok();
    assert_eq!(sockets[0].read_status().await, 200);
    sockets.push(open_waiter(MAX_WAITERS).await);
    wait_for_gauge(&instance, "waiters", MAX_WAITERS).await;
}

/// Calls `open_socket` with successive indexes until the gauge `gauge_name` reaches `limit`. Opens
/// 100 sockets at a time, so that no other limit is reached first.
async fn open_sockets_to_limit(
    instance: &Instance,
    gauge_name: &str,
    limit: usize,
    open_socket: impl AsyncFn(usize) -> Socket,
) -> Vec<Socket> {
    raise_open_file_limit();
    assert_eq!(read_gauge(instance, gauge_name).await, 0);
    let mut sockets = Vec::new();
    while sockets.len() < limit {
        let indexes = sockets.len()..limit.min(sockets.len() + 100);
        sockets.extend(join_all(indexes.map(|index| open_socket(index))).await);
        wait_for_gauge(instance, gauge_name, sockets.len()).await;
    }
    sockets
}

#[track_caller]
fn assert_overloaded(reply: Reply, expected_text: &str) {
    assert!(reply.headers.contains_key("retry-after"), "no Retry-After in {reply:?}");
    assert!(reply.text.contains(expected_text), "no {expected_text:?} in {reply:?}");
    reply.expect_error(503, "OVERLOADED");
}
