//! Listening and connecting over Unix datagram sockets.
//!
//! The listener passes the client a socket for each direction. The first datagram to the client is
//! the listener's certificate, which is as trustworthy as the path that it came through.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::IoSlice;
use std::time::Duration;

use ipc_core::{Deadline, Endpoint, Error, Info, Options, Result};
use ipc_transport_support::rendezvous::{self, Acceptor, Detail, Hello};
use ipc_transport_support::sys::{self, Socket};

use crate::handshake::{self, Caller, Host};
use crate::listener::{Entrance, QuicListener};
use crate::machine::Machine;
use crate::stream::QuicStream;
use crate::tls;
use crate::tuning::Reach;
use crate::wire::Wire;

/// How often a listener that waits for a handshake looks for more clients.
const LOOK_UP: Duration = Duration::from_millis(2);
/// More than a listener's certificate takes.
const CERTIFICATE_SIZE: usize = 2048;

pub(crate) fn listen<T>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    wrap: fn(QuicStream) -> T,
) -> Result<QuicListener<T>> {
    let (config, certificate) = tls::fresh_server()?;
    let host = Host { config, hello: Hello::new(info, options)?, options: options.clone() };
    let acceptor = Acceptor::open(info, address, options, move |arrival| {
        let (outlet, their_inlet) = Socket::datagram_pair()?;
        let (inlet, their_outlet) = Socket::datagram_pair()?;
        outlet.send(&[IoSlice::new(&certificate)], false)?;
        let handles = [&their_inlet, &their_outlet].map(sys::borrow);
        let session = arrival.welcome(Detail::default(), &handles)?;
        Ok(Wire::unix(inlet, outlet, session.socket, &session.options))
    })?;
    Ok(QuicListener::new(Endpoint::new(info.name, address), acceptor, host, wrap))
}

pub(crate) fn connect(info: &Info, address: &OsStr, options: &Options) -> Result<QuicStream> {
    let deadline = Deadline::after(options.get_connect_timeout());
    let mut session = rendezvous::connect(info, address, options)?;
    let inlet = Socket::adopt(session.take_handle()?)?;
    let outlet = Socket::adopt(session.take_handle()?)?;
    let wire = Wire::unix(inlet, outlet, session.socket, options);
    let mut buffer = [0; CERTIFICATE_SIZE];
    let certificate = wire
        .recv(&mut buffer)
        .ok_or_else(|| Error::protocol("the listener sent no certificate"))?;
    let config = tls::client_of(certificate)?;
    let machine = Machine::connect(config, tls::LOCAL_NAME, Reach::Local, options)?;
    handshake::greet(wire, machine, Hello::new(info, options)?, options, deadline)
}

impl Entrance for Acceptor<Wire> {
    fn admit(
        &mut self,
        callers: &mut VecDeque<Caller>,
        _: &Host,
        mut deadline: Deadline,
    ) -> Result<()> {
        if !callers.is_empty() {
            let wires = callers.iter().filter_map(|caller| caller.wire.as_ref());
            sys::wait_for_any(wires.map(Wire::inlet), deadline.within(LOOK_UP))?;
            deadline = Deadline::NOW;
        }
        match self.next_by(deadline) {
            Ok(wire) => callers.push_back(Caller::new(None, Some(wire))),
            Err(Error::TimedOut { .. }) => {}
            Err(other) => return Err(other),
        }
        Ok(())
    }
}
