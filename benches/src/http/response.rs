//! Reading an HTTP response, either whole or one chunk at a time.

use std::{fmt, io};

use anyhow::{Context, Result, anyhow};
use bytes::{Buf, BytesMut};
use httparse::Status::{Complete, Partial};
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

const CRLF_LENGTH: usize = 2;
const MIN_READ_CAPACITY: usize = 4096;

pub struct BufferedSocket {
    pub stream: TcpStream,
    buffer: BytesMut,
}

impl BufferedSocket {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    /// Returns true if the server has neither closed this idle socket nor written to it. In that
    /// case the check makes no system call.
    pub fn is_open(&self) -> bool {
        let read_result = self.stream.try_read(&mut [0]);
        read_result.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Reads at least one more byte, into a buffer with room for `size_hint` more.
    async fn fill_buffer(&mut self, size_hint: usize) -> io::Result<()> {
        self.buffer.reserve(size_hint.max(MIN_READ_CAPACITY));
        match self.stream.read_buf(&mut self.buffer).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    async fn read_exact(&mut self, length: usize) -> io::Result<BytesMut> {
        while self.buffer.len() < length {
            self.fill_buffer(length - self.buffer.len()).await?;
        }
        Ok(self.buffer.split_to(length))
    }

    /// Reads one chunk of the chunked transfer encoding. The last chunk is empty.
    async fn read_encoded_chunk(&mut self) -> Result<BytesMut> {
        let (prefix_length, length) = loop {
            match httparse::parse_chunk_size(&self.buffer).map_err(|error| anyhow!("{error}"))? {
                Complete((prefix_length, length)) => {
                    break (prefix_length, usize::try_from(length)?);
                }
                Partial => self.fill_buffer(0).await?,
            }
        };
        let mut chunk = self.read_exact(prefix_length + length + CRLF_LENGTH).await?;
        chunk.advance(prefix_length);
        chunk.truncate(length);
        Ok(chunk)
    }
}

enum RemainingBody {
    Bytes(usize),
    Chunks,
}

/// A response whose body has not been fully read.
pub struct StreamingResponse {
    socket: BufferedSocket,
    status: u16,
    remaining_body: RemainingBody,
    is_reusable: bool,
}

impl StreamingResponse {
    pub(super) async fn read_head(
        mut socket: BufferedSocket,
        mut is_reusable: bool,
    ) -> Result<Self> {
        loop {
            socket.fill_buffer(0).await?;
            let mut headers = [httparse::EMPTY_HEADER; 24];
            let mut head = httparse::Response::new(&mut headers);
            let Complete(head_length) = head.parse(&socket.buffer)? else {
                continue;
            };
            let status = head.code.context("the response has no status code")?;
            let mut remaining_body = RemainingBody::Bytes(0);
            for httparse::Header { name, value } in head.headers {
                if name.eq_ignore_ascii_case("content-length") {
                    remaining_body = RemainingBody::Bytes(str::from_utf8(value)?.parse()?);
                } else if name.eq_ignore_ascii_case("transfer-encoding") {
                    remaining_body = RemainingBody::Chunks;
                } else if name.eq_ignore_ascii_case("connection") {
                    is_reusable &= !value.eq_ignore_ascii_case(b"close");
                }
            }
            socket.buffer.advance(head_length);
            return Ok(Self { socket, status, remaining_body, is_reusable });
        }
    }

    /// Returns the next chunk of the body, or `None` at its end. A body with a `Content-Length` is
    /// one chunk.
    pub async fn read_chunk(&mut self) -> Result<Option<BytesMut>> {
        self.read_limited_chunk(usize::MAX).await
    }

    /// Like `read_chunk`, but splits a body with a `Content-Length` into chunks of `max_length`.
    pub async fn read_limited_chunk(&mut self, max_length: usize) -> Result<Option<BytesMut>> {
        let chunk = match &mut self.remaining_body {
            RemainingBody::Bytes(remaining_length) => {
                let chunk = self.socket.read_exact(max_length.min(*remaining_length)).await?;
                *remaining_length -= chunk.len();
                chunk
            }
            RemainingBody::Chunks => self.socket.read_encoded_chunk().await?,
        };
        if chunk.is_empty() {
            self.remaining_body = RemainingBody::Bytes(0);
        }
        Ok((!chunk.is_empty()).then_some(chunk))
    }

    /// Fails unless the status is 200. The error includes the body.
    pub async fn expect_ok(mut self) -> Result<Self> {
        if self.status != 200 {
            self.read_to_end().await?.expect_text(200)?;
        }
        Ok(self)
    }

    pub(super) async fn read_to_end(&mut self) -> Result<Response> {
        let mut body = BytesMut::new();
        while let Some(chunk) = self.read_chunk().await? {
            body.unsplit(chunk);
        }
        Ok(Response { status: self.status, body })
    }

    pub(super) fn into_reusable_socket(self) -> Option<BufferedSocket> {
        self.is_reusable.then_some(self.socket)
    }
}

pub struct Response {
    status: u16,
    body: BytesMut,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.status
    }

    /// Returns the body, or an error if the status is not `expected_status`.
    pub fn expect_text(&self, expected_status: u16) -> Result<&str> {
        let (status, body) = (self.status, str::from_utf8(&self.body)?);
        if status != expected_status {
            let body = body.chars().take(500).collect();
            return Err(UnexpectedStatus { expected_status, status, body }.into());
        }
        Ok(body)
    }

    /// Returns the decoded body, or an error if the status is not `expected_status`.
    pub fn expect_json<'a, T: Deserialize<'a>>(&'a self, expected_status: u16) -> Result<T> {
        let body = self.expect_text(expected_status)?;
        serde_json::from_str(body).with_context(|| format!("unexpected response body: {body:.500}"))
    }
}

#[derive(Debug)]
struct UnexpectedStatus {
    expected_status: u16,
    status: u16,
    body: String,
}

impl fmt::Display for UnexpectedStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { expected_status, status, body } = self;
        write!(formatter, "expected status {expected_status}, got {status}: {body}")
    }
}

impl std::error::Error for UnexpectedStatus {}

/// Returns true if `error` is a 503 response, which is how holdfast sheds load.
pub fn is_service_unavailable(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(UnexpectedStatus { status: 503, .. }))
}
