//! The two traits that every transport implements.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::Duration;

use crate::controls::Controls;
use crate::error::unless_timed_out;
use crate::half::{self, RecvHalf, SendHalf};
use crate::plain::Plain;
use crate::readiness::{self, Connecting, Hint, Interest, Readiness};
use crate::{Child, Deadline, Endpoint, Error, Info, Options, Receiver, Result, Sender};
use crate::{Credentials, ShutdownHandle, child};

/// A connection to one other process, which keeps [the delivery contract](crate).
///
/// Dropping a connection closes it: the peer receives all that was sent, then
/// [`Error::Disconnected`].
///
/// # Memory
/// Buffers grow with the messages. About a second after the last message of more than 256 KiB, a
/// receive frees them, including the send buffers. Any receive does this: a blocking one, a `try_`
/// call, or one in an event loop. `shm_ring` has its own rules, which are in the manual's
/// `docs/shm-ring.md`.
///
/// - The buffers of a split [`Sender`] are freed by its next send, or by a wait that the
///   [`Receiver`] begins after the large message.
/// - If a send times out partway, the receiver keeps the part that has arrived until the sender's
///   next message either completes or cancels it.
/// - The channel's fixed buffers are never freed, and a typed channel keeps up to 4 MiB.
/// - Until the buffers are freed, a receive that sleeps on a pipe makes one extra system call.
///
/// # Implementing a transport
/// Depend on `ipc-core`, write a [`Listener`], and supply [`INFO`](Self::INFO),
/// [`listen`](Self::listen), [`connect`](Self::connect), [`max_message`](Self::max_message),
/// [`send_by`](Self::send_by) and [`recv_by`](Self::recv_by). The other send and receive calls,
/// [`spawn`](Self::spawn) and typed messages then work. The rest is optional:
///
/// - [`split`](Self::split) lets one thread send while another receives.
/// - [`arm`](Self::arm) and [`Listener::arm`] make the transport work in a wait set and on tokio.
///   An async `connect` also needs [`start_connect`](Self::start_connect).
/// - To lend your own memory or pass file descriptors, implement [`SendHalf`] and [`RecvHalf`], and
///   return them from [`send_half`](Self::send_half) and [`recv_half`](Self::recv_half).
///
/// The `own_transport` example of `ipc-transports` is a complete transport, and runs the
/// conformance suite on itself.
///
/// # Examples
/// ```
/// use ipc_core::{Error, Options, Transport};
///
/// fn ping<T: Transport>(address: &str) -> Result<bool, Error> {
///     let mut server = T::connect(address, &Options::default())?;
///     server.send(b"ping")?;
///     Ok(server.recv()? == b"pong")
/// }
/// ```
pub trait Transport: Sized {
    /// The transport's name, and its exceptions to the contract.
    const INFO: Info;

    /// What [`listen`](Self::listen) returns. Name it as `<T as Transport>::Listener`.
    type Listener: Listener<Transport = Self>;

    /// Starts listening at `address`, which is a path or `HOST:PORT` according to
    /// [`Info::address`].
    ///
    /// # Errors
    /// [`Error::AddrInUse`] if a live listener has the address, [`Error::PermissionDenied`] if this
    /// user may not use it, and [`Error::InvalidAddress`] if it is malformed or its folder is
    /// missing.
    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener>;

