//! gRPC directly on HTTP/2, which costs the driver less than a full client stack would.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use h2::client::{Builder, SendRequest};
use h2::{RecvStream, SendStream};
use http::uri::{Authority, Scheme};
use http::{Request, Uri};
use prost::Message;
use tokio::net::TcpStream;

/// Each message starts with a 1-byte compression flag and a 4-byte length.
const PREFIX_LENGTH: usize = 5;
/// The HTTP/2 window is large enough that flow control never delays a response.
const WINDOW_BYTES: u32 = 1 << 26;

/// One HTTP/2 connection, which all clones share.
#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Bytes>,
    authority: Authority,
}

impl Channel {
    pub async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .handshake(stream)
            .await?;
        tokio::spawn(connection);
        let authority = address.to_string().parse()?;
        Ok(Self { sender, authority })
    }

    pub async fn call_unary<Response: Message + Default>(
        &mut self,
        method: &'static str,
        request: &impl Message,
    ) -> Result<Response> {
        let mut call = self.open_call(method, request, true).await?;
        let response = call.receive_message().await?;
        // Dropping a call before its end would send a RST_STREAM frame.
        call.check_trailers().await?;
        Ok(response)
    }

    /// Starts a call and sends `first_message`. If `is_last_message`, it ends the request stream.
    pub async fn open_call(
        &mut self,
        method: &'static str,
        first_message: &impl Message,
        is_last_message: bool,
    ) -> Result<Call> {
        let uri = Uri::builder()
            .scheme(Scheme::HTTP)
            .authority(self.authority.clone())
            .path_and_query(method);
        let request = Request::post(uri.build()?)
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        std::future::poll_fn(|context| self.sender.poll_ready(context)).await?;
        let (response, mut outgoing) = self.sender.send_request(request.body(())?, false)?;
        outgoing.send_data(encode_frame(first_message)?, is_last_message)?;
        let (head, incoming) = response.await?.into_parts();
        if let Some(message) = head.headers.get("grpc-message") {
            bail!("{method} failed: {message:?}");
        }
        let buffer = BytesMut::new();
        Ok(Call { outgoing, incoming, buffer })
    }
}

pub struct Call {
    outgoing: SendStream<Bytes>,
    incoming: RecvStream,
    buffer: BytesMut,
}

impl Call {
    pub fn send_message(&mut self, message: &impl Message) -> Result<()> {
        Ok(self.outgoing.send_data(encode_frame(message)?, false)?)
    }

    pub async fn receive_message<Response: Message + Default>(&mut self) -> Result<Response> {
        let length = (&self.read_exact(PREFIX_LENGTH).await?[1..]).get_u32();
        Ok(Response::decode(self.read_exact(length as usize).await?)?)
    }

    async fn read_exact(&mut self, length: usize) -> Result<Bytes> {
        self.buffer.reserve(length.saturating_sub(self.buffer.len()));
        while self.buffer.len() < length {
            let Some(data) = self.incoming.data().await.transpose()? else {
                self.check_trailers().await?;
                bail!("a gRPC call ended after {} of {length} expected bytes", self.buffer.len());
            };
            self.incoming.flow_control().release_capacity(data.len())?;
            self.buffer.extend_from_slice(&data);
        }
        Ok(self.buffer.split_to(length).freeze())
    }

    async fn check_trailers(&mut self) -> Result<()> {
        let trailers = self.incoming.trailers().await?.unwrap_or_default();
        match trailers.get("grpc-status") {
            Some(status) if status == "0" => Ok(()),
            _ => bail!("a gRPC call failed with trailers {trailers:?}"),
        }
    }
}

fn encode_frame(message: &impl Message) -> Result<Bytes> {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(PREFIX_LENGTH + length);
    frame.put_u8(0);
    frame.put_u32(length.try_into()?);
    message.encode(&mut frame)?;
    Ok(frame.into())
}
