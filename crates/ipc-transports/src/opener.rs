//! A transport's ways to open a connection, as function pointers.
#![allow(dead_code, reason = "a build may have no transport at all")]

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::OwnedFd;
use std::process::Command;

use ipc_core::half::End;
use ipc_core::readiness::Connecting;
use ipc_core::{Child, Deadline, DynEnd, Endpoint, Info, Listener, Options, Readiness, Result};
use ipc_core::{ShutdownHandle, Transport};

type AnyEnd = Box<dyn DynEnd>;

/// One transport's ways to open a connection, with its type erased.
#[derive(Debug)]
pub(crate) struct Opener {
    pub(crate) info: Info,
    pub(crate) listen: fn(&OsStr, &Options) -> Result<Box<dyn DynListener>>,
    #[cfg(unix)]
    pub(crate) listen_on: fn(OwnedFd, &Options) -> Result<Box<dyn DynListener>>,
    pub(crate) connect: fn(&OsStr, &Options) -> Result<AnyEnd>,
    pub(crate) start_connect: fn(&OsStr, &Options) -> Result<Connecting<AnyEnd>>,
    pub(crate) spawn: fn(&mut Command, &Options) -> Result<(Child, AnyEnd)>,
    pub(crate) connect_parent: fn(&Options) -> Result<AnyEnd>,
}

impl Opener {
    pub(crate) fn of<T: Transport<Listener: Send> + Send + 'static>() -> Self {
        Self {
            info: T::INFO,
            listen: |address, options| T::listen(address, options).map(|it| Box::new(it) as _),
            #[cfg(unix)]
            listen_on: |socket, options| T::listen_on(socket, options).map(|it| Box::new(it) as _),
            connect: |address, options| T::connect(address, options).map(End::erase),
            start_connect: |address, options| {
                Ok(T::start_connect(address, options)?.map(End::erase))
            },
            spawn: |command, options| {
                let (child, connection) = T::spawn(command, options)?;
                Ok((child, End::erase(connection)))
            },
            connect_parent: |options| T::connect_parent(options).map(End::erase),
        }
    }
}

/// The part of [`Listener`] that is object-safe.
pub(crate) trait DynListener: Send {
    fn location(&self) -> &Endpoint;
    fn next(&mut self, deadline: Deadline) -> Result<AnyEnd>;
    fn stopper(&self) -> Result<ShutdownHandle>;
    fn readiness(&mut self) -> Result<Readiness<'_>>;
}

impl<L: Listener<Transport: Send + 'static> + Send> DynListener for L {
    fn location(&self) -> &Endpoint {
        self.endpoint()
    }

    fn next(&mut self, deadline: Deadline) -> Result<AnyEnd> {
        self.accept_by(deadline).map(End::erase)
    }

    fn stopper(&self) -> Result<ShutdownHandle> {
        self.shutdown_handle()
    }

    fn readiness(&mut self) -> Result<Readiness<'_>> {
        self.arm()
    }
}
