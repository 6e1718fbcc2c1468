//! The async face of a transport.

use std::ffi::OsStr;
use std::process::Command;

use crate::{Child, Endpoint, Error, Info, Options, Result, child, fill};

/// A connection for async code. It keeps [the delivery contract](crate), and talks to the blocking
/// form of the same transport.
///
/// The runtime's reactor does the waiting, so [`Options::wait`] has no effect. For a deadline,
/// wrap a call in the runtime's timeout.
///
/// ```
/// use ipc_core::{AsyncTransport, Error, Options};
///
/// async fn ping<T: AsyncTransport>(address: &str) -> Result<bool, Error> {
///     let mut server = T::connect(address, &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
pub trait AsyncTransport: Sized + Send + 'static {
    /// The transport's name, and its exceptions to the contract.
    const INFO: Info;

    /// What [`listen`](Self::listen) returns.
    type Listener: AsyncListener<Transport = Self>;
    /// The sending half that [`split`](Self::split) returns.
    type Sender: AsyncSender;
    /// The receiving half that [`split`](Self::split) returns.
    type Receiver: AsyncReceiver;

    /// Claims `address`. Call it inside the runtime.
    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener>;

    /// Connects to a listener, and waits up to [`Options::connect_timeout`] for it to accept.
    fn connect(
        address: impl AsRef<OsStr> + Send,
        options: &Options,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// The longest message in bytes: the smaller of the two sides' limits.
    fn max_message(&self) -> usize;

    /// Sends `message`. If this is cancelled, the message is never delivered, not even in part.
    fn send(&mut self, message: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// Sends `len` bytes that `fill` writes in place, as
    /// [`Transport::send_with`](crate::Transport::send_with) does.
    fn send_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) + Send,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Lends the next message until the next call. Cancelling this loses nothing.
    fn recv(&mut self) -> impl Future<Output = Result<&[u8]>> + Send;

    /// Replaces the contents of `buffer` with the next message. Cancelling this loses nothing.
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> impl Future<Output = Result<()>> + Send {
        async {
            fill::replace(buffer, self.recv().await?);
            Ok(())
        }
    }

    /// Closes the connection as dropping it does, and reports what a drop would hide.
    fn close(self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Splits the connection, so that one task can send while another receives.
    /// Dropping one half does what dropping a [`Sender`](crate::Sender) or a
    /// [`Receiver`](crate::Receiver) does.
    fn split(self) -> (Self::Sender, Self::Receiver);

    /// Starts `command` and waits for it to connect, as
    /// [`Transport::spawn`](crate::Transport::spawn) does. The child may be blocking or async.
    ///
    /// Dropping the [`Child`], or cancelling this call, blocks the thread until the process has
    /// ended: for at most a second. The default has no timer, and gives [`Error::Unsupported`].
    fn spawn(
        command: &mut Command,
        options: &Options,
    ) -> impl Future<Output = Result<(Child, Self)>> + Send {
        let (name, _) = (Self::INFO.name, (command, options));
        async move {
            Err(Error::unsupported(format_args!(
                "async {name} cannot spawn; listen, and pass the address to the child"
            )))
        }
    }

    /// Connects to the parent that started this process with `spawn`, blocking or async.
    fn connect_parent(options: &Options) -> impl Future<Output = Result<Self>> + Send {
        child::asynchronous::connect_parent(options)
    }
}

/// A claimed address that async code accepts clients from.
///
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

    /// Where clients reach it, with the port that was bound.
    fn endpoint(&self) -> &Endpoint;

    /// Waits for a client to finish its handshake. Cancelling this loses no client.
    fn accept(&mut self) -> impl Future<Output = Result<Self::Transport>> + Send;
}

/// The sending half of an [`AsyncTransport`].
pub trait AsyncSender: Send + 'static {
    /// See [`AsyncTransport::max_message`].
    fn max_message(&self) -> usize;

    /// See [`AsyncTransport::send`].
    fn send(&mut self, message: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// See [`AsyncTransport::send_with`].
    fn send_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) + Send,
    ) -> impl Future<Output = Result<()>> + Send;
}

/// The receiving half of an [`AsyncTransport`].
pub trait AsyncReceiver: Send + 'static {
    /// See [`AsyncTransport::recv`].
    fn recv(&mut self) -> impl Future<Output = Result<&[u8]>> + Send;

    /// See [`AsyncTransport::recv_into`].
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> impl Future<Output = Result<()>> + Send {
        async { self.recv().await.map(|message| fill::replace(buffer, message)) }
    }
}
