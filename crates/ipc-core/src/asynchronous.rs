//! The traits of a transport's async form.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;

use crate::controls::Controls;
use crate::{Child, Credentials, Endpoint, Error, Info, Invitation, Message, Options, Result};
use crate::{ShutdownHandle, fill};

/// The methods with defaults that a connection has in common with its halves.
macro_rules! shared_methods {
    (sending) => {
        /// Sends `message` together with copies of `fds`, as
        /// [`Transport::send_with_fds`](crate::Transport::send_with_fds) does.
        ///
        /// # Cancel safety
        /// If this is cancelled, neither the message nor the descriptors are delivered.
        #[cfg(unix)]
        fn send_with_fds(
            &mut self,
            message: &[u8],
            fds: &[BorrowedFd<'_>],
        ) -> impl Future<Output = Result<()>> + Send {
            let _ = (message, fds);
            async { Err(Error::cannot_pass_fds()) }
        }
    };
    (receiving) => {
        /// Returns the next message to keep, as
        /// [`Transport::recv_owned`](crate::Transport::recv_owned) does.
        ///
        /// # Cancel safety
        /// Cancelling this loses nothing.
        fn recv_owned(&mut self) -> impl Future<Output = Result<Message>> + Send {
            async {
                let mut buffer = Vec::new();
                self.recv_into(&mut buffer).await.map(|()| buffer.into())
            }
        }

        /// Lends the next message and hands over its descriptors, as
        /// [`Transport::recv_with_fds`](crate::Transport::recv_with_fds) does.
        ///
        /// # Cancel safety
        /// Cancelling this loses nothing.
        #[cfg(unix)]
        fn recv_with_fds(
            &mut self,
            fds: &mut Vec<OwnedFd>,
        ) -> impl Future<Output = Result<&[u8]>> + Send {
            let _ = fds;
            async { Err(Error::cannot_pass_fds()) }
        }
    };
    (controls) => {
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
/// A call waits as [`Options::wait`] says, and lets other tasks run while it spins. For a
/// deadline, wrap a call in the runtime's timeout.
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
    ///
    /// # Errors
    /// As for [`Transport::listen`](crate::Transport::listen).
    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener>;

    /// Takes over a listening `socket`, as [`Transport::listen_on`](crate::Transport::listen_on)
    /// does. Call it inside the runtime.
    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        let _ = (socket, options);
        Err(Error::cannot_inherit(Self::INFO.name))
    }

    /// Connects to a listener, and waits up to [`Options::connect_timeout`] for it to accept.
    ///
    /// # Errors
    /// As for [`Transport::connect`](crate::Transport::connect).
    ///
    /// # Cancel safety
    /// If this is cancelled, the listener passes over the client or finds it disconnected.
    fn connect(
        address: impl AsRef<OsStr> + Send,
        options: &Options,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// The longest message in bytes: the smaller of the two sides' limits.
    fn max_message(&self) -> usize;

    /// Sends `message`, waiting for room for as long as it takes.
    ///
    /// # Errors
    /// As for [`Transport::send`](crate::Transport::send).
    ///
    /// # Cancel safety
    /// If this is cancelled, the message is never delivered, not even in part.
    fn send(&mut self, message: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// Sends `len` bytes that `fill` writes in place, as
    /// [`Transport::send_with`](crate::Transport::send_with) does.
    ///
    /// # Cancel safety
    /// If this is cancelled, the message is never delivered, though `fill` may have run.
    fn send_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) + Send,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Sends each of `messages`, as [`Transport::send_batch`](crate::Transport::send_batch) does.
    ///
    /// # Cancel safety
    /// If this is cancelled, the peer receives some of the first messages, each of them whole.
    fn send_batch(&mut self, messages: &[&[u8]]) -> impl Future<Output = Result<()>> + Send {
        async move {
            Error::check_batch(messages, self.max_message())?;
            for message in messages {
                self.send(message).await?;
            }
            Ok(())
        }
    }

    /// Waits for the next message, and lends it until the next call.
    ///
    /// # Errors
    /// As for [`Transport::recv`](crate::Transport::recv).
    ///
    /// # Cancel safety
    /// Cancelling this loses nothing.
    fn recv(&mut self) -> impl Future<Output = Result<&[u8]>> + Send;

    /// Like [`recv`](Self::recv), but replaces the contents of `buffer` with a copy of the message.
    ///
    /// # Cancel safety
    /// Cancelling this loses nothing.
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> impl Future<Output = Result<()>> + Send {
        async { fill::replace(buffer, self.recv().await?) }
    }

    /// Shows the next message to `each`, as
    /// [`Transport::recv_pieces`](crate::Transport::recv_pieces) does.
    ///
    /// # Cancel safety
    /// Cancelling this loses nothing: the next call begins the same message again at offset 0.
    fn recv_pieces(
        &mut self,
        each: impl FnMut(usize, &[u8]) + Send,
    ) -> impl Future<Output = Result<usize>> + Send {
        async { Ok(fill::one_piece(self.recv().await?, each)) }
    }

    shared_methods!(sending);
    shared_methods!(receiving);
    shared_methods!(controls);

    /// Closes the connection, as [`Transport::close`](crate::Transport::close) does.
    ///
    /// # Cancel safety
    /// Cancelling this drops the connection without waiting any longer for the peer.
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
    /// The default implementation has no timer, and so gives [`Error::Unsupported`].
    ///
    /// # Cancel safety
    /// Cancelling this, like dropping the [`Child`], ends the process. That blocks the thread for at
    /// most a second.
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
    ///
    /// # Errors
    /// As for [`Transport::connect_parent`](crate::Transport::connect_parent).
    ///
    /// # Cancel safety
    /// If this is cancelled, the parent goes on waiting or finds the child disconnected.
    fn connect_parent(options: &Options) -> impl Future<Output = Result<Self>> + Send {
        Invitation::connect_async(options)
    }
}

/// A claimed address that async code accepts clients from.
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

    /// Where clients reach it, with the port that was bound.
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
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        Controls::default().shutdown_handle()
    }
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

    /// See [`AsyncTransport::send_batch`].
    fn send_batch(&mut self, messages: &[&[u8]]) -> impl Future<Output = Result<()>> + Send {
        async move {
            Error::check_batch(messages, self.max_message())?;
            for message in messages {
                self.send(message).await?;
            }
            Ok(())
        }
    }

    shared_methods!(sending);
    shared_methods!(controls);
}

/// The receiving half of an [`AsyncTransport`].
pub trait AsyncReceiver: Send + 'static {
    /// See [`AsyncTransport::recv`].
    fn recv(&mut self) -> impl Future<Output = Result<&[u8]>> + Send;

    /// See [`AsyncTransport::recv_into`].
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> impl Future<Output = Result<()>> + Send {
        async { self.recv().await.and_then(|message| fill::replace(buffer, message)) }
    }

    /// See [`AsyncTransport::recv_pieces`].
    fn recv_pieces(
        &mut self,
        each: impl FnMut(usize, &[u8]) + Send,
    ) -> impl Future<Output = Result<usize>> + Send {
        async { Ok(fill::one_piece(self.recv().await?, each)) }
    }

    shared_methods!(receiving);
    shared_methods!(controls);
}
