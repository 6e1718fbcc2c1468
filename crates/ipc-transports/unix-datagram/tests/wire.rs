//! `UnixDatagram` against a client that writes the documented datagrams by hand.

#![cfg(unix)]

use std::os::unix::net;
use std::thread;
use std::time::Duration;

use ipc_link::rendezvous::{self, Session};
use ipc_transport_unix_datagram::{Error, Listener, Options, Transport, UnixDatagram};

const PATIENCE: Duration = Duration::from_secs(20);

/// A client that is made of plain sockets.
struct Raw {
    session: Session,
    sending: net::UnixDatagram,
    receiving: net::UnixDatagram,
}

fn accepted(options: &Options) -> (Raw, UnixDatagram) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let mut listener = UnixDatagram::listen(&path, options).unwrap();
    let client =
        thread::spawn(|| rendezvous::connect(&UnixDatagram::INFO, path, &Options::default()));
    let connection = listener.accept_timeout(PATIENCE).unwrap();
    let mut session = client.join().unwrap().unwrap();
    let [sending, receiving] = [(); 2].map(|()| session.take_handle().unwrap().into());
    (Raw { session, sending, receiving }, connection)
}

fn datagram(total: u32, offset: u32, bytes: &[u8]) -> Vec<u8> {
    [&total.to_le_bytes(), &offset.to_le_bytes(), bytes].concat()
}

#[test]
fn the_datagrams_are_as_documented() {
    let (raw, mut connection) = accepted(&Options::default());
    for bytes in [datagram(9, 0, b"void"), datagram(4, 0, b"pi"), datagram(4, 2, b"ng"), vec![]] {
        raw.sending.send(&bytes).unwrap();
    }
    assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"ping");
    assert!(matches!(connection.recv_timeout(PATIENCE), Err(Error::Disconnected { .. })));
    connection.send(b"pong").unwrap();
    drop(connection);
    for expected in [datagram(4, 0, b"pong"), vec![]] {
        let mut buffer = [0; 100];
        let len = raw.receiving.recv(&mut buffer).unwrap();
        assert_eq!(buffer[..len], expected);
    }
}

#[test]
fn bad_datagrams_are_protocol_errors() {
    let cases = [
        (datagram(u32::MAX, 0, b"x"), "4294967295 bytes, past the agreed limit of 100"),
        (datagram(100, 0, &[0; 101]), "more than 100 bytes"),
        (datagram(9, 4, b"late"), "offset 4 of 9"),
        (vec![1; 7], "too short"),
    ];
    for (bytes, words) in cases {
        let (raw, mut connection) = accepted(&Options::default().max_message(100));
        raw.sending.send(&bytes).unwrap();
        let error = connection.recv_timeout(PATIENCE).unwrap_err();
        assert!(matches!(error, Error::Protocol { .. }), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_byte_on_the_lifeline_is_a_protocol_error() {
    let (raw, mut connection) = accepted(&Options::default());
    raw.session.socket.send(&[std::io::IoSlice::new(b"x")], false).unwrap();
    assert!(matches!(connection.recv_timeout(PATIENCE), Err(Error::Protocol { .. })));
}

#[test]
fn sending_to_a_dead_peer_keeps_what_it_sent() {
    let (raw, mut connection) = accepted(&Options::default());
    raw.sending.send(&datagram(4, 0, b"last")).unwrap();
    drop(raw);
    for _ in 0..2 {
        assert!(matches!(connection.send(b"late"), Err(Error::Disconnected { .. })));
    }
    assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"last");
    assert!(matches!(connection.recv_timeout(PATIENCE), Err(Error::Disconnected { .. })));
}

#[test]
fn the_buffer_is_the_size_that_was_asked_for() {
    let room = |options: &Options| {
        let (_raw, mut connection) = accepted(options);
        (0..).take_while(|_| connection.try_send(&[0; 1000]).unwrap()).count()
    };
    assert!((1..10).contains(&room(&Options::default().socket_buffer(1))));
    assert!((30..200).contains(&room(&Options::default().socket_buffer(100_000))));
}
