//! Opens a [`Wire`] for a transport of the registry.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use ipc_core::{AsyncTransport, Child, Deadline, Endpoint, Listener, Options, Result, Transport};
use ipc_transports::registry::{AsyncVisitor, Entry, Visitor};

use crate::asynchronous;
use crate::control::Mode;
use crate::wire::{Blocking, Wire};

/// A way to get a connection.
#[allow(missing_debug_implementations, reason = "it holds a closure")]
pub enum Way<'a> {
    /// Starts this command as a child, which is put in the second field. Blocking modes only.
    Spawn(&'a mut Command, &'a mut Option<Child>),
    /// Connects to the parent that used [`Way::Spawn`].
    Parent,
    /// Connects to a listener at this address.
    Connect(&'a OsStr),
    /// Listens at this address, tells the closure where, and accepts one client by the deadline.
    Accept(&'a OsStr, Deadline, &'a mut dyn FnMut(&Endpoint) -> Result<()>),
}

/// Opens a connection over the transport of `entry`, with default options.
pub fn open(entry: &Entry, mode: Mode, way: Way<'_>) -> Result<Box<dyn Wire>> {
    open_certified(entry, mode, way, None)
}

/// The same with the user's certificates, if any. This is the one place that compiles the timed
/// loop for every transport.
pub(crate) fn open_certified(
    entry: &Entry,
    mode: Mode,
    way: Way<'_>,
    certificates: Option<&Path>,
) -> Result<Box<dyn Wire>> {
    let mut options = Options::default().wait(mode.wait());
    if let Some(folder) = certificates {
        options = options.certificates(folder);
    }
    let opening = Opening { way, options };
    match mode {
        Mode::Blocking(_) => entry.visit(opening)?,
        Mode::Async => entry.visit_async(opening)?,
    }
}

struct Opening<'a> {
    way: Way<'a>,
    options: Options,
}

impl Visitor for Opening<'_> {
    type Output = Result<Box<dyn Wire>>;

    fn visit<T: Transport + 'static>(self) -> Self::Output {
        Ok(Blocking::boxed(match self.way {
            Way::Spawn(command, started) => {
                let (child, connection) = T::spawn(command, &self.options)?;
                *started = Some(child);
                connection
            }
            Way::Parent => T::connect_parent(&self.options)?,
            Way::Connect(address) => T::connect(address, &self.options)?,
            Way::Accept(address, deadline, listening) => {
                let mut listener = T::listen(address, &self.options)?;
                listening(listener.endpoint())?;
                listener.accept_by(deadline)?
            }
        }))
    }
}

impl AsyncVisitor for Opening<'_> {
    type Output = Result<Box<dyn Wire>>;

    fn visit<T: AsyncTransport>(self) -> Self::Output {
        match self.way {
            Way::Connect(address) => asynchronous::connect::<T>(address),
            Way::Accept(address, deadline, listening) => {
                asynchronous::accept_one::<T>(address, deadline, listening)
            }
            Way::Spawn(..) | Way::Parent => {
                Err(ipc_core::Error::unsupported("an async connection needs an address"))
            }
        }
    }
}
