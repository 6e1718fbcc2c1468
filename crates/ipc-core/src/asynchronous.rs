//! The traits of a transport's async form.

mod calls;
pub mod driving;

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::process::Command;

use self::driving::{AsyncReceives, AsyncSends};
use crate::controls::Controls;
use crate::{Child, Credentials, Endpoint, Info, Options, Result, ShutdownHandle};

/// The methods that concern a connection as a whole, on it and on its halves.
macro_rules! controls {
    () => {
        /// See [`Transport::peer_credentials`](crate::Transport::peer_credentials).
        fn peer_credentials(&self) -> Result<Credentials> {
            Controls::default().peer_credentials()
        }

        /// See [`Transport::shutdown_handle`](crate::Transport::shutdown_handle).
        fn shutdown_handle(&self) -> Result<ShutdownHandle> {
            Controls::default().shutdown_handle()
        }
    };
}

/// A connection for async code. It keeps [the delivery contract](crate), and talks to the blocking
/// form of the same transport.
///
/// A call waits as [`Options::wait`] says, and lets other tasks run while it spins. There are no
/// `_timeout` or `_by` calls: for a deadline, wrap a call in the runtime's timeout. The errors are
/// those of the blocking calls.
///
/// `Async<T>` implements it for every transport that has [`arm`](crate::Transport::arm). `dbus`,
/// `quic` and `quic_unix` do not have it, and so have no async form.
///
/// # Examples
/// ```
/// use ipc_core::{AsyncTransport, Error, Options};
///
/// async fn ping<T: AsyncTransport>(address: &str) -> Result<bool, Error> {
///     let mut server = T::connect(address, &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
pub trait AsyncTransport: AsyncSends + AsyncReceives + 'static {
    /// The transport's name, and its exceptions to the contract.
    const INFO: Info;

    /// What [`listen`](Self::listen) returns.
    type Listener: AsyncListener<Transport = Self>;
    /// The sending half that [`split`](Self::split) returns.
    type Sender: AsyncSender;
    /// The receiving half that [`split`](Self::split) returns.
    type Receiver: AsyncReceiver;

    /// Starts listening at `address`. Call it inside the runtime.
    ///
    /// # Errors
    /// As for [`Transport::listen`](crate::Transport::listen).
    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener>;

    /// Takes over a listening `socket`, as [`Transport::listen_on`](crate::Transport::listen_on)
    /// does. Call it inside the runtime.
    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener>;

    /// Connects to a listener, and waits up to [`Options::connect_timeout`] for it to accept.
    ///
    /// # Errors
    /// As for [`Transport::connect`](crate::Transport::connect).
    ///
    /// # Cancel safety
    /// If this is cancelled, the listener either skips this client, or accepts a connection that is
    /// already disconnected.
    fn connect(
        address: impl AsRef<OsStr> + Send,
        options: &Options,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// The longest message in bytes: the smaller of the two sides' limits.
    fn max_message(&self) -> usize;

    crate::async_send_calls!(+ Send);
    crate::async_recv_calls!(+ Send);
    controls!();

    /// Closes the connection, as [`Transport::close`](crate::Transport::close) does.
    ///
    /// # Cancel safety
    /// Cancelling this drops the connection without waiting any longer for the peer.
    fn close(self) -> impl Future<Output = Result<()>> + Send;

    /// Splits the connection, so that one task can send while another receives.
    /// Dropping one half does what dropping a [`Sender`](crate::Sender) or a
    /// [`Receiver`](crate::Receiver) does.
    fn split(self) -> (Self::Sender, Self::Receiver);

    /// Starts `command` and waits for it to connect, as
    /// [`Transport::spawn`](crate::Transport::spawn) does. The child may be blocking or async.
    ///
    /// # Cancel safety
    /// Cancelling this kills the child process.
    fn spawn(
        command: &mut Command,
        options: &Options,
    ) -> impl Future<Output = Result<(Child, Self)>> + Send;

    /// Connects to the parent that started this process with `spawn`, blocking or async.
    ///
    /// # Errors
    /// As for [`Transport::connect_parent`](crate::Transport::connect_parent).
    ///
    /// # Cancel safety
    /// If this is cancelled, the parent goes on waiting or finds the child disconnected.
    fn connect_parent(options: &Options) -> impl Future<Output = Result<Self>> + Send;
}

/// Accepts clients at an address, for async code. It is the async form of
/// [`Listener`](crate::Listener).
///
/// # Examples
/// ```
/// use ipc_core::{AsyncListener, AsyncTransport, Error};
///
/// async fn greet_each(mut listener: impl AsyncListener) -> Result<(), Error> {
///     loop {
///         listener.accept().await?.send(b"hello").await?;
///     }
/// }
/// ```
pub trait AsyncListener: Send + 'static {
    /// The connections that it accepts.
    type Transport: AsyncTransport;

    /// The endpoint that clients connect to. If port 0 was requested, this has the port that was
    /// bound.
    fn endpoint(&self) -> &Endpoint;

    /// Waits for a client to finish its handshake.
    ///
    /// # Errors
    /// As for [`Listener::accept_by`](crate::Listener::accept_by).
    ///
    /// # Cancel safety
    /// Cancelling this loses no client.
    fn accept(&mut self) -> impl Future<Output = Result<Self::Transport>> + Send;

    /// See [`Listener::shutdown_handle`](crate::Listener::shutdown_handle).
    fn shutdown_handle(&self) -> Result<ShutdownHandle>;
}

/// The sending half of an [`AsyncTransport`], or an async publisher.
pub trait AsyncSender: AsyncSends + 'static {
    /// The longest message in bytes.
    fn max_message(&self) -> usize;

    crate::async_send_calls!(+ Send);
    controls!();
}

/// The receiving half of an [`AsyncTransport`], or an async subscriber.
pub trait AsyncReceiver: AsyncReceives + 'static {
    crate::async_recv_calls!(+ Send);
    controls!();
}
