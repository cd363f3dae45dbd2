//! Clients that send or read too slowly are disconnected.

use std::time::Duration;

use serde_json::json;
use tokio::{join, time::sleep};

use super::HEAD_REQUEST;
use crate::support::*;

#[tokio::test]
async fn slow_headers_and_bodies_time_out_but_idle_connections_stay_open() {
    // The slow clients send data every second, so only a limit on the total time disconnects them.
    let timeouts = [("HOLDFAST_HEADER_TIMEOUT", "2s"), ("HOLDFAST_BODY_TIMEOUT", "2s")];
    let (_database, instance) = start_service_with_env(&timeouts).await;
    let send_slowly = async |prefix: &str, repeated_chunk| {
        Socket::open(&instance, prefix).await.send_slowly_until_closed(repeated_chunk).await
    };
    let mut watch = Watch::open_for_dataset(&instance, 1).await;
    let (request_line, header_line) = ("GET /healthz HTTP/1.1\r\n", "X-Padding: x\r\n");
    let incomplete_post = build_post_headers(CURATION_LOCKS, 1000) + "\r\n{";
    let (mut idle_socket, mut reused_socket) =
        join!(Socket::open(&instance, HEAD_REQUEST), Socket::open(&instance, HEAD_REQUEST));
    assert_eq!(join!(idle_socket.read_status(), reused_socket.read_status()), (200, 200));
    reused_socket.send(request_line).await.unwrap();
    let (no_data_response, reused_response, slow_headers_response, slow_body_response) = join!(
        send_slowly("", ""),
        reused_socket.send_slowly_until_closed(header_line),
        send_slowly(request_line, header_line),
        send_slowly(&incomplete_post, " "),
    );
    assert_eq!(no_data_response, "");
    assert_eq!(reused_response, "");
    assert!(!slow_headers_response.contains("200 OK"), "{slow_headers_response}");
    assert!(slow_body_response.starts_with("HTTP/1.1 400"), "{slow_body_response}");
    assert!(slow_body_response.contains("to arrive"), "{slow_body_response}");

    // After this pause, the idle socket and the watch have had no traffic for longer than both
    // timeouts, and must still be open.
    sleep(Duration::from_secs(1)).await;
    idle_socket.send(HEAD_REQUEST).await.unwrap();
    assert_eq!(idle_socket.read_status().await, 200);
    instance.admin().acquire(1, "").await.expect_ok();
    watch.read_until("lockedBy").await;
}

#[tokio::test]
async fn watcher_that_stops_reading_is_disconnected_without_affecting_others() {
    let (_database, instance) = start_service_with_env(&[("HOLDFAST_WRITE_TIMEOUT", "2s")]).await;
    let client = instance.admin();
    let mut stalled_socket = Socket::post(&instance, WATCH_PATH, &json!({})).await;
    assert_eq!(stalled_socket.read_status().await, 200);
    let mut active_watch = Watch::open_for_dataset(&instance, 1).await;

    // Each bulk acquire causes about 400 kB of events, and the socket buffers hold a few megabytes.
    let long_name = "x".repeat(250);
    let bulk_query = format!("?onBehalfOf={long_name}&runId={long_name}&agentName={long_name}");
    let mut round = 0;
    wait_until("the stalled watcher is disconnected", async || {
        round += 1;
        if round <= 40 {
            client.post_bulk(&bulk_query, round * 400..(round + 1) * 400).await.expect_ok();
        }
        client.acquire(1, &format!("steal=true&runId=round-{round}")).await.expect_ok();
        active_watch.read_until(&format!("round-{round}")).await;
        read_gauge(&instance, "watchers").await == 1
    })
    .await;
}
