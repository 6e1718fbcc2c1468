//! The server side: accepting connections for tonic, axum and hyper.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use ipc_core::{AsyncListener, Endpoint, Error, Options, Result, ShutdownHandle};
use ipc_tokio::AsyncAcceptor;
use tokio::time::{Sleep, sleep};

use super::Connection;
use crate::AnyTransport;

/// How long to leave the clients waiting after a failure, such as a shortage of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

/// A listener for tonic, axum and hyper.
///
/// Pass it to tonic's `serve_with_incoming` or to `axum::serve(incoming, app)`. For hyper, call
/// [`accept`](Self::accept) in a loop.
///
/// A failure to accept does not end the server. The error is reported to [`Options::on_refusal`],
/// and accepting resumes after 100 ms.
#[derive(Debug)]
pub struct Incoming {
    acceptor: AsyncAcceptor<AnyTransport>,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Incoming {
    /// Listens at an endpoint written `NAME:ADDRESS`. Call it inside the runtime.
    ///
    /// # Errors
    /// As for [`listen_async`](crate::listen_async).
    pub fn bind(endpoint: &str, options: &Options) -> Result<Self> {
        crate::listen_async(endpoint, options).map(Self::from)
    }

    /// The endpoint that clients connect to. If port 0 was requested, this has the port that was
    /// bound.
    pub fn endpoint(&self) -> &Endpoint {
        self.acceptor.endpoint()
    }

    /// A handle that ends [`accept`](Self::accept) and the stream of clients, from any thread.
    pub fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.acceptor.shutdown_handle()
    }

    /// Waits for a client. Cancelling this loses no client.
    ///
    /// # Errors
    /// [`Error::Disconnected`] once the listener has been shut down.
    pub async fn accept(&mut self) -> Result<Connection> {
        poll_fn(|context| self.poll_accept(context)).await
    }

    fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<Result<Connection>> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(context));
                self.pause = None;
            }
            match ready!(self.acceptor.poll_accept(context)) {
                Ok(client) => return Poll::Ready(Ok(client.into())),
                Err(end @ Error::Disconnected { .. }) => return Poll::Ready(Err(end)),
                Err(failure) => {
                    self.acceptor.options().report_refusal(&failure);
                    self.pause = Some(Box::pin(sleep(PAUSE)));
                }
            }
        }
    }
}

/// Wraps a listener that was opened in another way, such as one that systemd has passed.
impl From<AsyncAcceptor<AnyTransport>> for Incoming {
    fn from(acceptor: AsyncAcceptor<AnyTransport>) -> Self {
        Self { acceptor, pause: None }
    }
}

/// The stream ends when the listener is shut down.
impl Stream for Incoming {
    type Item = Result<Connection, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_accept(context).map(|outcome| outcome.ok().map(Ok))
    }
}

#[cfg(feature = "axum")]
mod for_axum {
    use std::{future, io};

    use axum::extract::connect_info::Connected;
    use axum::serve::{IncomingStream, Listener};

    use super::{Connection, Incoming};
    use crate::http::Peer;

    /// axum's listeners cannot end, so stop the server with `with_graceful_shutdown`.
    impl Listener for Incoming {
        type Io = Connection;
        type Addr = Peer;

        async fn accept(&mut self) -> (Connection, Peer) {
            let Ok(client) = Self::accept(self).await else { return future::pending().await };
            let peer = client.peer();
            (client, peer)
        }

        fn local_addr(&self) -> io::Result<Peer> {
            Err(io::Error::new(io::ErrorKind::Unsupported, "call `Incoming::endpoint` instead"))
        }
    }

    impl Connected<IncomingStream<'_, Incoming>> for Peer {
        fn connect_info(stream: IncomingStream<'_, Incoming>) -> Self {
            *stream.remote_addr()
        }
    }
}
