//! Listening and connecting over Unix datagram sockets.
//!
//! The listener passes the client a socket for each direction. The first datagram to the client is
//! the listener's certificate, which is as trustworthy as the path that it came through.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::IoSlice;
use std::time::Duration;

use ipc_core::{Deadline, Error, Info, Options, Result, ShutdownHandle};
use ipc_link::rendezvous::{self, Acceptor, Detail, Hello, Place};
use ipc_sys::{self as sys, Socket};

use crate::handshake::{self, Host, PendingClient};
use crate::listener::{ClientSource, QuicListener};
use crate::machine::Machine;
use crate::stream::QuicStream;
use crate::tls;
use crate::tuning::Reach;
use crate::wire::Wire;

/// How often a listener that waits for a handshake checks for more clients.
const LOOK_UP: Duration = Duration::from_millis(2);
/// The most clients that are admitted in one go: as many as the spare descriptors are enough for.
const MOST_AT_ONCE: usize = 8;
/// More than a listener's certificate takes.
const CERTIFICATE_SIZE: usize = 2048;

pub(crate) fn listen<T>(
    info: &Info,
    place: Place<'_>,
    options: &Options,
    wrap: fn(QuicStream) -> T,
) -> Result<QuicListener<T>> {
    let (config, certificate) = tls::fresh_server()?;
    let host = Host { config, hello: Hello::new(info, options)?, options: options.clone() };
    let acceptor = Acceptor::open(info, place, options, move |arrival| {
        let (outlet, their_inlet) = Socket::datagram_pair()?;
        let (inlet, their_outlet) = Socket::datagram_pair()?;
        outlet.send(&[IoSlice::new(&certificate)], false)?;
        let handles = [&their_inlet, &their_outlet].map(sys::borrow);
        let session = arrival.welcome(Detail::default(), &handles)?;
        Wire::unix(inlet, outlet, session.socket, &session.options)
    })?;
    Ok(QuicListener::new(acceptor.place().clone(), acceptor, host, wrap))
}

pub(crate) fn connect(info: &Info, address: &OsStr, options: &Options) -> Result<QuicStream> {
    let deadline = Deadline::after(options.get_connect_timeout());
    let mut session = rendezvous::connect(info, address, options)?;
    let inlet = Socket::adopt(session.take_handle()?)?;
    let outlet = Socket::adopt(session.take_handle()?)?;
    let wire = Wire::unix(inlet, outlet, session.socket, options)?;
    let mut buffer = [0; CERTIFICATE_SIZE];
    let certificate = wire
        .recv(&mut buffer)
        .ok_or_else(|| Error::protocol("the listener sent no certificate"))?;
    let config = tls::client_of(certificate)?;
    let machine = Machine::connect(config, tls::LOCAL_NAME, Reach::Local, options)?;
    handshake::greet(wire, machine, Hello::new(info, options)?, options, deadline)
}

impl ClientSource for Acceptor<Wire> {
    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.stopper()
    }

    fn admit(
        &mut self,
        pending: &mut VecDeque<PendingClient>,
        host: &Host,
        deadline: Deadline,
    ) -> Result<()> {
        let mut wait = if pending.is_empty() { deadline } else { Deadline::NOW };
        for admitted in 0..MOST_AT_ONCE {
            match self.next_by(wait) {
                Ok(wire) => pending.push_back(PendingClient::new(None, Some(wire))),
                Err(Error::TimedOut { .. }) if admitted > 0 || pending.is_empty() => break,
                Err(Error::TimedOut { .. }) => {
                    let wires = pending.iter().filter_map(|client| client.wire.as_ref());
                    return sys::wait_for_any(wires.map(Wire::input), deadline.within(LOOK_UP))
                        .map(drop);
                }
                Err(other) => {
                    PendingClient::make_room(pending, host);
                    return Err(other);
                }
            }
            wait = Deadline::NOW;
        }
        Ok(())
    }
}
