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
use std::path::{Path, PathBuf};
use std::sync::Arc;

use iceoryx2::prelude::Service;
use iceoryx2::service::ipc_threadsafe;
use ipc_core::readiness::Connecting;
use ipc_core::{Error, Info, Options, Result};
use ipc_transport_support::Controls;
use ipc_transport_support::bell::Bells;
use ipc_transport_support::burst::SendBuffers;
use ipc_transport_support::rendezvous::{self, Arrival, Detail, Role, Session};
use ipc_transport_support::sys::{Mapping, borrow};

use crate::connection::Connection;
use crate::ledger::{self, Ledger};
use crate::names::{self, Lock, Names};
use crate::ports::Ports;
use crate::receiver::SampleReceiver;
use crate::sender::SampleSender;
use crate::sys::{self, Access};

/// The host's answer when it cannot find the guest's files.
const UNSEEN: Detail = [0xff; 16];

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
pub(crate) fn join<S: Service, T>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    wrap: fn(Connection<S>, Controls) -> T,
) -> Result<T> {
    rendezvous::connect_with(info, address, options, || {
        Guest::prepare(address.as_ref(), options.get_group())
    })?
    .attach(wrap)
}

/// The same for an event loop.
pub(crate) fn start_join<T: 'static>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    wrap: fn(Connection<ipc_threadsafe::Service>, Controls) -> T,
) -> Result<Connecting<T>> {
    let (path, group) = (PathBuf::from(address), options.get_group());
    rendezvous::start_connect(info, address, options, move || {
        let (detail, answered) = Guest::prepare(&path, group)?;
        Ok((detail, move |session| answered(session)?.attach(wrap)))
    })
}

/// A client that has been answered.
struct Guest<S: Service> {
    session: Session,
    ports: Ports<S>,
    _names: (Names, Lock),
}

impl<S: Service> Guest<S> {
    /// Creates the services. Returns the hello's detail, and the function that takes the answer.
    fn prepare(
        path: &Path,
        group: Option<u32>,
    ) -> Result<(Detail, impl FnOnce(Session) -> Result<Self> + use<S>)> {
        names::sweep();
        sys::check_supplies()?;
        let (names, lock) = Names::create()?;
        let ports = open(&names, Role::Guest, Access::like(path, group))?;
        let detail = names.detail();
        // In one value, so that the ports go before their names.
        let prepared = (ports, (names, lock));
        Ok((detail, move |session: Session| {
            let whole = prepared;
            let (ports, _names) = whole;
            let guest = Self { session, ports, _names };
            if guest.session.detail == UNSEEN {
                let cause =
                    format!("the listener cannot see this process's {}; share it", sys::ROOT);
                return Err(Error::io("connect", io::Error::other(cause)));
            }
            Ok(guest)
        }))
    }

    fn attach<T>(mut self, wrap: fn(Connection<S>, Controls) -> T) -> Result<T> {
        let accounts = Mapping::open(&self.session.take_handle()?, ledger::SIZE)?;
        let (limit, controls) = (self.session.max_message, self.session.controls.clone());
        let bells = Bells::join(self.session)?;
        self.ports.attach(Role::Guest)?;
        Ok(wrap(assemble(self.ports, Role::Guest, None, accounts, bells, limit), controls.build()))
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
    let buffers = SendBuffers::default();
    Connection {
        sender: SampleSender::new(
            ports.publisher,
            names,
            ledger(role),
            bells.send,
            &buffers,
            limit,
        ),
        receiver: SampleReceiver::new(
            ports.subscriber,
            ledger(role.other()),
            bells.recv,
            buffers,
            limit,
        ),
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use ipc_core::{Deadline, Listener, Transport};

    use super::*;
    use crate::Iceoryx2;

    #[test]
    fn what_is_sent_and_dropped_before_the_client_attaches_arrives() {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join("socket"), Options::default());
        let mut listener = Iceoryx2::listen(&path, &options).unwrap();
        let host = thread::spawn(move || listener.accept()?.send(b"early"));
        let prepare = || Guest::<ipc_threadsafe::Service>::prepare(&path, None);
        let guest = rendezvous::connect_with(&Iceoryx2::INFO, path.as_ref(), &options, prepare);
        host.join().unwrap().unwrap();

        let mut connection = guest.unwrap().attach(Iceoryx2).unwrap();
        assert_eq!(connection.recv_by(Deadline::NEVER).unwrap(), b"early");
        assert!(matches!(connection.recv_by(Deadline::NEVER), Err(Error::Disconnected { .. })));
    }
}
