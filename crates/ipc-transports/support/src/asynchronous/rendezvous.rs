//! Accepting and connecting.

use std::ffi::OsStr;
use std::fmt;
use std::future::poll_fn;
use std::path::Path;
use std::task::{Context, Poll};

use ipc_core::{
    AddressKind, AsyncListener, AsyncTransport, Endpoint, Error, Info, Options, Result,
};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::{Watch, for_reactor, reactor_failed, take_turns, watch};
use crate::rendezvous::{ACCEPT, Acceptor, Arrival, BACKLOG_RETRY, Greeting, Hello, Session, inet};
use crate::sys::{self, Interest::Read, Socket};

/// A claimed address that accepts connections of type `T`. See [`AsyncListener`] for its methods.
pub struct AsyncAcceptor<T> {
    acceptor: Acceptor<T>,
    watch: Watch,
}

impl<T> AsyncAcceptor<T> {
    /// See [`Acceptor::open`].
    #[doc(hidden)]
    pub fn open(
        info: &Info,
        address: impl AsRef<OsStr>,
        options: &Options,
        host: fn(Arrival) -> Result<T>,
    ) -> Result<Self>
    where
        T: 'static,
    {
        let acceptor = Acceptor::open(info, address, &for_reactor(options)?, host)?;
        Ok(Self { watch: watch(&acceptor.door.socket, Interest::READABLE)?, acceptor })
    }

    fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<Result<T>> {
        // Readiness is cleared before the sockets are read, so that no event falls in between.
        let mut stirred = clear(&self.watch, context)?;
        for watch in self.acceptor.door.callers.iter().filter_map(|caller| caller.watch.as_ref()) {
            stirred |= clear(watch, context)?;
        }
        if let Some(connection) = self.acceptor.try_accept()? {
            return Poll::Ready(Ok(connection));
        }
        let door = &mut self.acceptor.door;
        for caller in door.callers.iter_mut().filter(|caller| caller.watch.is_none()) {
            caller.watch = Some(watch(&caller.socket, Interest::READABLE)?);
            stirred = true;
        }
        // Another pass leaves the waker with what was ready or is new, or takes more of a backlog.
        if stirred || sys::wait_for(&*door.socket, Read, ipc_core::Deadline::NOW)? {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

/// Clears a socket's readiness and returns true, or leaves the waker with it.
fn clear(watch: &Watch, context: &mut Context<'_>) -> Result<bool> {
    let Poll::Ready(guard) = watch.poll_read_ready(context) else { return Ok(false) };
    guard.map_err(reactor_failed)?.clear_ready();
    Ok(true)
}

impl<T: AsyncTransport> AsyncListener for AsyncAcceptor<T> {
    type Transport = T;

    fn endpoint(&self) -> &Endpoint {
        &self.acceptor.door.endpoint
    }

    async fn accept(&mut self) -> Result<T> {
        take_turns().await;
        poll_fn(|context| self.poll_accept(context)).await
    }
}

impl<T> fmt::Debug for AsyncAcceptor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.acceptor.fmt(f)
    }
}

/// See [`rendezvous::connect`](crate::rendezvous::connect).
pub async fn connect(
    info: &Info,
    address: impl AsRef<OsStr> + Send,
    options: &Options,
) -> Result<Session> {
    let (address, options) = (address.as_ref().to_owned(), for_reactor(options)?);
    let ours = Hello::new(info, &options)?;
    let handshake = async {
        let mut greeting = Greeting::send(dial(info, &address, &options).await?, ours)?;
        let watch = watch(&greeting.socket, Interest::READABLE)?;
        loop {
            watch.readable().await.map_err(reactor_failed)?.clear_ready();
            if let Some(session) = greeting.answer(&options)? {
                return Ok(session);
            }
        }
    };
    let outcome = tokio::time::timeout(options.get_connect_timeout(), handshake).await;
    outcome.unwrap_or(Err(Error::timed_out(ACCEPT)))
}

async fn dial(info: &Info, address: &OsStr, options: &Options) -> Result<Socket> {
    if info.address == AddressKind::HostPort {
        let candidates = match address.to_string_lossy().parse() {
            Ok(numeric) => vec![numeric],
            Err(_) => {
                let name = address.to_owned();
                let lookup = tokio::task::spawn_blocking(move || inet::resolve(&name));
                lookup.await.map_err(|cause| Error::io("look up the host", cause))??
            }
        };
        let outcome = TcpStream::connect(&*candidates).await.and_then(TcpStream::into_std);
        return inet::connected(outcome, address, options);
    }
    loop {
        if let Some(socket) = sys::dial(Path::new(address))? {
            return Ok(socket);
        }
        tokio::time::sleep(BACKLOG_RETRY).await;
    }
}
