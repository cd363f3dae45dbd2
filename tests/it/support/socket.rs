//! A raw HTTP connection, for tests of clients that send or read slowly.

use std::time::Duration;

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{ADMIN_TOKEN, Instance, TEST_TIMEOUT};

/// A TCP connection to an instance, which sends and reads only when a method is called.
pub struct Socket(TcpStream);

impl Socket {
    pub async fn open(instance: &Instance, initial_text: &str) -> Self {
        let address = instance.url.trim_start_matches("http://");
        let mut socket = Self(TcpStream::connect(address).await.unwrap());
        socket.send(initial_text).await.unwrap();
        socket
    }

    pub async fn post(instance: &Instance, path: &str, body: &Value) -> Self {
        let body = body.to_string();
        Self::open(instance, &format!("{}\r\n{body}", build_post_headers(path, body.len()))).await
    }

    /// Sends only the headers of a POST, and returns once a handler is waiting for the body.
    pub async fn post_without_body(instance: &Instance, path: &str, content_length: usize) -> Self {
        let head = build_post_headers(path, content_length) + "Expect: 100-continue\r\n\r\n";
        let mut socket = Self::open(instance, &head).await;
        assert_eq!(socket.read_status().await, 100);
        socket
    }

    pub async fn send(&mut self, text: &str) -> std::io::Result<()> {
        self.0.write_all(text.as_bytes()).await
    }

    /// Reads the headers of a response but none of its body, and returns the status code.
    pub async fn read_status(&mut self) -> u16 {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(timeout(TEST_TIMEOUT, self.0.read_u8()).await.unwrap().unwrap().into());
        }
        head.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Sends `chunk` once a second until the instance closes the connection, and returns all that
    /// the instance sent.
    pub async fn send_slowly_until_closed(mut self, chunk: &str) -> String {
        let mut received = Vec::new();
        let send_loop = async {
            while timeout(Duration::from_secs(1), self.0.read_to_end(&mut received)).await.is_err()
            {
                // If the write fails, the next read fails too and ends the loop.
                let _ = self.send(chunk).await;
            }
        };
        timeout(TEST_TIMEOUT, send_loop).await.expect("the service should close the connection");
        String::from_utf8(received).unwrap()
    }
}

/// Builds the request line and headers of a POST, without the blank line that ends them.
pub fn build_post_headers(path: &str, content_length: usize) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\n\
         Content-Length: {content_length}\r\n"
    )
}
