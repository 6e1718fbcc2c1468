//! Opens a [`Wire`] or a [`Server`]. This is the one place that compiles the timed loops for each
//! transport, whether it is in the registry or comes from another crate.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use ipc_core::{AsyncTransport, Child, Info, Options, Result, Transport};
use ipc_transports::AnyTransport;
use ipc_transports::registry::{AsyncVisitor, Entry, Visitor};
use serde::{Deserialize, Serialize};

use crate::asynchronous;
use crate::control::Mode;
use crate::server::{self, Server};
use crate::way::{Accepting, Way};
use crate::wire::{self, Blocking, Wire};

/// What is settled when a connection is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Form {
    /// Blocking or async.
    pub mode: Mode,
    /// Whether it is split into halves.
    pub split: bool,
}

/// A transport that is chosen at run time.
pub trait Opener {
    /// Its loops for `mode`.
    ///
    /// # Errors
    /// Gives [`Unsupported`](ipc_core::Error::Unsupported) if it lacks that form, or this build lacks the transport.
    fn loops(&self, mode: Mode) -> Result<Loops>;

    /// Its name in the registry, if its halves come from the type that is opened by that name.
    fn splits_by_name(&self) -> Option<&str> {
        None
    }

    /// Opens a connection, with default options apart from trust, the wait mode and the `certificates`.
    fn open(&self, form: Form, way: Way<'_>, certificates: Option<&Path>) -> Result<Box<dyn Wire>> {
        let mut options = options(form.mode);
        if let Some(folder) = certificates {
            options = options.certificates(folder);
        }
        match (form, self.splits_by_name()) {
            (Form { mode: Mode::Blocking(_), split: true }, Some(name)) => {
                halves_by_name(name, way, &options)
            }
            _ => (self.loops(form.mode)?.wire)(way, &options, form.split),
        }
    }

    /// Listens, and accepts `clients` for a server with one thread.
    fn serve(
        &self,
        mode: Mode,
        accepting: Accepting<'_>,
        clients: usize,
    ) -> Result<Box<dyn Server>> {
        (self.loops(mode)?.server)(accepting, &options(mode), clients)
    }
}

/// The peer is the benchmark's other half. Were it not trusted, as under `nobody` in a container,
/// shared memory would be measured with a copy.
fn options(mode: Mode) -> Options {
    Options::default().wait(mode.wait()).trust_peer(true)
}

type OpenWire = fn(Way<'_>, &Options, bool) -> Result<Box<dyn Wire>>;
type OpenServer = fn(Accepting<'_>, &Options, usize) -> Result<Box<dyn Server>>;

/// The timed loops, compiled for the blocking or the async form of one transport.
#[derive(Clone, Copy, Debug)]
pub struct Loops {
    /// What that form says about itself.
    pub info: Info,
    wire: OpenWire,
    server: OpenServer,
}

impl Loops {
    /// For a blocking transport.
    pub fn blocking<T: Transport + 'static>() -> Self {
        Self {
            info: T::INFO,
            wire: |way, options, split| match connect(way, options, T::spawn)? {
                connection if split => wire::split(connection),
                connection => Ok(Blocking::boxed(connection)),
            },
            server: |accepting, options, clients| {
                server::blocking(accepting.accept::<T>(options, clients)?, options)
            },
        }
    }

    /// For an async transport.
    pub fn asynchronous<T: AsyncTransport>() -> Self {
        Self { info: T::INFO, wire: asynchronous::wire::<T>, server: asynchronous::server::<T> }
    }
}

impl Opener for Entry {
    fn loops(&self, mode: Mode) -> Result<Loops> {
        match mode {
            Mode::Blocking(_) => self.visit(Compile),
            _ => self.visit_async(Compile),
        }
    }

    fn splits_by_name(&self) -> Option<&str> {
        self.visits_another_form.then_some(self.name)
    }
}

struct Compile;

impl Visitor for Compile {
    type Output = Loops;

    fn visit<T: Transport + 'static>(self) -> Loops {
        Loops::blocking::<T>()
    }
}

impl AsyncVisitor for Compile {
    type Output = Loops;

    fn visit<T: AsyncTransport>(self) -> Loops {
        Loops::asynchronous::<T>()
    }
}

/// `spawn` starts a child over `T`.
fn connect<T: Transport>(
    way: Way<'_>,
    options: &Options,
    spawn: impl FnOnce(&mut Command, &Options) -> Result<(Child, T)>,
) -> Result<T> {
    match way {
        Way::Spawn(command, started) => {
            let (child, connection) = spawn(command, options)?;
            started.insert(child).kill_on_drop(true);
            Ok(connection)
        }
        Way::Parent => T::connect_parent(options),
        Way::Connect(address) => T::connect(address, options),
        Way::Accept(accepting) => Ok(accepting.accept(options, 1)?.remove(0)),
    }
}

/// The type that is opened by name can be split where the fastest one cannot.
fn halves_by_name(name: &str, way: Way<'_>, options: &Options) -> Result<Box<dyn Wire>> {
    let named =
        |address| OsString::from_iter([name.as_ref(), ":".as_ref(), address] as [&OsStr; 3]);
    let spawn = |command: &mut _, options: &_| ipc_transports::spawn(name, command, options);
    let connection: AnyTransport = match way {
        Way::Connect(address) => connect(Way::Connect(&named(address)), options, spawn),
        Way::Accept(Accepting { address, deadline, listening }) => {
            let accepting = Accepting { address: &named(address), deadline, listening };
            connect(Way::Accept(accepting), options, spawn)
        }
        way => connect(way, options, spawn),
    }?;
    wire::split(connection)
}