    /// Makes a listener from a Unix or TCP `socket` that is already listening, such as one passed
    /// by systemd.
    ///
    /// The listener does not change the path's permissions, and does not remove the path when it is
    /// dropped. With systemd, use `ListenStream=` and `Accept=no`; `SocketMode=` then decides who
    /// may connect. `ipc_transports::inherited_sockets` returns the passed sockets, and
    /// `inherited_sockets_with_names` adds each one's `FileDescriptorName=`.
    ///
    /// # Errors
    /// [`Error::InvalidAddress`] for any other kind of descriptor, and [`Error::Unsupported`] if
    /// the transport does not set up its connections over a stream socket.
    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        let _ = (socket, options);
        Err(Error::cannot_inherit(Self::INFO.name))
    }

    /// Connects to a listener, and waits up to [`Options::connect_timeout`] for it to accept.
    ///
    /// # Errors
    /// [`Error::NoListener`] if nobody listens, at once unless [`Options::wait_for_listener`] is
    /// set. [`Error::TimedOut`] if it does not accept in time, [`Error::PermissionDenied`] if it
    /// does not admit this user, and [`Error::Protocol`] if it speaks another transport.
    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self>;

    /// Starts a non-blocking [`connect`](Self::connect), which the returned [`Connecting`]
    /// completes. A host name is resolved on a separate thread.
    ///
    /// # Errors
    /// The default gives [`Error::Unsupported`].
    fn start_connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Connecting<Self>> {
        let _ = (address, options);
        Err(readiness::cannot_arm(Self::INFO.name))
    }

    /// Returns [`INFO`](Self::INFO). A connection whose transport was chosen at run time returns
    /// the `INFO` of that transport.
    fn info(&self) -> Info {
        Self::INFO
    }

    /// The longest message in bytes: the smaller of the two sides' limits.
    fn max_message(&self) -> usize;

    /// Sends `message`, waiting for room until `deadline`.
    ///
    /// # Errors
    /// As for [`send`](Self::send), and [`Error::TimedOut`]. The message is then never delivered.
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;

    /// Waits for the next message until `deadline`, and returns its bytes, which stay valid until
    /// the next call on this connection.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv), and [`Error::TimedOut`], which loses nothing.
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]>;

    /// Returns the [`SendHalf`] that implements [`reserve`](Self::reserve) and the other derived
    /// send calls.
    ///
    /// The default builds them all on [`send_by`](Self::send_by). Return your own half to lend
    /// memory, or to send batches or file descriptors.
    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        Plain::of(self)
    }

    /// Returns the [`RecvHalf`] that implements [`recv_into`](Self::recv_into) and the other
    /// derived receive calls. The default builds them all on [`recv_by`](Self::recv_by).
    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        Plain::of(self)
    }

    crate::send_calls!(derived);
    crate::recv_calls!(derived);

    /// Returns the peer's user, group and process ids.
    ///
    /// They come from the kernel, never from the peer itself, and date from when the peer connected
    /// or began to listen. Under socket activation, a client therefore sees the service manager's
    /// credentials.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the connection was set up over a Unix socket.
    fn peer_credentials(&self) -> Result<Credentials> {
        Controls::default().peer_credentials()
    }

    /// Returns a handle with which another thread can shut this connection down and interrupt any
    /// call that is waiting on it. The handle keeps working after a [`split`](Self::split).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the transport's waits cannot be interrupted.
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        Controls::default().shutdown_handle()
    }

    /// Prepares to wait in an event loop. Returns [`Readiness::Ready`] if a receive or a send, as
    /// `interest` says, can proceed. Otherwise it asks the peer for a wake-up, and returns the file
    /// descriptors to sleep on.
    ///
    /// See [`readiness`] for the rules and an example.
    ///
    /// # Errors
    /// A transport that is not [pollable](Info::pollable) gives [`Error::Unsupported`].
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.recv_half().arm(),
            Interest::Send => self.send_half().arm(),
        }
    }

    /// Checks for readiness cheaply. Unlike [`arm`](Self::arm), it makes no system call and does
    /// not ask the peer for a wake-up.
    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        match interest {
            Interest::Recv => self.recv_half().ready_hint(),
            Interest::Send => self.send_half().ready_hint(),
        }
    }

    /// Starts closing the connection, and returns whether [`close`](Self::close) would return
    /// without waiting. Do not send or receive afterwards.
    ///
    /// Only TCP can return `false`. No file descriptor signals when it is done, so call this again
    /// after a millisecond or so.
    fn try_close(&mut self) -> Result<bool> {
        self.send_half().try_close()
    }

    /// Closes the connection as dropping it does, but reports errors. The peer receives all that
    /// was sent, then [`Error::Disconnected`].
    ///
    /// If a TCP peer has not yet taken all the data, `close` waits for it. A drop leaves that wait
    /// to a background thread, which the process waits for when it exits. Both give up once the
    /// peer has taken nothing for 30 s.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if TCP or QUIC cannot deliver the last messages in time.
    fn close(self) -> Result<()> {
        Ok(())
    }

    /// Splits the connection, so that one thread can send while another receives.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the transport cannot be split. The connection is then closed.
    ///
    /// # Examples
    /// ```
    /// use ipc_core::{Error, Transport};
    ///
    /// fn upload(connection: impl Transport) -> Result<usize, Error> {
    ///     let (mut sender, mut receiver) = connection.split()?;
    ///     std::thread::spawn(move || (0..1000).try_for_each(|_| sender.send(b"data")));
    ///     let mut replies = 0;
    ///     while receiver.recv().is_ok() {
    ///         replies += 1;
    ///     }
    ///     Ok(replies)
    /// }
    /// ```
    fn split(self) -> Result<(Sender, Receiver)> {
        Err(Error::unsupported(format_args!(
            "{} cannot be split; use two connections",
            Self::INFO.name
        )))
    }

    /// Starts `command`, and waits up to [`Options::connect_timeout`] for it to call
    /// [`connect_parent`](Self::connect_parent).
    ///
    /// The child comes first in the pair so that `let (child, connection) = …` drops the connection
    /// first, which tells the child to end.
    ///
    /// Over a transport that has an address, the child identifies itself with a secret from its
    /// environment. `spawn` keeps up to 32 connections that have not sent the secret, and drops the
    /// oldest to make room, at a rate of up to about 640 a second.
    ///
    /// # Errors
    /// [`Error::ChildExited`] if the child ends before it connects. [`Error::TimedOut`] if it does
    /// not connect in time; it is then killed.
    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        spawn(command, options)
    }

    /// Connects to the parent that started this process with [`spawn`](Self::spawn).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if `spawn` did not start this process, [`Error::Protocol`] if the
    /// parent chose another transport, and those of [`connect`](Self::connect).
    ///
    /// # Examples
    /// ```
    /// use ipc_core::{Error, Options, Transport};
    ///
    /// fn worker<T: Transport>() -> Result<(), Error> {
    ///     let mut parent = T::connect_parent(&Options::default())?;
    ///     let length = parent.recv()?.len();
    ///     parent.send(&length.to_le_bytes())
    /// }
    /// ```
    fn connect_parent(options: &Options) -> Result<Self> {
        connect_parent(options)
    }
}

