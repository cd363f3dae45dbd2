//! Accepts connections and limits their number, memory and duration.

use std::{io, pin::pin, time::Duration};

use axum::Router;
use futures_util::TryFutureExt;
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::{sleep, timeout},
};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{activity::Activity, open_connections::OpenConnections};
use crate::{
    api::Routers,
    metrics::{GaugeGuard, METRICS},
};

const MAX_CONNECTIONS: usize = 4096;
/// Beyond `MAX_CONNECTIONS`, this many overflow connections may each send one request, which is
/// served only if it has high priority. Any further connection is closed immediately.
const MAX_OVERFLOW_CONNECTIONS: usize = 1024;
/// Fits the longest URL that hyper accepts.
const MAX_HEADER_BYTES: usize = 72 << 10;
/// While this many connections are open, a new one gets `REDUCED_MAX_HEADER_BYTES`, so that many
/// connections with incomplete headers cannot exhaust memory.
const REDUCED_HEADER_THRESHOLD: usize = 256;
const REDUCED_MAX_HEADER_BYTES: usize = 16 << 10;
/// Longer than a load balancer's idle timeout (Google Cloud's is 600 s), so that the load balancer
/// closes first and never sends a request on a closed connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(620);
const OVERFLOW_HEADER_TIMEOUT: Duration = Duration::from_secs(2);
/// Maximum time to discard unread input before closing a connection.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
/// Maximum time for requests in flight to finish at shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub struct ConnectionTimeouts {
    /// Maximum time for a request's headers to arrive, measured from their first byte or, for the
    /// first request, from the opening of the connection.
    pub header: Duration,
    /// Maximum time for which a client may read nothing of a response.
    pub write: Duration,
}

pub async fn bind_listener(address: &str) -> io::Result<TcpListener> {
    rlimit::increase_nofile_limit(2 * (MAX_CONNECTIONS + MAX_OVERFLOW_CONNECTIONS) as u64)?;
    let address = tokio::net::lookup_host(address).await?.min().ok_or(io::ErrorKind::NotFound)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(MAX_CONNECTIONS as u32)
}

/// Serves until `shutdown` is cancelled and the requests in flight have finished.
pub async fn serve_connections(
    listener: TcpListener,
    routers: Routers,
    timeouts: ConnectionTimeouts,
    shutdown: &CancellationToken,
) {
    let (mut connections, overflow) = (OpenConnections::default(), TaskTracker::new());
    let mut http = http1::Builder::new();
    http.max_buf_size(MAX_HEADER_BYTES).header_read_timeout(None);
    let mut reduced_header_http = http.clone();
    reduced_header_http.max_buf_size(REDUCED_MAX_HEADER_BYTES);
    let mut single_request_http = reduced_header_http.clone();
    single_request_http.keep_alive(false);

    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _))
                if connections.count() < MAX_CONNECTIONS || connections.evict_idle_connection() =>
            {
                let http = if connections.count() < REDUCED_HEADER_THRESHOLD {
                    &http
                } else {
                    &reduced_header_http
                };
                let activity = Activity::new();
                let task = serve_connection(
                    stream,
                    activity.clone(),
                    http.clone(),
                    timeouts,
                    routers.all_routes.clone(),
                    shutdown.child_token(),
                );
                connections.spawn(activity, task);
            }
            Ok((stream, _)) if overflow.len() < MAX_OVERFLOW_CONNECTIONS => {
                overflow.spawn(serve_connection(
                    stream,
                    Activity::new(),
                    single_request_http.clone(),
                    ConnectionTimeouts { header: OVERFLOW_HEADER_TIMEOUT, ..timeouts },
                    routers.high_priority_only.clone(),
                    shutdown.child_token(),
                ));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    if timeout(SHUTDOWN_TIMEOUT, connections.wait_until_closed()).await.is_err() {
        tracing::warn!(
            connections = connections.count(),
            "closing connections whose requests did not finish within the shutdown timeout of {SHUTDOWN_TIMEOUT:?}"
        );
    }
}

async fn serve_connection(
    mut stream: TcpStream,
    activity: Activity,
    http: http1::Builder,
    timeouts: ConnectionTimeouts,
    router: Router,
    shutdown: CancellationToken,
) {
    let _connection_gauge = GaugeGuard::new(&METRICS.connections);
    // This fails only if the connection is already closed, which the first read detects.
    let _ = stream.set_nodelay(true);
    let result = {
        let router = TowerToHyperService::new(router);
        let service = service_fn(|request| {
            let guard = activity.begin_response();
            router.call(request).map_ok(|response| response.map(|body| guard.attach_to_body(body)))
        });
        let mut io = TimeoutWriter::new(activity.track_stream(&mut stream));
        io.set_timeout(Some(timeouts.write));
        let io = pin!(io);
        let mut connection = pin!(http.serve_connection(TokioIo::new(io), service));
        tokio::select! {
            biased;
            result = connection.as_mut() => result,
            () = activity.wait_for_timeout(timeouts.header, IDLE_TIMEOUT) => return,
            () = shutdown.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    // Closing a socket with unread input, such as a rejected body, resets the connection, and the
    // client would lose the error response.
    if result.is_ok() {
        let mut sink = tokio::io::sink();
        let drain_input = timeout(LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut sink));
        shutdown.run_until_cancelled(drain_input).await;
    }
}
