//! A whole connection.

use std::ffi::OsStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;
use std::time::Duration;

use ipc_core::half::Controls;
use ipc_core::{
    AddressKind, AsyncTransport, Child, Credentials, Info, Interest, Invitation, Message, Options,
    Result, ShutdownHandle, Transport,
};

use crate::halves::{self, AsyncRecvHalf, AsyncSendHalf};
use crate::opening::{AsyncAcceptor, FromBlocking, finish_connecting, sleep};
use crate::reactor::check_runtime;
use crate::receiving;
use crate::sending::{self, Sending};
use crate::waiting::Waiting;

/// How often `close` asks whether the peer has taken the last messages.
const CLOSE_STEP: Duration = Duration::from_millis(1);

/// The transport `T` for tokio. See [`AsyncTransport`] for its methods.
///
/// A call waits as [`Options::wait`] says. It spins by yielding to the runtime, so other tasks and
/// timers keep running, and the tasks of a thread share one budget for that. A task also yields
/// after each large message.
///
/// If `T` cannot be split, its halves give [`Error::Unsupported`](ipc_core::Error::Unsupported).
/// `stdin_stdout` has no listener, so its `spawn` blocks the thread until the child has connected.
///
/// # Cancel safety
/// A cancelled receive loses nothing, and a cancelled send is never delivered.
///
/// # Examples
/// ```
/// use ipc_core::{AsyncTransport, Error, Options, Transport};
/// use ipc_tokio::Async;
///
/// async fn ping<T>(address: &str) -> Result<bool, Error>
/// where
///     T: Transport<Listener: Send> + Send + 'static,
/// {
///     let mut server = Async::<T>::connect(address, &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
#[derive(Debug)]
pub struct Async<T> {
    // The waits come first, so that they leave the reactor before the descriptors close.
    sending: Sending,
    receiving: Waiting,
    inner: T,
}

impl<T: Transport> Async<T> {
    /// Takes over a blocking connection. Give it the `options` that it was opened with.
    ///
    /// # Errors
    /// [`Error::Unsupported`](ipc_core::Error::Unsupported) if `T` has nothing to sleep on.
    pub fn new(mut inner: T, options: &Options) -> Result<Self> {
        // Only whether it can be armed matters here.
        let _ = inner.arm(Interest::Recv)?;
        let (info, mode) = (inner.info(), options.get_wait());
        let receiving = Waiting::for_transport(&info, Interest::Recv, mode);
        let sending = Sending::new(&info, inner.max_message(), mode, &receiving.buffers);
        Ok(Self { sending, receiving, inner })
    }

    /// The connection beneath.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Gives the blocking connection back.
    pub fn into_inner(self) -> T {
        drop((self.sending, self.receiving));
        self.inner
    }
}

impl<T: Transport> FromBlocking<T> for Async<T> {
    fn from_blocking(connection: T, options: &Options) -> Result<Self> {
        Self::new(connection, options)
    }
}

impl<T: Transport<Listener: Send> + Send + 'static> AsyncTransport for Async<T> {
    const INFO: Info = T::INFO;

    type Listener = AsyncAcceptor<T, Self>;
    type Sender = AsyncSendHalf;
    type Receiver = AsyncRecvHalf;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        AsyncAcceptor::open(address.as_ref(), options)
    }

    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        AsyncAcceptor::adopt(socket, options)
    }

    async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
        check_runtime()?;
        let connecting = T::start_connect(address, options)?;
        Self::new(finish_connecting(connecting).await?, options)
    }

    fn max_message(&self) -> usize {
        self.sending.limit
    }

    #[inline]
    async fn send(&mut self, message: &[u8]) -> Result<()> {
        sending::send(&mut self.sending.waiting, &mut self.inner, &[message]).await
    }

    #[inline]
    fn send_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) + Send,
    ) -> impl Future<Output = Result<()>> + Send {
        self.sending.send_with(&mut self.inner, len, fill)
    }

    async fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        sending::send(&mut self.sending.waiting, &mut self.inner, messages).await
    }

    #[inline]
    fn recv(&mut self) -> impl Future<Output = Result<&[u8]>> + Send {
        receiving::recv(&mut self.receiving, &mut self.inner)
    }

    #[inline]
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> impl Future<Output = Result<()>> + Send {
        receiving::recv_into(&mut self.receiving, &mut self.inner, buffer)
    }

    fn recv_pieces(
        &mut self,
        each: impl FnMut(usize, &[u8]) + Send,
    ) -> impl Future<Output = Result<usize>> + Send {
        receiving::recv_pieces(&mut self.receiving, &mut self.inner, each)
    }

    async fn send_with_fds(&mut self, message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()> {
        sending::send_with_fds(&mut self.sending.waiting, &mut self.inner, message, fds).await
    }

    async fn recv_owned(&mut self) -> Result<Message> {
        receiving::recv_owned(&mut self.receiving, &mut self.inner).await
    }

    async fn recv_with_fds(&mut self, fds: &mut Vec<OwnedFd>) -> Result<&[u8]> {
        receiving::recv_with_fds(&mut self.receiving, &mut self.inner, fds).await
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.inner.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.inner.shutdown_handle()
    }

    async fn close(self) -> Result<()> {
        let mut inner = self.into_inner();
        while !inner.try_close()? {
            sleep(CLOSE_STEP).await?;
        }
        inner.close()
    }

    fn split(self) -> (AsyncSendHalf, AsyncRecvHalf) {
        let Self { mut sending, mut receiving, inner } = self;
        sending.waiting.reset();
        receiving.reset();
        let mut controls = Controls::default();
        controls.credentials = inner.peer_credentials().ok();
        controls.shutdown = inner.shutdown_handle().ok();
        halves::join(sending, receiving, inner.split(), controls)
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
