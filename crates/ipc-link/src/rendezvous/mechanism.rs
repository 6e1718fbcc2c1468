//! Opening connections for a transport whose handshake runs over a stream socket.

use std::ffi::OsStr;

use ipc_core::readiness::{Connecting, cannot_arm};
use ipc_core::{Info, Options, Result};

use super::acceptor::Acceptor;
use super::client::{connect_with, start_connect};
use super::hello::Detail;
use super::listening::Place;
use super::session::{Arrival, Session};
use crate::connection::{Connection, Halves, Mechanism};

/// A transport whose two sides shake hands at a path or a TCP port. It gets [`Mechanism`] from
/// this.
pub trait Rendezvous: 'static {
    /// See [`Transport::INFO`](ipc_core::Transport::INFO).
    const INFO: Info;

    /// An open connection.
    type Halves: Halves;

    /// What the client's hello says beyond the common part.
    fn detail(_options: &Options) -> Detail {
        [0; 16]
    }

    /// Fails if this system cannot run the transport. It comes before listening or connecting.
    fn check_platform() -> Result<()> {
        Ok(())
    }

    /// The listener's side of the handshake, which must not wait for the client. By default both
    /// sides do the same.
    fn host(arrival: Arrival) -> Result<Self::Halves> {
        let detail = Self::detail(arrival.options());
        Self::join(arrival.welcome(detail, &[])?)
    }

    /// The client's side, once the listener has answered.
    fn join(session: Session) -> Result<Self::Halves>;

    /// See [`Transport::close`](ipc_core::Transport::close).
    fn close(_halves: Self::Halves) -> Result<()> {
        Ok(())
    }
}

fn listen<R: Rendezvous>(place: Place<'_>, options: &Options) -> Result<Acceptor<Connection<R>>> {
    R::check_platform()?;
    Acceptor::open(&R::INFO, place, options, |arrival| arrival.build(R::host, Connection::new))
}

fn join<R: Rendezvous>(session: Session) -> Result<Connection<R>> {
    session.build(R::join, Connection::new)
}

impl<R: Rendezvous> Mechanism for R {
    const INFO: Info = R::INFO;
    type Halves = R::Halves;
    type Listener = Acceptor<Connection<R>>;

    fn listen(address: &OsStr, options: &Options) -> Result<Self::Listener> {
        listen(Place::Address(address), options)
    }

    #[cfg(unix)]
    fn listen_on(socket: std::os::fd::OwnedFd, options: &Options) -> Result<Self::Listener> {
        listen(Place::Socket(socket), options)
    }

    fn connect(address: &OsStr, options: &Options) -> Result<Connection<R>> {
        R::check_platform()?;
        connect_with(&R::INFO, address, options, || Ok((R::detail(options), join)))
    }

    fn start_connect(address: &OsStr, options: &Options) -> Result<Connecting<Connection<R>>> {
        if cfg!(unix) && !R::INFO.pollable {
            return Err(cannot_arm(R::INFO.name));
        }
        R::check_platform()?;
        let detail = R::detail(options);
        start_connect(&R::INFO, address, options, move || Ok((detail, join)))
    }

    fn close(halves: R::Halves) -> Result<()> {
        R::close(halves)
    }
}
