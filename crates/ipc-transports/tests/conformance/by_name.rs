//! Opens `AnyTransport` for one transport's name.

use std::ffi::OsStr;
use std::process::Command;

use ipc_transport_conformance::Openers;
use ipc_transports::{AnyListener, AnyTransport, Child, Endpoint, Options, Result};

pub struct ByName(pub &'static str);

impl Openers for ByName {
    type Transport = AnyTransport;

    fn listen(&self, address: &OsStr, options: &Options) -> Result<AnyListener> {
        ipc_transports::listen(&Endpoint::new(self.0, address).to_string(), options)
    }

    #[cfg(unix)]
    fn listen_on(&self, socket: std::os::fd::OwnedFd, options: &Options) -> Result<AnyListener> {
        ipc_transports::listen_on(self.0, socket, options)
    }

    fn connect(&self, address: &OsStr, options: &Options) -> Result<AnyTransport> {
        ipc_transports::connect(&Endpoint::new(self.0, address).to_string(), options)
    }

    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, AnyTransport)> {
        ipc_transports::spawn(self.0, command, options)
    }
}
