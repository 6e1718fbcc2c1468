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
use ipc_transport_support::rendezvous::{self, Arrival, Detail, Role, Session};
use ipc_transport_support::sys::{Mapping, borrow};

use crate::inlet::Inlet;
use crate::ledger::{self, Ledger};
use crate::names::{self, Lock, Names};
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
    Guest::greet(info, address, options)?.attach()
}

/// A client that has been answered.
struct Guest<S: Service> {
    session: Session,
    ports: Ports<S>,
    _names: (Names, Lock),
}

impl<S: Service> Guest<S> {
    fn greet(info: &Info, address: &OsStr, options: &Options) -> Result<Self> {
        let mut prepared = None;
        let session = rendezvous::connect_with(info, address, options, || {
            names::sweep();
            sys::check_supplies()?;
            let (names, lock) = Names::create()?;
            let ports = open(&names, Role::Guest, Access::like(Path::new(address)))?;
            let detail = names.detail();
            prepared = Some((ports, (names, lock)));
            Ok(detail)
        })?;
        let Some((ports, _names)) = prepared.filter(|_| session.detail != UNSEEN) else {
            let cause = format!("the listener cannot see this process's {}; share it", sys::ROOT);
            return Err(Error::io("connect", io::Error::other(cause)));
        };
        Ok(Self { session, ports, _names })
    }

    fn attach(mut self) -> Result<Connection<S>> {
        let accounts = Mapping::open(&self.session.take_handle()?, ledger::SIZE)?;
        let limit = self.session.max_message;
        let bells = Bells::join(self.session)?;
        self.ports.attach(Role::Guest)?;
        Ok(assemble(self.ports, Role::Guest, None, accounts, bells, limit))
    }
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

#[cfg(test)]
mod tests {
    use std::thread;

    use iceoryx2::service::ipc_threadsafe;
    use ipc_core::{Deadline, Listener, Transport};

    use super::*;
    use crate::Iceoryx2;

    #[test]
    fn what_is_sent_and_dropped_before_the_client_attaches_arrives() {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join("socket"), Options::default());
        let mut listener = Iceoryx2::listen(&path, &options).unwrap();
        let host = thread::spawn(move || listener.accept()?.send(b"early"));
        let guest =
            Guest::<ipc_threadsafe::Service>::greet(&Iceoryx2::INFO, path.as_ref(), &options);
        host.join().unwrap().unwrap();

        let mut connection = guest.unwrap().attach().unwrap();
        assert_eq!(connection.recv_by(Deadline::NEVER).unwrap(), b"early");
        assert!(matches!(connection.recv_by(Deadline::NEVER), Err(Error::Disconnected { .. })));
    }
}