/// Accepts clients at an address.
///
/// Dropping a listener frees the address and removes the socket file that it created. The
/// connections that it accepted stay open.
///
/// # Silent clients
/// A listener keeps at most one unfinished handshake for every four file descriptors that
/// `ulimit -n` allows, and never more than 1,024. Beyond that, or when fewer than 40 descriptors
/// are free, it drops the clients that have been silent for longest.
///
/// # Examples
/// ```
/// use ipc_core::{Error, Listener, Transport};
///
/// fn greet_each(mut listener: impl Listener) -> Result<(), Error> {
///     println!("listening at {}", listener.endpoint());
///     loop {
///         listener.accept()?.send(b"hello")?;
///     }
/// }
/// ```
pub trait Listener {
    /// The connections that it accepts.
    type Transport: Transport;

    /// The endpoint that clients connect to. If port 0 was requested, this has the port that was
    /// bound.
    fn endpoint(&self) -> &Endpoint;

    /// Waits until `deadline` for a client to finish its handshake. A client that is silent, sends
    /// garbage or speaks another transport is skipped, and does not delay other clients.
    /// [`Options::on_refusal`] reports the clients that are refused.
    ///
    /// # Errors
    /// [`Error::TimedOut`], which loses no client. [`Error::Io`] if the process has run out of
    /// descriptors or memory; the client stays queued for the next call, so pause and try again.
    fn accept_by(&mut self, deadline: Deadline) -> Result<Self::Transport>;

    /// Like [`accept_by`](Self::accept_by), waiting for as long as it takes.
    fn accept(&mut self) -> Result<Self::Transport> {
        self.accept_by(Deadline::NEVER)
    }

    /// Like [`accept_by`](Self::accept_by), waiting for at most `timeout`.
    fn accept_timeout(&mut self, timeout: Duration) -> Result<Self::Transport> {
        self.accept_by(Deadline::after(timeout))
    }

    /// Returns the next client, or `None` if none has finished its handshake by now.
    ///
    /// # Errors
    /// As for [`accept_by`](Self::accept_by), apart from the timeout.
    fn try_accept(&mut self) -> Result<Option<Self::Transport>> {
        unless_timed_out(self.accept_by(Deadline::NOW))
    }

    /// Returns a handle with which another thread can interrupt `accept`, which then fails with
    /// [`Error::Disconnected`]. In your own event loop, get the handle before the first
    /// [`arm`](Self::arm).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the listener's waits cannot be interrupted.
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        Controls::default().shutdown_handle()
    }

    /// Returns [`Readiness::Ready`] if [`try_accept`](Self::try_accept) has work to do, and
    /// otherwise the file descriptors to sleep on. See [`Transport::arm`].
    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm(self.endpoint().transport()))
    }
}

impl<T: Transport> readiness::Source for T {
    #[inline]
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        Transport::arm(self, interest)
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        Transport::ready_hint(self, interest)
    }
}

impl<T: Transport> half::Sends for T {
    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        Transport::send_half(self)
    }

    #[inline]
    fn max_message(&self) -> usize {
        Transport::max_message(self)
    }
}

impl<T: Transport> half::Receives for T {
    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        Transport::recv_half(self)
    }
}

impl<T: Transport> SendHalf for Plain<T> {
    fn max_message(&self) -> usize {
        self.0.max_message()
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send_by(message, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm(T::INFO.name))
    }
}

impl<T: Transport> RecvHalf for Plain<T> {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_by(deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(readiness::cannot_arm(T::INFO.name))
    }
}

/// The default [`Transport::spawn`].
#[doc(hidden)]
pub fn spawn<T: Transport>(command: &mut Command, options: &Options) -> Result<(Child, T)> {
    let mut listener = child::listen_anywhere(&T::INFO, options, |at| T::listen(at, options))?;
    child::spawn(command, options, listener.endpoint().clone(), |by| listener.accept_by(by))
}

/// The default [`Transport::connect_parent`].
#[doc(hidden)]
pub fn connect_parent<T: Transport>(options: &Options) -> Result<T> {
    child::connect_parent(&T::INFO, options, |address| T::connect(address, options))
}
