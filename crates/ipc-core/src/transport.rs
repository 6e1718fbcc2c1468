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
/// An implementation supplies the items without a default and gets the rest. Dropping a
/// connection closes it: the peer receives all that was sent, then [`Error::Disconnected`].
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

    /// Claims `address`, a path or `HOST:PORT` as [`Info::address`] says.
    ///
    /// # Errors
    /// [`Error::AddrInUse`] if a live listener has it, [`Error::PermissionDenied`] if this user may
    /// not have it, and [`Error::InvalidAddress`] if it is malformed or its folder is missing.
    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener>;

    /// Makes a listener of a Unix or TCP `socket` that already listens, such as one that systemd
    /// passes. Dropping the listener leaves the path alone, and its permissions are not changed.
    ///
    /// # Errors
    /// [`Error::InvalidAddress`] for any other kind of descriptor, and [`Error::Unsupported`] if
    /// the transport does not meet over a stream socket.
    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        let _ = (socket, options);
        Err(Error::cannot_inherit(Self::INFO.name))
    }

    /// Connects to a listener, and waits up to [`Options::connect_timeout`] for it to accept.
    ///
    /// # Errors
    /// [`Error::NoListener`] if there is none, at once unless [`Options::wait_for_listener`] is set.
    /// [`Error::TimedOut`] if it does not accept in time, [`Error::PermissionDenied`] if it is closed
    /// to this user, and [`Error::Protocol`] if it speaks another transport.
    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self>;

    /// Begins what [`connect`](Self::connect) does, and never waits. A host name is looked up on a
    /// thread of its own.
    ///
    /// # Errors
    /// The default gives [`Error::Unsupported`].
    fn start_connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Connecting<Self>> {
        let _ = (address, options);
        Err(readiness::cannot_arm(Self::INFO.name))
    }

    /// [`INFO`](Self::INFO), or that of the transport behind one that was chosen at run time.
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

    /// Waits for the next message until `deadline`, and lends it until the next call.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv), and [`Error::TimedOut`], which loses nothing.
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]>;

    /// The half that [`reserve`](Self::reserve) and the other ways to send go to. The default knows
    /// only [`send_by`](Self::send_by), so return your own to lend memory, or to send batches or
    /// descriptors.
    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        Plain::of(self)
    }

    /// The half that [`recv_into`](Self::recv_into) and the other ways to receive go to. The default
    /// knows only [`recv_by`](Self::recv_by).
    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        Plain::of(self)
    }

    crate::send_calls!(derived);
    crate::recv_calls!(derived);

    /// Who the peer is. The answer comes from the kernel, and never from what the peer says.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the two sides met over a Unix socket.
    fn peer_credentials(&self) -> Result<Credentials> {
        Controls::default().peer_credentials()
    }

    /// A handle with which another thread ends this connection, and any call that waits on it. It
    /// keeps working after a [`split`](Self::split).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the transport's waits cannot be interrupted.
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        Controls::default().shutdown_handle()
    }

    /// Says whether a receive or a send can go on now, and if not, asks the peer for a wake-up and
    /// names what to sleep on. See [`readiness`] for the rules and an example.
    ///
    /// # Errors
    /// A transport that is not [pollable](Info::pollable) gives [`Error::Unsupported`].
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.recv_half().arm(),
            Interest::Send => self.send_half().arm(),
        }
    }

    /// A look at what [`arm`](Self::arm) would say, with no system call and no request for a
    /// wake-up.
    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        match interest {
            Interest::Recv => self.recv_half().ready_hint(),
            Interest::Send => self.send_half().ready_hint(),
        }
    }

    /// Begins to close, and says whether [`close`](Self::close) would now return at once. Only TCP
    /// has anything to wait for, and no descriptor tells when that ends, so ask again after a
    /// millisecond or so. Do not send or receive afterwards.
    fn try_close(&mut self) -> Result<bool> {
        self.send_half().try_close()
    }

    /// Closes the connection as dropping it does, but reports errors.
    ///
    /// # Errors
    /// [`Error::TimedOut`] if TCP or QUIC cannot deliver the last messages in time.
    fn close(self) -> Result<()> {
        Ok(())
    }

    /// Splits the connection, so that one thread can send while another receives.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the transport has no halves. The connection is then closed.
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
    /// The child comes first in the pair so that `let (child, connection) = …` drops the
    /// connection first, which tells the child to end.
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

/// A claimed address that clients connect to. Dropping it frees the address; the connections that
/// it accepted live on.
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

    /// Where clients reach it, with the port that was bound.
    fn endpoint(&self) -> &Endpoint;

    /// Waits until `deadline` for a client to finish its handshake. A client that is silent, sends
    /// garbage or speaks another transport is passed over and holds nobody up.
    /// [`Options::on_refusal`] tells of those that are refused.
    ///
    /// # Errors
    /// [`Error::TimedOut`], which loses no client. [`Error::Io`] if the process has run out of
    /// descriptors or memory; the client waits for the next call, so pause and try again.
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

    /// A handle with which another thread ends `accept`, which then gives [`Error::Disconnected`].
    /// In an event loop of your own, ask for it before the first [`arm`](Self::arm).
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the listener's waits cannot be interrupted.
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        Controls::default().shutdown_handle()
    }

    /// Says whether [`try_accept`](Self::try_accept) has something to do, and what to sleep on if
    /// not. See [`Transport::arm`].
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
