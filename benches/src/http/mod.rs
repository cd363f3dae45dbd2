//! A minimal keep-alive HTTP/1.1 client. A full client would use CPU time that the measured server
//! needs, because both share the same cores.

mod response;

use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::Result;
use bytes::Buf;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use response::BufferedSocket;
pub use response::{Response, StreamingResponse, is_service_unavailable};

/// One connection. It opens on the first request, and reopens after the server has closed it.
pub struct Connection {
    address: SocketAddr,
    fixed_headers: String,
    head_buffer: Vec<u8>,
    /// `None` during a request, so that a request that fails or is cancelled closes its socket.
    idle_socket: Option<BufferedSocket>,
}

impl Connection {
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            fixed_headers: format!("Host: {address}\r\n"),
            head_buffer: Vec::new(),
            idle_socket: None,
        }
    }

    pub fn with_bearer_token(mut self, token: &str) -> Self {
        self.fixed_headers += &format!("Authorization: Bearer {token}\r\n");
        self
    }

    pub async fn get(&mut self, target: impl Display) -> Result<Response> {
        self.send_request("GET", target, b"").await
    }

    pub async fn post(&mut self, target: impl Display, body: &[u8]) -> Result<Response> {
        self.send_request("POST", target, body).await
    }

    /// Sends a request and reads the whole response.
    pub async fn send_request(
        &mut self,
        method: &str,
        target: impl Display,
        body: &[u8],
    ) -> Result<Response> {
        let mut stream = self.open_stream(method, target, body).await?;
        let response = stream.read_to_end().await?;
        self.reuse_socket(stream);
        Ok(response)
    }

    /// Sends a request and returns as soon as the response headers have arrived.
    pub async fn open_stream(
        &mut self,
        method: &str,
        target: impl Display,
        body: &[u8],
    ) -> Result<StreamingResponse> {
        let mut socket = match self.idle_socket.take() {
            Some(socket) if socket.is_open() => socket,
            _ => self.open_socket().await?,
        };
        self.head_buffer.clear();
        let (headers, length) = (&self.fixed_headers, body.len());
        write!(
            self.head_buffer,
            "{method} {target} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n"
        )?;
        let mut request = Buf::chain(self.head_buffer.as_slice(), body);
        // A server may reject a large body and close the connection before all of it is sent. Its
        // response is still read after that write error.
        let is_fully_sent = socket.stream.write_all_buf(&mut request).await.is_ok();
        StreamingResponse::read_head(socket, is_fully_sent).await
    }

    /// Keeps the socket of `finished_response` for the next request. Its body must be fully read.
    pub fn reuse_socket(&mut self, finished_response: StreamingResponse) {
        self.idle_socket = finished_response.into_reusable_socket();
    }

    async fn open_socket(&self) -> io::Result<BufferedSocket> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(BufferedSocket::new(stream))
    }
}
