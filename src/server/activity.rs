//! Tracks each connection's phase, so that idle connections and slow headers can have different
//! timeouts. hyper applies a single timeout to both.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::body::Body;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep_until},
};

#[derive(Clone, Copy)]
enum Phase {
    /// Holds the time when the connection opened or, for a later request, its first byte arrived.
    ReadingHeaders(Instant),
    Responding,
    /// The whole response has been produced, but some of it has not been sent yet.
    Flushing,
    Idle(Instant),
}

#[derive(Clone)]
pub struct Activity(Arc<Mutex<Phase>>);

/// Keeps the connection in `Phase::Responding` until it is dropped.
pub struct ResponseGuard(Activity);

/// A stream that keeps its connection's activity up to date.
pub struct TrackedStream<'a> {
    stream: Pin<&'a mut TcpStream>,
    activity: &'a Activity,
}

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Phase::ReadingHeaders(Instant::now()))))
    }

    pub fn track_stream<'a>(&'a self, stream: &'a mut TcpStream) -> TrackedStream<'a> {
        TrackedStream { stream: Pin::new(stream), activity: self }
    }

    pub fn begin_response(&self) -> ResponseGuard {
        *self.0.lock() = Phase::Responding;
        ResponseGuard(self.clone())
    }

    pub fn get_idle_start(&self) -> Option<Instant> {
        match *self.0.lock() {
            Phase::Idle(since) => Some(since),
            _ => None,
        }
    }

    /// Returns once the current phase has timed out. It rechecks the phase at least once per
    /// `header_timeout`. No later phase can time out sooner, so requests never reset a timer.
    pub async fn wait_for_timeout(&self, header_timeout: Duration, idle_timeout: Duration) {
        loop {
            let now = Instant::now();
            let next_check = now + header_timeout;
            let deadline = match *self.0.lock() {
                Phase::ReadingHeaders(since) => since + header_timeout,
                Phase::Idle(since) => since + idle_timeout,
                Phase::Responding | Phase::Flushing => next_check,
            };
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(next_check)).await;
        }
    }

    fn record_read(&self) {
        let mut phase = self.0.lock();
        if let Phase::Idle(_) = *phase {
            *phase = Phase::ReadingHeaders(Instant::now());
        }
    }

    fn record_flush(&self) {
        let mut phase = self.0.lock();
        if let Phase::Flushing = *phase {
            *phase = Phase::Idle(Instant::now());
        }
    }
}

impl ResponseGuard {
    /// Moves the guard into `body`, so that both are dropped together. It uses `map_err` because
    /// that wrapper preserves the body's size hint.
    pub fn attach_to_body<B: Body>(self, body: B) -> impl Body<Data = B::Data, Error = B::Error> {
        body.map_err(move |error| {
            let _guard = &self;
            error
        })
    }
}

impl Drop for ResponseGuard {
    fn drop(&mut self) {
        *self.0.0.lock() = Phase::Flushing;
    }
}

impl AsyncRead for TrackedStream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(self.stream.as_mut().poll_read(context, buffer))?;
        self.activity.record_read();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for TrackedStream<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.stream.as_mut().poll_flush(context))?;
        self.activity.record_flush();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
