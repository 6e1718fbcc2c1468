//! Opening, closing and splitting a connection.

use std::ffi::OsStr;
use std::fmt;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::process::Command;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use ipc_core::driving::Waiting;
use ipc_core::half::Controls;
use ipc_core::readiness::Accepting;
use ipc_core::{AddressKind, AsyncListener, AsyncTransport, Child, Credentials, Endpoint, Info};
use ipc_core::{Interest, Invitation, Listener, Missing, Options, Receiver, Result, Sender};
use ipc_core::{ShutdownHandle, Transport};
use ipc_wait::Policy;

use crate::end::{Async, AsyncRecvHalf, AsyncSendHalf};
use crate::opening::{finish_connecting, sleep};
use crate::timer::check_runtime;
use crate::waiting::TaskWait;

/// How often `close` asks whether the peer has taken the last messages.
const CLOSE_STEP: Duration = Duration::from_millis(1);

impl<T: Transport> Async<T> {
    /// Takes over a blocking connection. Give it the `options` that it was opened with.
    ///
    /// # Errors
    /// [`Error::Unsupported`](ipc_core::Error::Unsupported) if `T` is not pollable, as with `dbus`
    /// and `quic`.
    pub fn new(mut inner: T, options: &Options) -> Result<Self> {
        // Only whether it can be armed matters here.
        let _ = inner.arm(Interest::Recv)?;
        let in_memory = inner.info().in_place;
        Ok(Self::wrap(inner, Policy::of(options), in_memory))
    }
}

impl<T: Transport<Listener: Send> + Send + 'static> AsyncTransport for Async<T> {
    const INFO: Info = T::INFO;

    type Listener = AsyncAcceptor<T>;
    type Sender = AsyncSendHalf;
    type Receiver = AsyncRecvHalf;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        check_runtime()?;
        AsyncAcceptor::new(T::listen(address, options)?, options)
    }

    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        check_runtime()?;
        AsyncAcceptor::new(T::listen_on(socket, options)?, options)
    }

    async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
        check_runtime()?;
        let connecting = T::start_connect(address, options)?;
        Self::new(finish_connecting(connecting).await?, options)
    }

    fn max_message(&self) -> usize {
        self.get_ref().max_message()
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.get_ref().peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.get_ref().shutdown_handle()
    }

    async fn close(self) -> Result<()> {
        let mut inner = self.into_inner();
        while !inner.try_close()? {
            sleep(CLOSE_STEP).await?;
        }
        inner.close()
    }

    fn split(self) -> (AsyncSendHalf, AsyncRecvHalf) {
        let (policy, inner) = (self.policy(), self.into_inner());
        let (mut controls, in_memory) = (Controls::default(), inner.info().in_place);
        controls.credentials = inner.peer_credentials().ok();
        controls.shutdown = inner.shutdown_handle().ok();
        let (sender, receiver) = inner.split().unwrap_or_else(|why| {
            (Sender::new(Missing(why.to_string())), Receiver::new(Missing(why.to_string())))
        });
        let sender = Async::wrap(sender.with_controls(controls.clone()), policy, in_memory);
        (sender, Async::wrap(receiver.with_controls(controls), policy, in_memory))
    }

    async fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        if matches!(T::INFO.address, AddressKind::Path | AddressKind::HostPort) {
            return Invitation::spawn_async(command, options, sleep).await;
        }
        let (mut child, connection) = T::spawn(command, options)?;
        let connection = Self::new(connection, options).inspect_err(|_| {
            child.kill_on_drop(true);
        })?;
        Ok((child, connection))
    }

    async fn connect_parent(options: &Options) -> Result<Self> {
        if matches!(T::INFO.address, AddressKind::Path | AddressKind::HostPort) {
            return Invitation::connect_async(options).await;
        }
        // The parent is waiting for this, so it takes only a moment.
        Self::new(T::connect_parent(options)?, options)
    }
}

/// A listener of the transport `T` for tokio. See [`AsyncListener`] for its methods.
pub struct AsyncAcceptor<T: Transport> {
    waiting: TaskWait,
    listener: Accepting<T::Listener>,
    options: Options,
}

impl<T: Transport> AsyncAcceptor<T> {
    /// Takes over a blocking listener. Give it the `options` that it was opened with.
    ///
    /// # Errors
    /// [`Error::Unsupported`](ipc_core::Error::Unsupported) if `T` is not pollable, as with `dbus`
    /// and `quic`.
    pub fn new(mut listener: T::Listener, options: &Options) -> Result<Self> {
        // Only whether it can be armed matters here.
        let _ = listener.arm()?;
        let (waiting, listener) =
            (TaskWait::new(Interest::Recv, Policy::BLOCK, false), Accepting(listener));
        Ok(Self { waiting, listener, options: options.clone() })
    }

    /// Returns a reference to the underlying blocking listener.
    pub fn get_ref(&self) -> &T::Listener {
        &self.listener.0
    }

    /// The options that it was opened with.
    #[doc(hidden)]
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// One poll of [`accept`](AsyncListener::accept).
    pub fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<Result<Async<T>>> {
        loop {
            ready!(self.waiting.poll_ready(context, &mut self.listener, |_| ()))?;
            if let Some(connection) = self.listener.0.try_accept()? {
                return Poll::Ready(Async::new(connection, &self.options));
            }
            self.waiting.unfinished();
        }
    }
}

impl<T: Transport<Listener: Send> + Send + 'static> AsyncListener for AsyncAcceptor<T> {
    type Transport = Async<T>;

    fn endpoint(&self) -> &Endpoint {
        self.listener.0.endpoint()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.listener.0.shutdown_handle()
    }

    async fn accept(&mut self) -> Result<Async<T>> {
        poll_fn(|context| self.poll_accept(context)).await
    }
}

impl<T: Transport> fmt::Debug for AsyncAcceptor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncAcceptor").field(self.listener.0.endpoint()).finish()
    }
}
