//! Clients that are too numerous, too slow, or send too much data do not affect other clients.

mod invalid_tokens;
mod large_requests;
mod limits;
mod shutdown;
mod slow_clients;

const MAX_CONNECTIONS: usize = 4096;
/// The response to this request has no body, so the connection is idle once the headers are read.
const HEAD_REQUEST: &str = "HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";

/// Lets this process open enough sockets for several tests to reach `MAX_CONNECTIONS` at once.
fn raise_open_file_limit() {
    let (requested, required) = (4 * MAX_CONNECTIONS as u64, 2 * MAX_CONNECTIONS as u64);
    let limit = rlimit::increase_nofile_limit(requested).unwrap();
    assert!(limit >= required, "these tests need {required} open files; `ulimit -Hn` is {limit}");
}
