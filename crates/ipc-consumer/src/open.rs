//! Opens a [`Wire`] or a [`Server`], and so decides which transports get timed loops of their own.
//!
//! A dynamic call takes about a nanosecond, which shows only where a message needs no system call.
//! So the loops are compiled for each transport over shared memory, and for each that comes
//! from another crate. All the others share the loops of [`AnyTransport`], which keeps builds short.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use ipc_core::{AsyncTransport, Child, Info, Options, Result, Transport};
use ipc_transports::AnyTransport;
use ipc_transports::registry::{AsyncVisitor, Entry, Visitor};

use crate::asynchronous;
use crate::control::{Form, Mode};
use crate::server::{self, Clients, Server};
use crate::way::{Accepting, Way};
use crate::wire::{self, Blocking, Wire};

/// A transport that is chosen at run time.
pub trait Opener {
    /// The transport's timed loops for `mode`.
    ///
    /// # Errors
    /// Gives [`Unsupported`](ipc_core::Error::Unsupported) if it lacks that form, or this build lacks the transport.
    fn loops(&self, mode: Mode) -> Result<Loops>;

    /// Opens a connection, with default options apart from trust, the wait mode and the `certificates`.
    fn open(&self, form: Form, way: Way<'_>, certificates: Option<&Path>) -> Result<Box<dyn Wire>> {
        let mut options = options(form.mode);
        if let Some(folder) = certificates {
            options = options.certificates(folder);
        }
        let Loops { info, whole, halves, .. } = self.loops(form.mode)?;
        (if form.split { halves } else { whole })(&info, way, &options, form)
    }

    /// Listens, and accepts `clients` for a server with one thread.
    fn serve(
        &self,
        mode: Mode,
        accepting: Accepting<'_>,
        clients: Clients,
    ) -> Result<Box<dyn Server>> {
        let Loops { info, server, .. } = self.loops(mode)?;
        server(&info, accepting, &options(mode), clients)
    }
}

/// The peer is the benchmark's other half. Were it not trusted, as under `nobody` in a container,
/// shared memory would be measured with a copy.
fn options(mode: Mode) -> Options {
    Options::default().wait(mode.wait()).trust_peer(true)
}

type OpenWire = fn(&Info, Way<'_>, &Options, Form) -> Result<Box<dyn Wire>>;
type OpenServer = fn(&Info, Accepting<'_>, &Options, Clients) -> Result<Box<dyn Server>>;

/// The timed loops for the blocking or the async form of one transport.
#[derive(Clone, Copy, Debug)]
pub struct Loops {
    /// What that form says about itself.
    pub info: Info,
    whole: OpenWire,
    halves: OpenWire,
    server: OpenServer,
}

impl Loops {
    /// Compiled for a blocking transport.
    pub fn blocking<T: Transport + 'static>() -> Self {
        Self::with_halves::<T>(|_, way, options, _| wire::split(connect(way, options, T::spawn)?))
    }

    fn with_halves<T: Transport + 'static>(halves: OpenWire) -> Self {
        let whole: OpenWire =
            |_, way, options, _| connect(way, options, T::spawn).map(Blocking::boxed);
        Self { info: T::INFO, whole, halves, server: server::blocking::<T> }
    }

    /// Compiled for an async transport.
    pub fn asynchronous<T: AsyncTransport>() -> Self {
        let open: OpenWire = |info, way, options, form| {
            let spawn = async |command: &mut Command| T::spawn(command, options).await;
            asynchronous::wire(info, way, options, form, spawn)
        };
        Self { info: T::INFO, whole: open, halves: open, server: asynchronous::server::<T> }
    }

    fn blocking_by_name(info: Info) -> Self {
        Self {
            info,
            whole: |info, way, options, _| connect_by_name(info, way, options).map(Blocking::boxed),
            halves: halves_by_name,
            server: |info, accepting, options, clients| {
                let address = &endpoint(info, accepting.address);
                server::blocking::<AnyTransport>(info, accepting.at(address), options, clients)
            },
        }
    }

    #[cfg(unix)]
    fn async_by_name(info: Info) -> Self {
        type Any = ipc_transports::Async<AnyTransport>;
        let open: OpenWire = |info, way, options, form| {
            let spawn = async |command: &mut Command| {
                let (child, connection) = ipc_transports::spawn(info.name, command, options)?;
                Ok((child, Any::new(connection, options)?))
            };
            let address = &endpoint(info, way.address());
            asynchronous::wire(info, way.at(address), options, form, spawn)
        };
        let server: OpenServer = |info, accepting, options, clients| {
            let address = &endpoint(info, accepting.address);
            asynchronous::server::<Any>(info, accepting.at(address), options, clients)
        };
        Self { info, whole: open, halves: open, server }
    }
}

impl Opener for Entry {
    fn loops(&self, mode: Mode) -> Result<Loops> {
        match mode {
            Mode::Blocking(_) => self.visit(Compile),
            Mode::Async(_) => self.visit_async(Compile),
        }
    }
}

/// The conditions are constants, so only the branch that is taken is compiled for a transport.
struct Compile;

impl Visitor for Compile {
    type Output = Loops;

    fn visit<T: Transport + 'static>(self) -> Loops {
        if const { has_own_loops(&T::INFO) } {
            Loops::with_halves::<T>(halves_by_name)
        } else {
            Loops::blocking_by_name(T::INFO)
        }
    }
}

impl AsyncVisitor for Compile {
    type Output = Loops;

    fn visit<T: AsyncTransport>(self) -> Loops {
        #[cfg(unix)]
        if const { !has_own_loops(&T::INFO) } {
            return Loops::async_by_name(T::INFO);
        }
        Loops::asynchronous::<T>()
    }
}

/// Whether a listed transport passes its messages in shared memory, and so gets loops of its own.
pub const fn has_own_loops(info: &Info) -> bool {
    info.in_place || matches!(info.name.as_bytes(), b"shared_mem_queue")
}

/// `NAME:ADDRESS`, which is an address of [`AnyTransport`].
pub fn endpoint(info: &Info, address: &OsStr) -> OsString {
    OsString::from_iter([info.name.as_ref(), ":".as_ref(), address] as [&OsStr; 3])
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

fn connect_by_name(info: &Info, way: Way<'_>, options: &Options) -> Result<AnyTransport> {
    let address = &endpoint(info, way.address());
    connect(way.at(address), options, |command, options| {
        ipc_transports::spawn(info.name, command, options)
    })
}

/// Opens split halves through [`AnyTransport`]. Halves have one type for all transports, so this
/// costs them nothing. And the type that is opened by name can be split where the fastest one
/// cannot.
fn halves_by_name(info: &Info, way: Way<'_>, options: &Options, _: Form) -> Result<Box<dyn Wire>> {
    wire::split(connect_by_name(info, way, options)?)
}
