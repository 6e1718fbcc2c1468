//! What the conformance suite cannot know about D-Bus: its messages, and other runtimes.

#![cfg(unix)]

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use ipc_link::rendezvous::Hello;
use ipc_transport_dbus::{Dbus, Error, Listener, Options, Result, Transport, payload};
use tempfile::TempDir;
use zbus::Message;

const PATIENCE: Duration = Duration::from_secs(30);

struct Server {
    listener: <Dbus as Transport>::Listener,
    path: PathBuf,
    _folder: TempDir,
}

impl Server {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("a.sock");
        Self { listener: Dbus::listen(&path, &Options::default()).unwrap(), path, _folder: folder }
    }

    /// A connection, and the bare socket at its other end.
    fn with_bare_client(&mut self) -> (Dbus, UnixStream) {
        let mut socket = UnixStream::connect(&self.path).unwrap();
        write(&socket, &Hello::new(&Dbus::INFO, &Options::default()).unwrap().encode());
        let connection = self.listener.accept_timeout(PATIENCE).unwrap();
        socket.read_exact(&mut [0; Hello::SIZE]).unwrap();
        (connection, socket)
    }

    /// What a connection makes of `bytes` and then the socket's end.
    fn receive(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (mut connection, socket) = self.with_bare_client();
        write(&socket, bytes);
        drop(socket);
        connection.recv_timeout(PATIENCE).map(<[u8]>::to_vec)
    }
}

fn write(mut socket: &UnixStream, bytes: &[u8]) {
    socket.write_all(bytes).unwrap();
}

/// A signal as the crate's docs describe it, built the ordinary way.
fn signal(bytes: &[u8], mark: u8) -> Vec<u8> {
    let signal = Message::signal("/", "ipc.Transport", "Piece").unwrap();
    signal.build(&(bytes.len() as u32, 0u32, bytes, mark)).unwrap().data().to_vec()
}

#[test]
fn the_documented_signal_is_what_travels() {
    let mut server = Server::new();
    let signals = [signal(b"void", 0), signal(b"ping", 1)].concat();
    assert_eq!(server.receive(&signals).unwrap(), b"ping");

    let (mut connection, mut socket) = server.with_bare_client();
    connection.send(b"pong").unwrap();
    drop(connection);
    let (mut sent, mut expected) = (Vec::new(), signal(b"pong", 1));
    socket.read_to_end(&mut sent).unwrap();
    // Each message has its own serial number.
    expected[8..12].copy_from_slice(&sent[8..12]);
    assert_eq!(sent, expected);
}

#[test]
fn a_huge_length_or_another_signature_is_refused() {
    let mut server = Server::new();
    let mut huge = signal(b"", 1);
    huge[4..8].copy_from_slice(&(100u32 << 20).to_ne_bytes());
    let text = Message::signal("/", "ipc.Transport", "Piece").unwrap().build(&"text").unwrap();
    for bytes in [&huge, &text.data()[..], &signal(b"ping", 2)] {
        let outcome = server.receive(bytes);
        assert!(matches!(outcome, Err(Error::Protocol { .. })), "{outcome:?}");
    }
}

#[test]
fn no_damaged_byte_causes_a_panic_or_a_hang() {
    let (mut server, good) = (Server::new(), signal(b"ping", 1));
    for at in 0..good.len() {
        for byte in [0, 1, 2, 3, 4, 6, 7, 9, 40, b'.', b'a', b'h', b'o', b's', b'v', 0xff] {
            let mut bytes = good.clone();
            bytes[at] = byte;
            match server.receive(&bytes) {
                Ok(message) => assert_eq!(message.len(), 4),
                Err(Error::Protocol { .. } | Error::Disconnected { .. }) => {}
                Err(other) => panic!("{byte} at {at} gave {other}"),
            }
        }
    }
}

/// There are more messages than tokio lets a task handle without yielding.
#[test]
fn calls_work_inside_a_tokio_runtime() {
    fn inside(body: impl FnOnce()) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { body() });
    }
    let messages = || (0..300).map(|seed| payload::request(seed, 9)).chain([vec![7; 1 << 20]]);
    inside(|| {
        let mut server = Server::new();
        let path = server.path.clone();
        let client = thread::spawn(move || {
            inside(|| {
                let mut server = Dbus::connect(path, &Options::default()).unwrap();
                messages().for_each(|message| server.send(&message).unwrap());
            });
        });
        let mut connection = server.listener.accept_timeout(PATIENCE).unwrap();
        messages().for_each(|sent| assert!(connection.recv_timeout(PATIENCE).unwrap() == sent));
        client.join().unwrap();
    });
}
