//! Oversized requests are rejected, and memory stays bounded under any number of large requests.

use std::time::Instant;

use axum::body::Bytes;
use futures_util::{future::join_all, stream};
use reqwest::{Body, Method};
use serde_json::json;

use super::{MAX_CONNECTIONS, raise_open_file_limit};
use crate::{
    faults::fixture::{
        time_limits::{MAX_RESPONSE_TIME, assert_time_limit},
        wait_for_recovery,
    },
    support::*,
};

const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_RESIDENT_MEGABYTES: usize = 256;

/// Appends spaces to `json` until it is `length` bytes long.
fn pad_json(json: impl ToString, length: usize) -> Bytes {
    let mut bytes = json.to_string().into_bytes();
    assert!(bytes.len() <= length);
    bytes.resize(length, b' ');
    bytes.into()
}

/// Returns a body that is sent with chunked encoding, and so without `Content-Length`.
fn build_chunked_body(bytes: Bytes) -> Body {
    Body::wrap_stream(stream::iter([std::io::Result::Ok(bytes)]))
}

async fn post_body(client: &Client, path: &str, body: impl Into<Body>) -> reqwest::Result<Reply> {
    Reply::try_receive(client.request(Method::POST, path).body(body)).await
}

#[tokio::test]
async fn oversized_bodies_are_rejected() {
    let (_database, instance) = start_service().await;
    let client = instance.admin();
    let build_bodies = |length| {
        let bytes = pad_json(json!({"datasetIds": [1]}), length);
        [Body::from(bytes.clone()), build_chunked_body(bytes)]
    };
    for body in build_bodies(MAX_BODY_BYTES + 1) {
        post_body(&client, CURATION_LOCKS, body).await.unwrap().expect_error(413, "TOO_LARGE");
    }
    let headers_only = build_post_headers(CURATION_LOCKS, 1 << 40) + "\r\n";
    assert_eq!(Socket::open(&instance, &headers_only).await.read_status().await, 413);
    assert_eq!(client.get_lock(1).await["locked"], false);

    for body in build_bodies(MAX_BODY_BYTES) {
        post_body(&client, CURATION_LOCKS, body).await.unwrap().expect_ok();
    }
}

#[tokio::test]
async fn deeply_nested_bodies_are_rejected() {
    let (_database, instance) = start_service().await;
    let client = instance.admin();
    let cases = [
        (CURATION_LOCKS, r#"{"datasetIds":"#),
        (CURATION_LOCKS, r#"{"unknown":"#),
        (FEATURE_LOCKS, r#"{"process":"#),
        (FEATURE_LOCKS, r#"{"locks":[{"featureId":"#),
        ("/v1/feature-locks/release", r#"{"locks":[{"expiresAt":"#),
    ];
    for (path, prefix) in cases {
        for level in ["[", r#"{"a":"#] {
            let body = prefix.to_owned() + &level.repeat((MAX_BODY_BYTES - 100) / level.len());
            let started_at = Instant::now();
            post_body(&client, path, body).await.unwrap().expect_error(400, "INVALID_ARGUMENT");
            assert_time_limit("rejecting a nested body", started_at.elapsed(), MAX_RESPONSE_TIME);
        }
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn memory_is_bounded_under_flood_of_maximum_size_bodies() {
    let (_database, instance) = start_service().await;
    let client = instance.admin();
    let long_feature_ids = (0..10_000).map(|index| format!("{index:0255}"));
    let too_many_ids = format!(r#"{{"datasetIds":[{}1]}}"#, "1,".repeat(MAX_BODY_BYTES / 2 - 20));
    let requests = [
        (build_bulk_path("/query"), json!({"datasetIds": Vec::from_iter(0..50_000)}).to_string()),
        (FEATURE_LOCKS.into(), build_locks_body("job", long_feature_ids, "shared").to_string()),
        (CURATION_LOCKS.into(), too_many_ids),
    ]
    .map(|(path, json)| (path, pad_json(json, MAX_BODY_BYTES)));

    // These 150 bodies add up to more than twice MAX_RESIDENT_MEGABYTES.
    let flood = requests.iter().cycle().zip(0..150).map(async |((path, bytes), index)| {
        let body =
            if index % 2 == 0 { bytes.clone().into() } else { build_chunked_body(bytes.clone()) };
        // A client that is rejected during its upload may see only a closed connection.
        post_body(&client, path, body).await.ok().map(|reply| reply.status)
    });
    let statuses: Vec<_> = join_all(flood).await.into_iter().flatten().collect();
    assert!(statuses.iter().all(|status| matches!(status, 200 | 400 | 503)), "{statuses:?}");
    assert!(statuses.iter().any(|&status| status != 503), "the instance read none of the bodies");
    wait_for_recovery(&instance).await;
    assert_peak_memory_is_bounded(&instance);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
async fn memory_is_bounded_under_flood_of_maximum_size_headers() {
    raise_open_file_limit();
    let (_database, instance) = start_service().await;
    let header_prefix = "GET /healthz HTTP/1.1\r\nX-Padding: ";
    let mut sockets = Vec::new();
    // The connections above MAX_CONNECTIONS, which would only get a 503, use memory too.
    for index in 0..MAX_CONNECTIONS + 1000 {
        // The first 256 connections may send 72 KiB of headers, and later ones 16 KiB. Each stays
        // just below its limit, so that the instance buffers them all.
        let padding = "x".repeat(if index < 250 { 73_000 } else { 16_000 });
        sockets.push(Socket::open(&instance, &format!("{header_prefix}{padding}")).await);
    }
    let mut oversized_socket = Socket::open(&instance, header_prefix).await;
    oversized_socket.send(&"x".repeat(30_000)).await.unwrap();
    // Connections are served in order, so this response shows that the others have been read.
    assert_eq!(oversized_socket.read_status().await, 431);
    drop(sockets);
    wait_for_recovery(&instance).await;
    assert_peak_memory_is_bounded(&instance);
}

fn assert_peak_memory_is_bounded(instance: &Instance) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", instance.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let megabytes = peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() / 1024;
    println!("peak memory: {megabytes} MB");
    assert!(
        megabytes < MAX_RESIDENT_MEGABYTES,
        "peak resident memory was {megabytes} MB; the limit is {MAX_RESIDENT_MEGABYTES} MB"
    );
}
