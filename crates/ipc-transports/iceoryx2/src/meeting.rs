//! Setting a connection up.
//!
//! A subscriber gets only what is sent after it exists, and must map the publisher's memory before
//! that goes. So that neither side can lose a message to that:
//!
//! 1. The guest creates the services and its ports, and only then says hello.
//! 2. The host creates its ports, which attaches them to the guest's, and answers. It may send at
//!    once, and its drop waits for the next step.
//! 3. The guest attaches, and removes every name. From here on a crash leaves nothing behind.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;

use iceoryx2::prelude::Service;
use ipc_core::{Error, Info, Options, Result};
use ipc_transport_support::Duplex;
use ipc_transport_support::bell::Bells;
use ipc_transport_support::rendezvous::{self, Arrival, Detail, Role};
use ipc_transport_support::sys::{Mapping, borrow};

use crate::inlet::Inlet;
use crate::ledger::{self, Ledger};
use crate::names::{self, Names};
use crate::outlet::Outlet;
use crate::ports::Ports;
use crate::sys::{self, Access};

/// The host's answer when it cannot find the guest's files.
const UNSEEN: Detail = [0xff; 16];

pub(crate) type Connection<S> = Duplex<Outlet<S>, Inlet<S>>;

/// The listener's side.
pub(crate) fn host<S: Service>(arrival: Arrival) -> Result<Connection<S>> {
    sys::check_supplies()?;
    let Some((names, _lock)) = Names::adopt(arrival.detail())? else {
        arrival.welcome(UNSEEN, &[])?;
        return Err(Error::disconnected());
    };
    let access = Access::group(arrival.options().get_group());
    let ports = open(&names, Role::Host, access)
        .and_then(|ports| ports.attach(Role::Host).map(|()| ports))
        // A client that gives up takes its services with it.
        .map_err(|error| if arrival.has_left() { Error::disconnected() } else { error })?;
    let (accounts, handle) = Mapping::create(ledger::SIZE)?;
    let limit = arrival.max_message();
    let bells = Bells::host(arrival, Detail::default(), &[borrow(&handle)])?;
    Ok(assemble(ports, Role::Host, Some(names), accounts, bells, limit))
}

/// The client's side.
pub(crate) fn join<S: Service>(
    info: &Info,
    address: &OsStr,
    options: &Options,
) -> Result<Connection<S>> {
    let mut prepared = None;
    let mut session = rendezvous::connect_with(info, address, options, || {
        names::sweep();
        sys::check_supplies()?;
        let (names, lock) = Names::create()?;
        let ports = open(&names, Role::Guest, Access::like(Path::new(address)))?;
        let detail = names.detail();
        prepared = Some((ports, names, lock));
        Ok(detail)
    })?;
    let Some((ports, _names, _lock)) = prepared.filter(|_| session.detail != UNSEEN) else {
        let cause = format!("the listener cannot see this process's {}; share it", sys::ROOT);
        return Err(Error::io("connect", io::Error::other(cause)));
    };
    let accounts = Mapping::open(&session.take_handle()?, ledger::SIZE)?;
    let limit = session.max_message;
    let bells = Bells::join(session)?;
    ports.attach(Role::Guest)?;
    Ok(assemble(ports, Role::Guest, None, accounts, bells, limit))
}

fn open<S: Service>(names: &Names, role: Role, access: Access) -> Result<Ports<S>> {
    let ports = Ports::open(names, role)?;
    sys::settle(&names.paths(), access).map_err(|cause| {
        Error::io(format_args!("share iceoryx2's files in {}", sys::ROOT), cause)
    })?;
    Ok(ports)
}

fn assemble<S: Service>(
    ports: Ports<S>,
    role: Role,
    names: Option<Names>,
    accounts: Mapping,
    bells: Bells,
    limit: usize,
) -> Connection<S> {
    let accounts = Arc::new(accounts);
    let ledger = |sender| Ledger::new(&accounts, sender);
    Duplex {
        sender: Outlet::new(ports.publisher, names, ledger(role), bells.send, limit),
        receiver: Inlet::new(ports.subscriber, ledger(role.other()), bells.recv, limit),
    }
}
