//! One type for a transport that was chosen at run time.

#![allow(dead_code, reason = "a build may have no transport at all")]

use std::ffi::OsStr;
use std::fmt;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;

use ipc_core::readiness::{Connecting, Hint, SendStep};
use ipc_core::{AddressKind, Child, Deadline, Endpoint, Error, Info, Interest, Listener, Options};
use ipc_core::{
    Credentials, Message, Readiness, Receiver, Result, Sender, ShutdownHandle, Transport,
};

/// A connection over any transport. As a [`Transport`], its address is `NAME:ADDRESS`.
pub struct AnyTransport(Box<dyn DynTransport>);

/// A listener for any transport.
pub struct AnyListener(Box<dyn DynListener>);

impl AnyTransport {
    /// The transport behind this connection.
    pub fn info(&self) -> Info {
        self.0.about()
    }

    /// Hides the type of `connection`, which may be of a transport of your own. This is how
    /// connections of several types get into one wait set.
    pub fn new(connection: impl Transport + Send + 'static) -> Self {
        Self(Box::new(connection))
    }
}

impl Transport for AnyTransport {
    const INFO: Info = Info::new("any", "chosen at run time", AddressKind::Endpoint);

    type Listener = AnyListener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<AnyListener> {
        crate::listen(text(address.as_ref())?, options)
    }

    #[cfg(unix)]
    fn listen_on(_: OwnedFd, _: &Options) -> Result<AnyListener> {
        Err(Error::unsupported("no transport was named; call `ipc_transports::listen_on`"))
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        crate::connect(text(address.as_ref())?, options)
    }

    fn start_connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Connecting<Self>> {
        let endpoint: Endpoint = text(address.as_ref())?.parse()?;
        let opener = crate::registry::find(endpoint.transport())?.opener()?;
        (opener.start_connect)(endpoint.address(), options)
    }

    fn info(&self) -> Info {
        self.0.about()
    }

    fn max_message(&self) -> usize {
        self.0.limit()
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.put(message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.get(deadline)
    }

    fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        let mut fill = Some(fill);
        self.0.write(capacity, deadline, &mut |bytes| fill.take()?(bytes))
    }

    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.0.batch(messages)
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.0.copy(buffer, deadline)
    }

    fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        mut each: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        self.0.pieces(deadline, &mut each)
    }

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.0.keep(deadline)
    }

    #[cfg(unix)]
    fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.0.put_fds(message, fds, deadline)
    }

    #[cfg(unix)]
    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        self.0.get_fds(fds, deadline)
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.0.credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.0.stopper()
    }

    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        self.0.readiness(interest)
    }

    #[inline]
    fn ready_hint(&mut self, interest: Interest) -> Hint {
        self.0.hint(interest)
    }

    #[inline]
    fn linger_for_answer(&mut self) {
        self.0.linger();
    }

    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        self.0.step(messages, step)
    }

    fn try_close(&mut self) -> Result<bool> {
        self.0.try_end()
    }

    fn close(self) -> Result<()> {
        self.0.end()
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        self.0.halves()
    }

    fn spawn(_: &mut Command, _: &Options) -> Result<(Child, Self)> {
        Err(Error::unsupported("no transport was named; call `ipc_transports::spawn`"))
    }

    fn connect_parent(options: &Options) -> Result<Self> {
        crate::connect_parent(options)
    }
}

fn text(endpoint: &OsStr) -> Result<&str> {
    endpoint.to_str().ok_or_else(|| {
        Error::invalid_address(format_args!("{endpoint:?}"), "an endpoint must be valid UTF-8")
    })
}

impl AnyListener {
    /// Hides the type of `listener`, and of the connections that it accepts.
    pub fn new(listener: impl Listener<Transport: Send + 'static> + Send + 'static) -> Self {
        Self(Box::new(listener))
    }
}

impl Listener for AnyListener {
    type Transport = AnyTransport;

    fn endpoint(&self) -> &Endpoint {
        self.0.location()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<AnyTransport> {
        self.0.next(deadline)
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.0.stopper()
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.0.readiness()
    }
}

impl fmt::Debug for AnyTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyTransport").field(&self.info().name).finish()
    }
}

impl fmt::Debug for AnyListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AnyListener").field(self.endpoint()).finish()
    }
}

/// One transport's ways to open a connection, with its type erased.
#[derive(Debug)]
pub(crate) struct Opener {
    pub(crate) info: Info,
    pub(crate) listen: fn(&OsStr, &Options) -> Result<AnyListener>,
    #[cfg(unix)]
    pub(crate) listen_on: fn(OwnedFd, &Options) -> Result<AnyListener>,
    pub(crate) connect: fn(&OsStr, &Options) -> Result<AnyTransport>,
    pub(crate) start_connect: fn(&OsStr, &Options) -> Result<Connecting<AnyTransport>>,
    pub(crate) spawn: fn(&mut Command, &Options) -> Result<(Child, AnyTransport)>,
    pub(crate) connect_parent: fn(&Options) -> Result<AnyTransport>,
}

