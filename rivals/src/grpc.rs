//! gRPC with tonic over a Unix socket, at its fastest: one long call that streams both ways, on a
//! runtime with one thread, with the largest HTTP/2 windows and frames, and with no Protobuf.
//!
//! It writes each message at once, which suits round trips and not streams. Entering and leaving
//! the runtime adds about three system calls to each side.

mod codec;
mod socket;

use std::convert::Infallible;
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hyper_util::rt::TokioIo;
use ipc_core::{AddressKind, Error, Info, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Endpoint, Server};
use tonic::{Request, Response, Status, Streaming};
use tower::service_fn;

use self::codec::{OUTGOING, RawBytes};
use self::socket::CountingSocket;
use crate::adapter::{CONNECTING, System};

const LARGEST_WINDOW: u32 = (1 << 31) - 1;
const LARGEST_FRAME: u32 = (1 << 24) - 1;
/// The header of an HTTP/2 frame, and that of a gRPC message.
const HEADERS: usize = 9 + 5;

pub struct Grpc {
    /// Each item makes the codec send [`OUTGOING`].
    outgoing: mpsc::UnboundedSender<()>,
    incoming: Streaming<Bytes>,
    /// The bytes that have been written to the socket and flushed.
    flushed: watch::Receiver<usize>,
    message: Bytes,
    runtime: Runtime,
}

impl Grpc {
    /// Spawns `call`, which gets the socket, the messages to send, and where to put those that come.
    fn start<F: Future<Output: Send> + Send + 'static>(
        stream: io::Result<UnixStream>,
        call: impl FnOnce(CountingSocket, UnboundedReceiverStream<()>, Opened) -> F,
    ) -> Result<Self> {
        let failed = |cause| Error::io("start gRPC", cause);
        let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
        let (socket, flushed) =
            runtime.block_on(async { CountingSocket::new(stream?) }).map_err(failed)?;
        let ((outgoing, to_send), (opened, mut opening)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        runtime.spawn(call(socket, to_send.into(), opened));
        let incoming = runtime.block_on(async { timeout(CONNECTING, opening.recv()).await });
        let incoming = incoming
            .map_err(|_| Error::timed_out("gRPC to connect"))?
            .ok_or_else(Error::disconnected)?;
        Ok(Self { outgoing, incoming, flushed, message: Bytes::new(), runtime })
    }
}

type Opened = mpsc::UnboundedSender<Streaming<Bytes>>;

async fn serve(socket: CountingSocket, to_send: UnboundedReceiverStream<()>, opened: Opened) {
    let to_send = Arc::new(Mutex::new(Some(to_send)));
    let method = service_fn(move |request: Request<Streaming<Bytes>>| {
        let to_send = to_send.lock().ok().and_then(|mut only| only.take());
        let accepted = to_send.filter(|_| opened.send(request.into_inner()).is_ok());
        let response = accepted.map(|to_send| Response::new(to_send.map(Ok)));
        std::future::ready(response.ok_or_else(|| Status::unavailable("there is one call")))
    });
    let service = service_fn(move |request| {
        let mut grpc = tonic::server::Grpc::new(RawBytes).max_decoding_message_size(usize::MAX);
        let method = method.clone();
        async move { Ok::<_, Infallible>(grpc.streaming(method, request).await) }
    });
    let server = Server::builder()
        .initial_stream_window_size(LARGEST_WINDOW)
        .initial_connection_window_size(LARGEST_WINDOW)
        .max_frame_size(LARGEST_FRAME);
    let sockets = tokio_stream::once(io::Result::Ok(socket)).chain(tokio_stream::pending());
    // A failure shows as the end of the call.
    let _ = server.serve_with_incoming(service, sockets).await;
}

/// A failure shows as the end of the call.
async fn call(
    socket: CountingSocket,
    to_send: UnboundedReceiverStream<()>,
    opened: Opened,
) -> Option<()> {
    let mut socket = Some(TokioIo::new(socket));
    let connector =
        service_fn(move |_| std::future::ready(socket.take().ok_or(io::Error::other("used"))));
    let endpoint = Endpoint::from_static("http://localhost")
        .initial_stream_window_size(LARGEST_WINDOW)
        .initial_connection_window_size(LARGEST_WINDOW)
        .max_frame_size(LARGEST_FRAME);
    let channel = endpoint.connect_with_connector(connector).await.ok()?;
    let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(usize::MAX);
    client.ready().await.ok()?;
    let path = "/rivals.Bench/Exchange".try_into().ok()?;
    let response = client.streaming(Request::new(to_send), path, RawBytes).await.ok()?;
    opened.send(response.into_inner()).ok()?;
    // The client keeps its connection until the runtime ends.
    std::future::pending().await
}

impl System for Grpc {
    const INFO: Info = Info::new("grpc", "a tonic stream over a Unix socket", AddressKind::Path);
    /// A message is one frame.
    const MAX_MESSAGE: usize = LARGEST_FRAME as usize - HEADERS;

    fn host(path: &str, invite: impl FnOnce() -> Result<()>) -> Result<Self> {
        let listener =
            UnixListener::bind(path).map_err(|cause| Error::io("listen for gRPC", cause))?;
        invite()?;
        let mut host = Self::start(listener.accept().map(|(stream, _)| stream), serve)?;
        // The runtime runs only during our calls, and the guest waits for the answer's headers.
        host.receive(true)?;
        Ok(host)
    }

    fn join(path: &str, joined: impl FnOnce() -> Result<()>) -> Result<Self> {
        let stream = UnixStream::connect(path).map_err(|cause| Error::io("connect gRPC", cause))?;
        joined()?;
        let mut guest = Self::start(Ok(stream), call)?;
        // It is longer than the frames of the handshake that may still be flushed before it.
        guest.send(&[0; 1024], true)?;
        Ok(guest)
    }

    /// Returns once the message has been written. The windows always have room for it.
    fn send(&mut self, message: &[u8], _sleeps: bool) -> Result<bool> {
        let end = *self.flushed.borrow() + HEADERS + message.len();
        self.outgoing.send(()).map_err(|_| Error::disconnected())?;
        let written = self.flushed.wait_for(|&flushed| flushed >= end);
        let written = OUTGOING.set(message, || self.runtime.block_on(written));
        written.map(|_| true).map_err(|_| Error::disconnected())
    }

    fn receive(&mut self, sleeps: bool) -> Result<bool> {
        // The socket's end ends the call, so a sleep needs no timer.
        let next = self.runtime.block_on(async {
            tokio::select! {
                biased;
                next = self.incoming.message() => Some(next),
                () = tokio::task::yield_now(), if !sleeps => None,
            }
        });
        match next {
            Some(Ok(Some(message))) => self.message = message,
            Some(_) => return Err(Error::disconnected()),
            None => return Ok(false),
        }
        Ok(true)
    }

    fn message(&self) -> &[u8] {
        &self.message
    }
}
