//! One type for a transport that was chosen at run time.

#![allow(dead_code, reason = "a build may have no transport at all")]

use std::ffi::OsStr;
use std::fmt;
use std::process::Command;

use ipc_core::{AddressKind, Child, Deadline, Endpoint, Error, Info, Listener, Options};
use ipc_core::{Receiver, Result, Sender, Transport};

/// A connection over any transport. As a [`Transport`], its address is `NAME:ADDRESS`.
pub struct AnyTransport(Box<dyn DynTransport>);

/// A listener for any transport.
pub struct AnyListener(Box<dyn DynListener>);

impl AnyTransport {
    /// The transport behind this connection.
    pub fn info(&self) -> Info {
        self.0.info()
    }

    fn new(connection: impl Transport + Send + 'static) -> Self {
        Self(Box::new(connection))
    }
}

impl Transport for AnyTransport {
    const INFO: Info = Info::new("any", "chosen at run time", AddressKind::Endpoint);

    type Listener = AnyListener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<AnyListener> {
        crate::listen(text(address.as_ref())?, options)
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        crate::connect(text(address.as_ref())?, options)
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

impl Listener for AnyListener {
    type Transport = AnyTransport;

    fn endpoint(&self) -> &Endpoint {
        self.0.location()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<AnyTransport> {
        self.0.next(deadline)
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
    pub(crate) connect: fn(&OsStr, &Options) -> Result<AnyTransport>,
    pub(crate) spawn: fn(&mut Command, &Options) -> Result<(Child, AnyTransport)>,
    pub(crate) connect_parent: fn(&Options) -> Result<AnyTransport>,
}

impl Opener {
    pub(crate) fn of<T: Transport<Listener: Send> + Send + 'static>() -> Self {
        Self {
            info: T::INFO,
            listen: |address, options| Ok(AnyListener(Box::new(T::listen(address, options)?))),
            connect: |address, options| T::connect(address, options).map(AnyTransport::new),
            spawn: |command, options| {
                let (child, connection) = T::spawn(command, options)?;
                Ok((child, AnyTransport::new(connection)))
            },
            connect_parent: |options| T::connect_parent(options).map(AnyTransport::new),
        }
    }
}

type DynFill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Option<usize>;

/// The part of [`Transport`] that can stand behind a pointer.
trait DynTransport: Send {
    fn info(&self) -> Info;
    fn limit(&self) -> usize;
    fn put(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;
    fn get(&mut self, deadline: Deadline) -> Result<&[u8]>;
    fn write(&mut self, capacity: usize, deadline: Deadline, fill: DynFill<'_>) -> Result<()>;
    fn end(self: Box<Self>) -> Result<()>;
    fn halves(self: Box<Self>) -> Result<(Sender, Receiver)>;
}

impl<T: Transport + Send> DynTransport for T {
    fn info(&self) -> Info {
        T::INFO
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
}

impl<L: Listener<Transport: Send + 'static> + Send> DynListener for L {
    fn location(&self) -> &Endpoint {
        self.endpoint()
    }

    fn next(&mut self, deadline: Deadline) -> Result<AnyTransport> {
        self.accept_by(deadline).map(AnyTransport::new)
    }
}
