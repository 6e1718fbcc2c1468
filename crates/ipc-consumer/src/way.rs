//! The ways to get a connection.

use std::ffi::OsStr;
use std::process::Command;

use ipc_core::{Child, Deadline, Endpoint, Listener, Options, Result, Transport};

/// A way to get a connection.
#[allow(missing_debug_implementations, reason = "it holds a closure")]
pub enum Way<'a> {
    /// Starts this command as a child, which is put in the second field and is killed on drop.
    Spawn(&'a mut Command, &'a mut Option<Child>),
    /// Connects to the parent that used [`Way::Spawn`].
    Parent,
    /// Connects to a listener at this address.
    Connect(&'a OsStr),
    /// Listens, and accepts one client.
    Accept(Accepting<'a>),
}

/// Where to listen for clients, and for how long.
#[allow(missing_debug_implementations, reason = "it holds a closure")]
pub struct Accepting<'a> {
    /// The address to claim.
    pub address: &'a OsStr,
    /// When the last client must have come.
    pub deadline: Deadline,
    /// Is told the address that was bound, before any client is accepted.
    pub listening: &'a mut dyn FnMut(&Endpoint) -> Result<()>,
}

impl Accepting<'_> {
    /// Listens, accepts `count` clients, and frees the address.
    pub(crate) fn accept<T: Transport>(self, options: &Options, count: usize) -> Result<Vec<T>> {
        let mut listener = T::listen(self.address, options)?;
        (self.listening)(listener.endpoint())?;
        (0..count).map(|_| listener.accept_by(self.deadline)).collect()
    }
}
