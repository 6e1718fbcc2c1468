//! What services need, as far as the conformance suite cannot show it: the manual's table, socket
//! activation as systemd does it, and the descriptors that a connection holds.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::process::{self};

use ipc_transports::{AddressKind, Error, Event, Info, Interest, Listener};
use ipc_transports::{ShmRing, Transport, WaitSet};

use crate::harness::{Named, Outcome, named, options, peer};

pub const TESTS: &[Named] = named![
    the_manual_says_what_each_transport_can_do,
    a_connection_that_passes_no_descriptors_holds_only_its_sockets,
    a_wait_set_reports_a_shut_down_listener_once,
];
pub const ROLES: &[Named] = named![descriptor_counter, patient_child];

/// Whether a call is offered. It must not fail for any other reason.
fn offered<T>(outcome: Result<T, Error>) -> Outcome<bool> {
    match outcome {
        Ok(_) => Ok(true),
        Err(Error::Unsupported { .. }) => Ok(false),
        Err(other) => Err(other.into()),
    }
}

fn patient_child() -> Outcome {
    let mut parent = ipc_transports::connect_parent(&options())?;
    while parent.recv().is_ok() {}
    Ok(())
}

/// Tries what each column of the table stands for.
fn abilities(info: &Info) -> Outcome<[bool; 8]> {
    let (_child, mut child) =
        ipc_transports::spawn(info.name, &mut peer("patient_child"), &options())?;
    let fds = offered(child.send_with_fds(b"", &[File::open("/dev/null")?.as_fd()]))?;
    let waits = offered(child.arm(Interest::Recv))?;
    assert_eq!((fds, waits), (info.passes_fds, info.pollable), "{info:?}");

    let folder = tempfile::tempdir()?;
    let (address, socket): (String, OwnedFd) = match info.address {
        AddressKind::HostPort => ("127.0.0.1:0".into(), TcpListener::bind("127.0.0.1:0")?.into()),
        _ => (
            folder.path().join("own").display().to_string(),
            UnixListener::bind(folder.path().join("inherited"))?.into(),
        ),
    };
    let listen = |address| ipc_transports::listen(&format!("{}:{address}", info.name), &options());
    let abstract_name = format!("\0ipc-manual-{}", process::id());
    Ok([
        fds,
        offered(child.peer_credentials())?,
        offered(ipc_transports::listen_on(info.name, socket, &options()))?,
        info.address == AddressKind::Path && offered(listen(abstract_name))?,
        offered(child.shutdown_handle())?,
        offered(listen(address).and_then(|listener| listener.shutdown_handle()))?,
        offered(child.split())?,
        waits,
    ])
}

fn the_manual_says_what_each_transport_can_do() -> Outcome {
    let compared = include_str!("../../../../docs/compared.md").split("\n## Exceptions\n").next();
    let manual = [include_str!("../../../../docs/services.md"), compared.unwrap()].concat();
    for info in ipc_transports::available() {
        let name = format!("`{}`", info.name);
        let rows = manual.lines().filter_map(|line| line.strip_prefix('|')?.split_once('|'));
        let listed =
            Vec::from_iter(rows.filter(|(names, _)| names.contains(&name)).map(|row| row.1));
        let cells = abilities(&info)?.map(|can| if can { " yes |" } else { " |" }).concat();
        assert_eq!(listed, [cells], "the row of {name} in docs/services.md or compared.md");
    }
    Ok(())
}

fn a_wait_set_reports_a_shut_down_listener_once() -> Outcome {
    let folder = tempfile::tempdir()?;
    let listener = ShmRing::listen(folder.path().join("app.sock"), &options())?;
    let (handle, mut set) = (listener.shutdown_handle()?, WaitSet::new(&options())?);
    let key = set.add_listener(listener)?;
    handle.shutdown();
    assert!(
        matches!(set.wait()?, Event::Failed(failed, Error::Disconnected { .. }) if failed == key)
    );
    assert!(set.try_wait()?.is_none());
    Ok(())
}

/// Tells its parent how many descriptors the connection has added, once it is in full use.
fn descriptor_counter() -> Outcome {
    let open = || fs::read_dir("/proc/self/fd").map(Iterator::count);
    let before = open()?;
    let mut parent = ipc_transports::connect_parent(&options())?;
    let _in_use = (parent.recv_owned()?, parent.shutdown_handle()?, parent.peer_credentials()?);
    Ok(parent.send(&[u8::try_from(open()? - before)?])?)
}

/// The counts are those of the first release.
fn a_connection_that_passes_no_descriptors_holds_only_its_sockets() -> Outcome {
    for info in ipc_transports::available() {
        let sockets = match info.name {
            "unix_stream" => 1,
            "shm_ring" => 2,
            "unix_datagram" => 3,
            _ => continue,
        };
        let (_child, mut counter) =
            ipc_transports::spawn(info.name, &mut peer("descriptor_counter"), &options())?;
        counter.send(&vec![0; 1 << 20])?;
        assert_eq!(counter.recv()?, [sockets], "{}", info.name);
    }
    Ok(())
}
