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

impl<'a> Way<'a> {
    /// Its address, which is empty between a parent and its child.
    pub(crate) fn address(&self) -> &'a OsStr {
        match self {
            Self::Connect(address) | Self::Accept(Accepting { address, .. }) => address,
            Self::Spawn(..) | Self::Parent => OsStr::new(""),
        }
    }

    /// The same way, to another address.
    pub(crate) fn at<'b>(self, address: &'b OsStr) -> Way<'b>
    where
        'a: 'b,
    {
        match self {
            Self::Spawn(command, started) => Way::Spawn(command, started),
            Self::Parent => Way::Parent,
            Self::Connect(_) => Way::Connect(address),
            Self::Accept(accepting) => Way::Accept(accepting.at(address)),
        }
    }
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

impl<'a> Accepting<'a> {
    /// This listener's settings, with another address.
    pub(crate) fn at<'b>(self, address: &'b OsStr) -> Accepting<'b>
    where
        'a: 'b,
    {
        Accepting { address, deadline: self.deadline, listening: self.listening }
    }

    /// Listens, accepts `count` clients, and frees the address.
    pub(crate) fn accept<T: Transport>(self, options: &Options, count: usize) -> Result<Vec<T>> {
        let mut listener = T::listen(self.address, options)?;
        (self.listening)(listener.endpoint())?;
        (0..count).map(|_| listener.accept_by(self.deadline)).collect()
    }
}
