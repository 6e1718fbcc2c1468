//! The two traits that every transport implements.

use std::ffi::OsStr;
use std::process::Command;
use std::time::Duration;

use crate::error::unless_timed_out;
use crate::{Child, Deadline, Endpoint, Error, Info, Options, Receiver, Result, Sender};
use crate::{child, fill};

/// A connection to one other process, which keeps [the delivery contract](crate).
///
/// An implementation supplies the items without a default and gets the rest. Dropping a
/// connection closes it: the peer receives all that was sent, then [`Error::Disconnected`].
///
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
    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener>;

    /// Connects to a listener, and waits up to [`Options::connect_timeout`] for it to accept.
    /// Fails at once with [`Error::NoListener`] if there is none.
    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self>;

    /// The longest message in bytes: the smaller of the two sides' limits.
    fn max_message(&self) -> usize;

    /// Sends `message`, waiting for room until `deadline`. After a timeout it is never delivered.
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;

    /// Waits for the next message until `deadline`, and lends it until the next call.
    /// A timeout loses nothing.
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]>;

    /// Lends `capacity` bytes to `fill`, and sends as many as it returns, or nothing for `None`,
    /// waiting for room until `deadline`. A length past `capacity` gets [`Error::TooLarge`]. This
    /// is the general form of [`send_with`](Self::send_with) and [`send_up_to`](Self::send_up_to).
    ///
    /// A transport that lends a private buffer calls `fill` before it waits, so `fill` may have run
    /// even though the call times out.
    ///
    /// The default allocates a buffer for each call; a transport overrides it to lend its own.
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
    #[inline]
    fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_by(message, Deadline::NEVER)
    }

    /// Sends `message`, waiting for room for at most `timeout`.
    #[inline]
    fn send_timeout(&mut self, message: &[u8], timeout: Duration) -> Result<()> {
        self.send_by(message, Deadline::after(timeout))
    }

    /// Sends `message` if there is room now, and says whether it did.
    ///
    /// Trying the same message again makes progress even if it is larger than the channel.
    #[inline]
    fn try_send(&mut self, message: &[u8]) -> Result<bool> {
        Ok(unless_timed_out(self.send_by(message, Deadline::NOW))?.is_some())
    }

    /// Sends `len` bytes that `fill` writes in place, which saves a copy in shared memory.
    ///
    /// The bytes are 8-byte aligned, and may hold this connection's earlier messages.
    ///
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

    /// Waits for the next message, and lends it until the next call.
    ///
    /// Bytes lent from shared memory trust the peer not to rewrite them. With a peer that you do
    /// not trust, use [`recv_into`](Self::recv_into).
    #[inline(always)]
    fn recv(&mut self) -> Result<&[u8]> {
        self.recv_by(Deadline::NEVER)
    }

    /// Like [`recv`](Self::recv), waiting for at most `timeout`.
    #[inline]
    fn recv_timeout(&mut self, timeout: Duration) -> Result<&[u8]> {
        self.recv_by(Deadline::after(timeout))
    }

    /// The next message if all of it is here now.
    ///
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

    /// Waits for the next message, and replaces the contents of `buffer` with it: the way to keep
    /// or echo a message.
    #[inline]
    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        fill::replace(buffer, self.recv()?);
        Ok(())
    }

    /// Closes the connection as dropping it does, and reports what a drop would hide.
    fn close(self) -> Result<()> {
        Ok(())
    }

    /// Splits the connection, so that one thread can send while another receives.
    ///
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
    /// [`connect_parent`](Self::connect_parent). A child that ends first gives
    /// [`Error::ChildExited`].
    ///
    /// The child comes first in the pair so that `let (child, connection) = …` drops the
    /// connection first, which tells the child to end.
    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        child::spawn(command, options)
    }

    /// Connects to the parent that started this process with [`spawn`](Self::spawn).
    ///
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
    fn accept_by(&mut self, deadline: Deadline) -> Result<Self::Transport>;

    /// Waits for the next client for as long as it takes.
    fn accept(&mut self) -> Result<Self::Transport> {
        self.accept_by(Deadline::NEVER)
    }

    /// Waits for the next client for at most `timeout`.
    fn accept_timeout(&mut self, timeout: Duration) -> Result<Self::Transport> {
        self.accept_by(Deadline::after(timeout))
    }
}