impl Opener {
    pub(crate) fn of<T: Transport<Listener: Send> + Send + 'static>() -> Self {
        Self {
            info: T::INFO,
            listen: |address, options| T::listen(address, options).map(AnyListener::new),
            #[cfg(unix)]
            listen_on: |socket, options| T::listen_on(socket, options).map(AnyListener::new),
            connect: |address, options| T::connect(address, options).map(AnyTransport::new),
            start_connect: |address, options| {
                Ok(T::start_connect(address, options)?.map(AnyTransport::new))
            },
            spawn: |command, options| {
                let (child, connection) = T::spawn(command, options)?;
                Ok((child, AnyTransport::new(connection)))
            },
            connect_parent: |options| T::connect_parent(options).map(AnyTransport::new),
        }
    }
}

type DynFill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Option<usize>;
type DynEach<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// The part of [`Transport`] that can stand behind a pointer.
trait DynTransport: Send {
    fn about(&self) -> Info;
    fn limit(&self) -> usize;
    fn put(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
    fn get(&mut self, deadline: Deadline) -> Result<&[u8]>;
    fn write(&mut self, capacity: usize, deadline: Deadline, fill: DynFill<'_>) -> Result<()>;
    fn batch(&mut self, messages: &[&[u8]]) -> Result<()>;
    fn copy(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()>;
    fn pieces(&mut self, deadline: Deadline, each: DynEach<'_>) -> Result<usize>;
    fn keep(&mut self, deadline: Deadline) -> Result<Message>;
    #[cfg(unix)]
    fn put_fds(&mut self, message: &[u8], fds: &[BorrowedFd<'_>], deadline: Deadline)
    -> Result<()>;
    #[cfg(unix)]
    fn get_fds(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]>;
    fn credentials(&self) -> Result<Credentials>;
    fn stopper(&self) -> Result<ShutdownHandle>;
    fn readiness(&mut self, interest: Interest) -> Result<Readiness<'_>>;
    fn hint(&mut self, interest: Interest) -> Hint;
    fn linger(&mut self);
    fn step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize>;
    fn try_end(&mut self) -> Result<bool>;
    fn end(self: Box<Self>) -> Result<()>;
    fn halves(self: Box<Self>) -> Result<(Sender, Receiver)>;
}

impl<T: Transport + Send> DynTransport for T {
    fn about(&self) -> Info {
        self.info()
    }

    fn limit(&self) -> usize {
        self.max_message()
    }

    fn put(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_by(message, deadline)
    }

    fn get(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.recv_by(deadline)
    }

    fn write(&mut self, capacity: usize, deadline: Deadline, fill: DynFill<'_>) -> Result<()> {
        self.send_up_to_by(capacity, deadline, fill)
    }

    fn batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.send_batch(messages)
    }

    fn copy(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.recv_into_by(buffer, deadline)
    }

    fn pieces(&mut self, deadline: Deadline, each: DynEach<'_>) -> Result<usize> {
        self.recv_pieces_by(deadline, each)
    }

    fn keep(&mut self, deadline: Deadline) -> Result<Message> {
        self.recv_owned_by(deadline)
    }

    #[cfg(unix)]
    fn put_fds(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.send_with_fds_by(message, fds, deadline)
    }

    #[cfg(unix)]
    fn get_fds(&mut self, fds: &mut Vec<OwnedFd>, deadline: Deadline) -> Result<&[u8]> {
        self.recv_with_fds_by(fds, deadline)
    }

    fn credentials(&self) -> Result<Credentials> {
        self.peer_credentials()
    }

    fn stopper(&self) -> Result<ShutdownHandle> {
        self.shutdown_handle()
    }

    fn readiness(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        self.arm(interest)
    }

    fn hint(&mut self, interest: Interest) -> Hint {
        self.ready_hint(interest)
    }

    fn linger(&mut self) {
        self.linger_for_answer();
    }

    fn step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        self.send_step(messages, step)
    }

    fn try_end(&mut self) -> Result<bool> {
        self.try_close()
    }

    fn end(self: Box<Self>) -> Result<()> {
        self.close()
    }

    fn halves(self: Box<Self>) -> Result<(Sender, Receiver)> {
        self.split()
    }
}

/// The same for [`Listener`].
trait DynListener: Send {
    fn location(&self) -> &Endpoint;
    fn next(&mut self, deadline: Deadline) -> Result<AnyTransport>;
    fn stopper(&self) -> Result<ShutdownHandle>;
    fn readiness(&mut self) -> Result<Readiness<'_>>;
}

impl<L: Listener<Transport: Send + 'static> + Send> DynListener for L {
    fn location(&self) -> &Endpoint {
        self.endpoint()
    }

    fn next(&mut self, deadline: Deadline) -> Result<AnyTransport> {
        self.accept_by(deadline).map(AnyTransport::new)
    }

    fn stopper(&self) -> Result<ShutdownHandle> {
        self.shutdown_handle()
    }

    fn readiness(&mut self) -> Result<Readiness<'_>> {
        self.arm()
    }
}
