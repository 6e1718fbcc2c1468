//! The two traits that every transport implements.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;
use std::time::Duration;

use crate::controls::Controls;
use crate::error::unless_timed_out;
use crate::readiness::{self, Connecting, Hint, Interest, Readiness, SendStep};
use crate::{Child, Deadline, Endpoint, Error, Info, Options, Receiver, Result, Sender};
use crate::{Credentials, Message, ShutdownHandle, child, fill};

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

    /// Lends `capacity` bytes to `fill`, and sends as many as it returns, or nothing for `None`,
    /// waiting for room until `deadline`. A length past `capacity` gets [`Error::TooLarge`]. This
    /// is the general form of [`send_with`](Self::send_with) and [`send_up_to`](Self::send_up_to).
    ///
    /// A transport that lends a private buffer calls `fill` before it waits, so `fill` may have run
    /// even though the call times out.
    ///
    /// The default allocates a buffer for each call; a transport overrides it to lend its own.
    ///
    /// # Errors
    /// As for [`send_by`](Self::send_by).
    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        Error::check_size(capacity, self.max_message())?;
        fill::through_buffer(capacity, fill, |message| self.send_by(message, deadline))
    }

    /// Sends `message`, waiting for room for as long as it takes.
    ///
    /// Success means that the channel has the message, and not that the peer has read it.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if it is longer than [`max_message`](Self::max_message), after which the
    /// connection still works. [`Error::Disconnected`] if the peer has gone.
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_by(message, Deadline::NEVER)
    }

    /// Like [`send_by`](Self::send_by), waiting for room for at most `timeout`.
    #[inline]
    fn send_timeout(&mut self, message: &[u8], timeout: Duration) -> Result<()> {
        self.send_by(message, Deadline::after(timeout))
    }

    /// Sends `message` if there is room now, and says whether it did.
    ///
    /// Trying the same message again makes progress even if it is larger than the channel.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    #[inline]
    fn try_send(&mut self, message: &[u8]) -> Result<bool> {
        Ok(unless_timed_out(self.send_by(message, Deadline::NOW))?.is_some())
    }

    /// Sends `len` bytes that `fill` writes in place, which saves a copy in shared memory.
    ///
    /// The bytes are 8-byte aligned, and may hold this connection's earlier messages, so write them
    /// all, or use [`send_up_to`](Self::send_up_to). With a peer that is not
    /// [trusted](Options::trust_peer), they are private and are copied.
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    ///
    /// # Examples
    /// ```
    /// # fn demo(mut peer: impl ipc_core::Transport) -> ipc_core::Result<()> {
    /// peer.send_with(1920 * 1080, |pixels| pixels.fill(0x80))
    /// # }
    /// ```
    #[inline(always)]
    fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.send_up_to_by(len, Deadline::NEVER, fill::whole(fill))
    }

    /// Like [`send_with`](Self::send_with), for a serialiser: `fill` returns how many of the
    /// `capacity` bytes it wrote. If it fails, nothing is sent.
    ///
    /// # Examples
    /// ```
    /// use std::io::{self, Read};
    ///
    /// fn send_a_block(mut file: impl Read, peer: &mut impl ipc_core::Transport) -> io::Result<()> {
    ///     peer.send_up_to(64 << 10, |bytes| file.read(bytes))
    /// }
    /// ```
    #[inline]
    fn send_up_to<E: From<Error>>(
        &mut self,
        capacity: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        self.send_up_to_by(capacity, Deadline::NEVER, fill::fallible(fill, &mut outcome))?;
        outcome
    }

    /// Sends each of `messages` as a message of its own, with as few system calls or wake-ups as
    /// the transport allows. It waits for room for as long as it takes.
    ///
    /// # Errors
    /// If any message is past the limit, this gives [`Error::TooLarge`] and sends none. After any
    /// other error, the peer receives some of the first messages, each of them whole.
    ///
    /// # Examples
    /// ```
    /// # fn demo(mut peer: impl ipc_core::Transport) -> ipc_core::Result<()> {
    /// peer.send_batch(&[b"one".as_slice(), b"two"])
    /// # }
    /// ```
    #[inline]
    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        Error::check_batch(messages, self.max_message())?;
        messages.iter().try_for_each(|message| self.send(message))
    }

    /// Waits for the next message, and lends it until the next call.
    ///
    /// The bytes lie in shared memory only if the peer is [trusted](Options::trust_peer).
    ///
    /// # Errors
    /// [`Error::Disconnected`] once the peer has gone and all that it sent has been received.
    /// [`Error::Protocol`] if the peer breaks the protocol; drop the connection then.
    #[inline(always)]
    fn recv(&mut self) -> Result<&[u8]> {
        self.recv_by(Deadline::NEVER)
    }

    /// Like [`recv_by`](Self::recv_by), waiting for at most `timeout`.
    #[inline]
    fn recv_timeout(&mut self, timeout: Duration) -> Result<&[u8]> {
        self.recv_by(Deadline::after(timeout))
    }

    /// Like [`recv`](Self::recv), but returns `None` unless a whole message is here now.
    ///
    /// # Examples
    /// ```
    /// # fn demo(mut peer: impl ipc_core::Transport) -> ipc_core::Result<()> {
    /// while let Some(message) = peer.try_recv()? {
    ///     println!("{} bytes", message.len());
    /// }
    /// # Ok(()) }
    /// ```
    #[inline]
    fn try_recv(&mut self) -> Result<Option<&[u8]>> {
        unless_timed_out(self.recv_by(Deadline::NOW))
    }

    /// Waits for the next message, and replaces the contents of `buffer` with a copy of it.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv). After an error, `buffer` is as it was, or empty if a long
    /// message had begun to arrive.
    #[inline]
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        self.recv_into_by(buffer, Deadline::NEVER)
    }

    /// Like [`recv_into`](Self::recv_into), waiting until `deadline`. A timeout loses nothing.
    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        fill::replace(buffer, self.recv_by(deadline)?)
    }

    /// Waits for the next message, shows its bytes to `each` in order, and returns its length.
    /// `each` gets a piece and that piece's offset in the message, and is called at least once.
    ///
    /// `shm_ring` shows the pieces of a long message while the peer's [`send`](Self::send) still
    /// copies the rest, so the two sides work at the same time. Other transports show one piece.
    /// The pieces are lent as those of [`recv`](Self::recv) are.
    ///
    /// # Errors
    /// This is the one call that can show part of a message: only `Ok` says that it was whole. If
    /// the sender dies in the middle, this gives [`Error::Disconnected`], and no other call
    /// delivers any of that message.
    ///
    /// # Examples
    /// ```
    /// # fn demo(mut peer: impl ipc_core::Transport) -> ipc_core::Result<()> {
    /// let mut lines = 0;
    /// let len = peer.recv_pieces(|_offset, piece| {
    ///     lines += piece.iter().filter(|&&byte| byte == b'\n').count();
    /// })?;
    /// println!("{lines} lines in {len} bytes");
    /// # Ok(()) }
    /// ```
    #[inline]
    fn recv_pieces(&mut self, each: impl FnMut(usize, &[u8])) -> Result<usize> {
        self.recv_pieces_by(Deadline::NEVER, each)
    }

    /// Like [`recv_pieces`](Self::recv_pieces), waiting until `deadline`. A timeout loses nothing:
    /// the next call begins the same message again at offset 0.
    #[inline]
    fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        each: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        Ok(fill::one_piece(self.recv_by(deadline)?, each))
    }

    /// Waits for the next message, and returns it to keep. It can move to another thread and
    /// outlive the connection, and holding any number of them never stalls the sender.
    ///
    /// `shm_ring` lends a trusted peer's long message without a copy while it has buffers to spare.
    /// Every other message is a copy.
    ///
    /// # Errors
    /// As for [`recv`](Self::recv).
    ///
    /// # Examples
    /// ```
    /// # fn demo(mut peer: impl ipc_core::Transport) -> ipc_core::Result<()> {
    /// let frame = peer.recv_owned()?;
    /// std::thread::spawn(move || println!("{} bytes", frame.len()));
    /// # Ok(()) }
    /// ```
    #[inline]
    fn recv_owned(&mut self) -> Result<Message> {
        self.recv_owned_by(Deadline::NEVER)
    }

    /// Like [`recv_owned`](Self::recv_owned), waiting until `deadline`. A timeout loses nothing.
    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        fill::owned(|buffer| self.recv_into_by(buffer, deadline))
    }

    /// Sends `message` together with copies of up to [`MAX_FDS`](crate::MAX_FDS) descriptors.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the transport or the peer cannot
    /// [pass descriptors](Info::passes_fds), and [`Error::Io`] if there are too many, in this call
    /// or unreceived. Nothing is sent then, and the connection still works.
    ///
    /// # Examples
    /// ```
    /// use std::os::fd::AsFd;
    ///
    /// # fn demo(mut peer: impl ipc_core::Transport, file: std::fs::File) -> ipc_core::Result<()> {
    /// peer.send_with_fds(b"frame", &[file.as_fd()])
    /// # }
    /// ```
    #[cfg(unix)]
    fn send_with_fds(&mut self, message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()> {
        self.send_with_fds_by(message, fds, Deadline::NEVER)
    }

    /// Like [`send_with_fds`](Self::send_with_fds), waiting for room until `deadline`. After a
    /// timeout neither the message nor the descriptors are delivered.
    #[cfg(unix)]
    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        let _ = (message, fds, deadline);
        Err(Error::cannot_pass_fds())
    }

    /// Like [`recv`](Self::recv), and replaces the contents of `fds` with the descriptors that were
    /// sent with the message. They are close-on-exec. Every other way to receive closes them.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the transport cannot [pass descriptors](Info::passes_fds).
    /// [`Error::Io`] if this process cannot open that many more: on Linux the message then waits for
    /// the next call.
    #[cfg(unix)]
    fn recv_with_fds(&mut self, fds: &mut Vec<OwnedFd>) -> Result<&[u8]> {
        self.recv_with_fds_by(fds, Deadline::NEVER)
    }

    /// Like [`recv_with_fds`](Self::recv_with_fds), waiting until `deadline`. A timeout loses
    /// nothing.
    #[cfg(unix)]
    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        let _ = (fds, deadline);
        Err(Error::cannot_pass_fds())
    }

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
        let _ = interest;
        Err(readiness::cannot_arm(Self::INFO.name))
    }

    /// A look at what [`arm`](Self::arm) would say, with no system call and no request for a
    /// wake-up.
    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        let _ = interest;
        Hint::Unknown
    }

    /// Spins for a few microseconds at most, if an answer to the last message is due. A loop with
    /// nothing else to do calls it before `ready_hint`, because looking too early delays the answer.
    #[doc(hidden)]
    #[inline]
    fn linger_for_answer(&mut self) {}

    /// Sends as much of `messages` as it can without waiting or taking long, and returns how many
    /// have gone whole. If some remain, wait for [`Interest::Send`] and continue with them.
    ///
    /// This is the way for an event loop to send long messages. Repeating
    /// [`try_send`](Self::try_send) works too, but that must compare what it has sent so far each
    /// time, to know that the message is the same.
    ///
    /// # Errors
    /// If any message is past the limit, [`SendStep::Start`] gives [`Error::TooLarge`] and sends
    /// none.
    ///
    /// # Examples
    /// ```
    /// use ipc_core::readiness::SendStep;
    ///
    /// # fn demo<T: ipc_core::Transport>(mut peer: T, frame: &[u8], wait_for_room: fn(&mut T))
    /// # -> ipc_core::Result<()> {
    /// let mut step = SendStep::Start;
    /// while peer.send_step(&[frame], step)? == 0 {
    ///     wait_for_room(&mut peer);
    ///     step = SendStep::Continue;
    /// }
    /// # Ok(()) }
    /// ```
    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        step.each(messages, self.max_message(), |message, step| {
            Ok(step != SendStep::Abandon && self.try_send(message)?)
        })
    }

    /// Begins to close, and says whether [`close`](Self::close) would now return at once. Only TCP
    /// has anything to wait for, and no descriptor tells when that ends, so ask again after a
    /// millisecond or so. Do not send or receive afterwards.
    fn try_close(&mut self) -> Result<bool> {
        Ok(true)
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
        child::spawn(command, options)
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
        child::connect_parent(options)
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

    #[inline]
    fn linger_for_answer(&mut self) {
        Transport::linger_for_answer(self);
    }
}
