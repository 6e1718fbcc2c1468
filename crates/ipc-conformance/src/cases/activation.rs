//! `listen_on`: a listener made of a socket that a service manager keeps.

use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

use ipc_core::{AddressKind, Error, Result};

use crate::case::{Case, Needs, case};
use crate::link::Door;
use crate::order::Order;
use crate::rig::{Rig, path};
use crate::sys;

pub(super) const CASES: &[Case] =
    &[case!(an_inherited_socket_serves_and_is_left_alone, [5], OneWait).needs(Needs::Address)];

fn listen_on(rig: &Rig, socket: OwnedFd) -> Result<Door> {
    rig.subject().near.listen_on(socket, &rig.near.options())
}

fn an_inherited_socket_serves_and_is_left_alone(rig: &Rig) {
    let file = path("kept.sock");
    let unix = OwnedFd::from(UnixListener::bind(&file).unwrap());
    let tcp = TcpListener::bind((sys::loopback(), 0)).unwrap();
    let (address, kept, other_family) = match rig.subject().info.address {
        AddressKind::Path => (file.clone(), unix, tcp.into()),
        _ => (tcp.local_addr().unwrap().to_string(), tcp.into(), unix),
    };
    let identity = || fs::metadata(&file).map(|it| (it.ino(), it.mode())).unwrap();
    let before = identity();
    let mut door = rig.if_offered(listen_on(rig, kept.try_clone().unwrap()));
    assert_eq!(door.address(), address);
    rig.expect_service(&mut door);
    // Stopping the service must not stop the socket, which its manager shares.
    door.shutdown_handle().iter().for_each(|handle| handle.shutdown());
    drop(door);
    assert_eq!(identity(), before, "the path has been changed");

    // A client may come while no service runs.
    let mut client = rig.peer();
    client.tell(Order::Connect(address));
    client.tell(Order::Echo);
    let mut link = listen_on(rig, kept).unwrap().accept().unwrap();
    link.ping().unwrap();
    client.part(link);

    let (connected, _other_end) = UnixStream::pair().unwrap();
    let wrong: [(OwnedFd, _); 5] = [
        (File::open("/dev/null").unwrap().into(), "is not a socket"),
        (UnixDatagram::unbound().unwrap().into(), "is not a stream socket"),
        (UdpSocket::bind((sys::loopback(), 0)).unwrap().into(), "is not a stream socket"),
        (connected.into(), "does not listen"),
        (other_family, "is not a"),
    ];
    for (socket, words) in wrong {
        let error = listen_on(rig, socket).unwrap_err();
        let names_the_cause = error.to_string().contains(words);
        assert!(matches!(error, Error::InvalidAddress { .. }) && names_the_cause, "{error}");
    }
}
