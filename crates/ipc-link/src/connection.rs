//! The one type of connection. A transport supplies how it is opened, and its two halves.

use std::ffi::OsStr;
use std::fmt;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::process::Command;

use ipc_core::half::{Controls, RecvHalf, SendHalf};
use ipc_core::readiness::{Connecting, cannot_arm};
use ipc_core::{Child, Credentials, Deadline, Info, Listener, Options, Receiver, Result};
use ipc_core::{Interest, Readiness, Sender, ShutdownHandle, Transport};

/// The two halves of an open connection.
pub trait Halves {
    /// The sending direction, which may use the receiving one until the connection is split.
    fn send_half(&mut self) -> &mut impl SendHalf;

    /// The receiving direction.
    fn recv_half(&mut self) -> &mut impl RecvHalf;

    /// See [`Transport::split`].
    fn split(self) -> Result<(Sender, Receiver)>;
}

/// Two halves that need nothing of each other.
#[derive(Debug)]
pub struct Duplex<S, R> {
    /// The sending half.
    pub sender: S,
    /// The receiving half.
    pub receiver: R,
}

impl<S: SendHalf + Send + 'static, R: RecvHalf + Send + 'static> Halves for Duplex<S, R> {
    #[inline(always)]
    fn send_half(&mut self) -> &mut impl SendHalf {
        &mut self.sender
    }

    #[inline(always)]
    fn recv_half(&mut self) -> &mut impl RecvHalf {
        &mut self.receiver
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        Ok((Sender::new(self.sender), Receiver::new(self.receiver)))
    }
}

/// How a transport's connections are opened. The items are those of [`Transport`]. A transport
/// whose handshake runs over a stream socket implements [`Rendezvous`](crate::Rendezvous) instead.
#[allow(missing_docs, reason = "`Transport` has the documentation")]
pub trait Mechanism: Sized {
    const INFO: Info;
    type Halves: Halves;
    type Listener: Listener<Transport = Connection<Self>>;

    fn listen(address: &OsStr, options: &Options) -> Result<Self::Listener>;

    fn connect(address: &OsStr, options: &Options) -> Result<Connection<Self>>;

    #[cfg(unix)]
    fn listen_on(_socket: OwnedFd, _: &Options) -> Result<Self::Listener> {
        Err(ipc_core::Error::cannot_inherit(Self::INFO.name))
    }

    fn start_connect(_address: &OsStr, _: &Options) -> Result<Connecting<Connection<Self>>> {
        Err(cannot_arm(Self::INFO.name))
    }

    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Connection<Self>)> {
        ipc_core::default_spawn(command, options)
    }

    fn connect_parent(options: &Options) -> Result<Connection<Self>> {
        ipc_core::default_connect_parent(options)
    }

    fn close(_halves: Self::Halves) -> Result<()> {
        Ok(())
    }
}

/// A connection over the mechanism `M`. Each transport names it by an alias, such as `ShmRing`.
/// See [`Transport`] for its methods.
pub struct Connection<M: Mechanism> {
    halves: M::Halves,
    limit: usize,
    controls: Controls,
}

impl<M: Mechanism> Connection<M> {
    #[doc(hidden)]
    pub fn new(mut halves: M::Halves, controls: Controls) -> Self {
        let limit = halves.send_half().max_message();
        Self { halves, limit, controls }
    }

    /// The connection's halves, for a transport's own tests.
    #[doc(hidden)]
    pub fn halves(&self) -> &M::Halves {
        &self.halves
    }

    /// The connection's halves, for a transport's own tests.
    #[doc(hidden)]
    pub fn halves_mut(&mut self) -> &mut M::Halves {
        &mut self.halves
    }
}

impl<M: Mechanism> Transport for Connection<M> {
    const INFO: Info = M::INFO;
    type Listener = M::Listener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<M::Listener> {
        M::listen(address.as_ref(), options)
    }

    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<M::Listener> {
        M::listen_on(socket, options)
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        M::connect(address.as_ref(), options)
    }

    fn start_connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Connecting<Self>> {
        M::start_connect(address.as_ref(), options)
    }

    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        M::spawn(command, options)
    }

    fn connect_parent(options: &Options) -> Result<Self> {
        M::connect_parent(options)
    }

    #[inline]
    fn max_message(&self) -> usize {
        self.limit
    }

    #[inline(always)]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.halves.send_half().send_by(message, deadline)
    }

    #[inline(always)]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.halves.recv_half().recv_by(deadline)
    }

    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        self.halves.send_half()
    }

    #[inline(always)]
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        self.halves.recv_half()
    }

    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            _ if cfg!(unix) && !M::INFO.pollable => Err(cannot_arm(M::INFO.name)),
            Interest::Recv => self.halves.recv_half().arm(),
            Interest::Send => self.halves.send_half().arm(),
        }
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.controls.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.controls.shutdown_handle()
    }

    fn close(self) -> Result<()> {
        M::close(self.halves)
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        let (sender, receiver) = self.halves.split()?;
        Ok((sender.with_controls(self.controls.clone()), receiver.with_controls(self.controls)))
    }
}

impl<M: Mechanism> fmt::Debug for Connection<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&M::INFO.name).finish()
    }
}
