//! Setting a connection up.
//!
//! A subscriber gets only what is sent after it exists, and must map the publisher's memory before
//! the publisher is dropped. This order keeps either side from losing a message (the guest is the
//! client, and the host is the listener):
//!
//! 1. The guest creates the services and its ports, and only then says hello.
//! 2. The host creates its ports, which attaches them to the guest's, and answers. It may send at
//!    once, and its publisher outlasts a drop until the next step.
//! 3. The guest attaches, and removes every name. From here on a crash leaves nothing behind.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use iceoryx2::service::ipc_threadsafe;
use ipc_core::readiness::Connecting;
use ipc_core::{Error, Info, Options, Result};
use ipc_link::Controls;
use ipc_link::bell::Bells;
use ipc_link::rendezvous::{self, Arrival, Detail, Role, Session};
use ipc_sys::{Mapping, above_standard_streams, borrow};

use crate::halves::SampleHalves;
use crate::ledger::{self, Ledger};
use crate::names::{self, Lock, Names};
use crate::ports::{OpenPorts, Ports};
use crate::receiver::SampleReceiver;
use crate::sender::SampleSender;
use crate::sys::{self, Access};

/// The host's answer when it cannot find the guest's files.
const UNSEEN: Detail = [0xff; 16];
/// The byte of the guest's detail that is 1 if it trusts other users, and so shares its files.
const SHARES: usize = 15;

/// The listener's side.
pub(crate) fn host<S: OpenPorts>(arrival: Arrival) -> Result<SampleHalves<S>> {
    Bells::check_layout(arrival.detail())?;
    let limit = arrival.max_message();
    sys::check_supplies(limit)?;
    let Some((names, _lock)) = Names::adopt(arrival.detail(), arrival.detail()[SHARES] == 1)?
    else {
        // The handle shows which user this is, so a client that does not trust us says that.
        arrival.welcome(UNSEEN, &[borrow(&Mapping::create(ledger::SIZE)?.1)])?;
        return Err(Error::disconnected());
    };
    let access =
        Access::group(arrival.options().get_group().filter(|_| arrival.options().get_trust_peer()));
    let ports = open(&names, Role::Host, access, limit)
        .and_then(|ports| ports.attach(Role::Host).map(|()| ports))
        // A client that gives up takes its services with it.
        .map_err(|error| if arrival.has_left() { Error::disconnected() } else { error })?;
    let (accounts, handle) = Mapping::create(ledger::SIZE)?;
    let bells = Bells::host(arrival, Bells::DETAIL, &[borrow(&handle)])?;
    Ok(assemble(ports, Role::Host, Some(names), accounts, bells, limit))
}

/// The client's side.
pub(crate) fn join<S: OpenPorts, T>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    wrap: fn(SampleHalves<S>, Controls) -> T,
) -> Result<T> {
    let prepare = || Guest::prepare(address.as_ref(), options);
    let guest = rendezvous::connect_with(info, address, options, prepare)?;
    above_standard_streams(|| guest.attach(wrap))
}

/// The client's side, for an event loop.
pub(crate) fn start_join<T: 'static>(
    info: &Info,
    address: &OsStr,
    options: &Options,
    wrap: fn(SampleHalves<ipc_threadsafe::Service>, Controls) -> T,
) -> Result<Connecting<T>> {
    let (path, ours) = (PathBuf::from(address), options.clone());
    rendezvous::start_connect(info, address, options, move || {
        let (detail, answered) = Guest::prepare(&path, &ours)?;
        Ok((detail, move |session| answered(session)?.attach(wrap)))
    })
}

/// A client that has been answered.
struct Guest<S: OpenPorts> {
    session: Session,
    ports: Ports<S>,
    _names: (Names, Lock),
}

impl<S: OpenPorts> Guest<S> {
    /// Creates the services. Returns the hello's detail, and the function that takes the answer.
    fn prepare(
        path: &Path,
        options: &Options,
    ) -> Result<(Detail, impl FnOnce(Session) -> Result<Self> + use<S>)> {
        names::sweep();
        sys::check_supplies(options.get_max_message())?;
        let (names, lock) = Names::create()?;
        // They are mapped before the listener's user is known, so other users get access only if
        // `trust_peer` is set.
        let shares = options.get_trust_peer();
        let access =
            if shares { Access::like(path, options.get_group()) } else { Access::default() };
        let ports = open(&names, Role::Guest, access, options.get_max_message())?;
        let mut detail = names.detail();
        detail[SHARES] = shares.into();
        // In one value, so that the ports are dropped before their names.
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

    fn attach<T>(mut self, wrap: fn(SampleHalves<S>, Controls) -> T) -> Result<T> {
        let accounts = Mapping::open(&self.session.take_handle()?, ledger::SIZE)?;
        let (limit, controls) = (self.session.max_message, self.session.controls.clone());
        let bells = Bells::join(self.session)?;
        self.ports.attach(Role::Guest)?;
        Ok(wrap(assemble(self.ports, Role::Guest, None, accounts, bells, limit), controls.build()))
    }
}

fn open<S: OpenPorts>(names: &Names, role: Role, access: Access, limit: usize) -> Result<Ports<S>> {
    let ports = S::open_ports(names, role, limit)?;
    sys::settle(&names.paths(), access).map_err(|cause| {
        Error::io(format_args!("share iceoryx2's files in {}", sys::ROOT), cause)
    })?;
    Ok(ports)
}

fn assemble<S: OpenPorts>(
    ports: Ports<S>,
    role: Role,
    names: Option<Names>,
    accounts: Mapping,
    bells: Bells,
    limit: usize,
) -> SampleHalves<S> {
    let accounts = Arc::new(accounts);
    let ledger = |sender| Ledger::new(&accounts, sender);

    SampleHalves {
        sender: SampleSender::new(ports.publishers, names, ledger(role), bells.send, limit),
        receiver: SampleReceiver::new(ports.subscribers, ledger(role.other()), bells.recv, limit),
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
        let prepare = || Guest::<ipc_threadsafe::Service>::prepare(&path, &options);
        let guest = rendezvous::connect_with(&Iceoryx2::INFO, path.as_ref(), &options, prepare);
        host.join().unwrap().unwrap();

        let mut connection = guest.unwrap().attach(Iceoryx2::new).unwrap();
        assert_eq!(connection.recv_by(Deadline::NEVER).unwrap(), b"early");
        let end = connection.recv_by(Deadline::NEVER);
        assert!(matches!(end, Err(Error::Disconnected { abrupt: false, .. })), "{end:?}");
        drop(connection);
        // The host's publisher goes too, once the client has attached.
        ipc_sys::linger::finish_closes();
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        assert!(!maps.contains("ipct_"), "{maps}");
    }
}
