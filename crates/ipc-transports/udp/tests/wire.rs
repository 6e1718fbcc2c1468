//! `Udp` against a peer that writes the documented datagrams by hand, and against the kernel's
//! real accounting.

use std::net::{SocketAddr, UdpSocket};
use std::thread;
use std::time::Duration;

use ipc_link::rendezvous::Hello;
use ipc_transport_udp::{Error, Listener, Options, Transport, Udp};

const PATIENCE: Duration = Duration::from_secs(20);
const DATA: u64 = 1;
const CREDIT: u64 = 3;
const END: u64 = 4;
/// The charge of a datagram of up to 1,024 bytes.
const SMALL: u64 = 2560;

fn socket() -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

fn listen(options: &Options) -> (<Udp as Transport>::Listener, String) {
    let listener = Udp::listen("127.0.0.1:0", options).unwrap();
    let address = listener.endpoint().address().to_str().unwrap().to_owned();
    (listener, address)
}

fn pair(options: &Options) -> (Udp, Udp) {
    let (mut listener, address) = listen(options);
    thread::scope(|scope| {
        let client = scope.spawn(|| Udp::connect(address, options).unwrap());
        (listener.accept_timeout(PATIENCE).unwrap(), client.join().unwrap())
    })
}

fn datagram(kind: u64, position: u64, credit: u64, total: u32, bytes: &[u8]) -> Vec<u8> {
    [&[kind, position, credit, total.into()].map(u64::to_le_bytes).concat(), bytes].concat()
}

fn message(position: u64, bytes: &[u8]) -> Vec<u8> {
    datagram(DATA, position, 0, bytes.len() as u32, bytes)
}

/// The receiving and the sending socket that a hello names.
fn ports(hello: &[u8; 64]) -> [SocketAddr; 2] {
    [60, 62].map(|at| ([127, 0, 0, 1], u16::from_le_bytes([hello[at], hello[at + 1]])).into())
}

/// A peer that is made of plain sockets.
struct Raw {
    receiving: UdpSocket,
    sending: UdpSocket,
}

impl Raw {
    fn new() -> Self {
        Self { receiving: socket(), sending: socket() }
    }

    fn hello(&self, token: &[u8]) -> [u8; 64] {
        let port = |socket: &UdpSocket| socket.local_addr().unwrap().port().to_le_bytes();
        let window = (4 * SMALL as u32).to_le_bytes();
        let mut hello = Hello::new(&Udp::INFO, &Options::default()).unwrap().encode();
        hello[48..].copy_from_slice(
            &[token, &window, &port(&self.receiving), &port(&self.sending)].concat(),
        );
        hello
    }

    fn join(&self, theirs: &[u8; 64]) {
        let [receiving, sending] = ports(theirs);
        self.receiving.connect(sending).unwrap();
        self.sending.connect(receiving).unwrap();
    }

    /// A client, the connection that accepted it, and that connection's sockets.
    fn accepted(options: &Options) -> (Self, Udp, [SocketAddr; 2]) {
        let (raw, (mut listener, address)) = (Self::new(), listen(options));
        socket().send_to(&raw.hello(b"a client"), address).unwrap();
        let connection = listener.accept_timeout(PATIENCE).unwrap();
        let mut answer = [0; 64];
        raw.receiving.recv(&mut answer).unwrap();
        raw.join(&answer);
        (raw, connection, ports(&answer))
    }
}

#[track_caller]
fn assert_protocol<T: std::fmt::Debug>(outcome: Result<T, Error>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(
        matches!(error, Error::Protocol { .. }) && error.to_string().contains(words),
        "{error}"
    );
}

#[test]
fn the_datagrams_are_as_documented() {
    let (raw, mut connection, _) = Raw::accepted(&Options::default());
    raw.sending.send(&message(0, b"ping")).unwrap();
    assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"ping");
    connection.send(b"pong").unwrap();
    drop(connection);
    // This peer's window is so small that each datagram asks for a credit.
    for expected in [datagram(2, 0, SMALL, 4, b"pong"), datagram(END, SMALL, SMALL, 0, b"")] {
        let mut buffer = [0; 100];
        let len = raw.receiving.recv(&mut buffer).unwrap();
        assert_eq!(buffer[..len], expected);
    }
}

#[test]
fn a_strangers_datagram_is_ignored() {
    let (raw, mut connection, sockets) = Raw::accepted(&Options::default());
    for target in sockets {
        for bytes in [message(0, b"forged"), datagram(END, 0, 0, 0, b""), b"junk".to_vec()] {
            socket().send_to(&bytes, target).unwrap();
        }
    }
    raw.sending.send(&message(0, b"real")).unwrap();
    assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"real");
    connection.send(b"reply").unwrap();
}

#[test]
fn strangers_datagrams_that_came_before_the_client_connected_are_ignored() {
    // The datagrams behind the answer race with the client's `connect`, so try several times.
    for _ in 0..50 {
        let (door, raw, stranger) = (socket(), Raw::new(), socket());
        let address = door.local_addr().unwrap().to_string();
        let client = thread::spawn(move || Udp::connect(address, &Options::default()).unwrap());
        let mut hello = [0; 64];
        door.recv(&mut hello).unwrap();
        raw.join(&hello);
        let forge = |bytes: &[u8]| {
            for target in ports(&hello) {
                stranger.send_to(bytes, target).unwrap();
            }
        };
        forge(&Raw::new().hello(b"impostor"));
        // A backlog keeps the client busy while the rest is queued.
        (0..100).for_each(|_| forge(b"junk"));
        raw.sending.send(&raw.hello(&hello[48..56])).unwrap();
        forge(&message(0, b"forged"));
        raw.sending.send(&message(0, b"one")).unwrap();
        forge(&datagram(END, SMALL, 0, 0, b""));
        raw.sending.send(&message(SMALL, b"two")).unwrap();

        let mut connection = client.join().unwrap();
        assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"one");
        assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"two");
        connection.send(b"reply").unwrap();
    }
}

#[test]
fn bad_datagrams_from_the_peer_are_protocol_errors() {
    let cases = [
        (datagram(DATA, 0, 0, u32::MAX, b"x"), "4294967295 bytes, past the agreed limit of 100"),
        (message(0, &[0; 500]), "past the agreed limit"),
        (datagram(DATA, 0, 0, 100, &[0; 500]), "offset 0 of 100"),
        (message(SMALL, b"second"), "lost or reordered"),
        (datagram(END, SMALL, 0, 0, b""), "lost or reordered"),
        (datagram(CREDIT, 0, 0, 0, b""), "where data was due"),
        (datagram(9, 0, 0, 0, b""), "kind 9"),
        (vec![1], "too short"),
        (vec![], "too short"),
    ];
    for (bytes, words) in cases {
        let (raw, mut connection, _) = Raw::accepted(&Options::default().max_message(100));
        raw.sending.send(&bytes).unwrap();
        assert_protocol(connection.recv_timeout(PATIENCE), words);
    }
}

#[test]
fn bad_credits_are_protocol_errors() {
    let excess = datagram(CREDIT, 0, 100 * SMALL, 0, b"");
    for (bytes, words) in [(excess, "more than was sent"), (message(0, b""), "credit was due")] {
        let (raw, mut connection, _) = Raw::accepted(&Options::default());
        raw.receiving.send(&bytes).unwrap();
        assert_protocol(connection.send_timeout(&[0; 100_000], PATIENCE), words);
    }
}

#[test]
fn a_death_is_reported_after_what_was_queued() {
    let (raw, mut connection, _) = Raw::accepted(&Options::default());
    raw.sending.send(&message(0, b"one")).unwrap();
    raw.sending.send(&datagram(2, SMALL, 0, 3, b"two")).unwrap();
    raw.sending.send(&message(2 * SMALL, b"three")).unwrap();
    drop(raw);
    // The credit that the second asks for finds the port closed.
    for expected in ["one", "two", "three"] {
        assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), expected.as_bytes());
    }
    for _ in 0..2 {
        let end = connection.recv_timeout(PATIENCE);
        assert!(matches!(end, Err(Error::Disconnected { abrupt: true, .. })), "{end:?}");
    }
}

#[test]
fn only_one_of_a_waiting_clients_hellos_is_accepted() {
    let ((mut listener, address), line, raw) = (listen(&Options::default()), socket(), Raw::new());
    let mut no_window = raw.hello(b"unusable");
    no_window[56..60].fill(0);
    for hello in [no_window, raw.hello(b"repeated"), raw.hello(b"repeated")] {
        line.send_to(&hello, &address).unwrap();
    }
    let _connection = listener.accept_timeout(PATIENCE).unwrap();
    let mut answer = [0; 64];
    raw.receiving.recv(&mut answer).unwrap();
    assert_eq!(&answer[48..56], b"repeated");
    assert!(matches!(listener.accept_timeout(Duration::ZERO), Err(Error::TimedOut { .. })));
}

#[test]
fn another_version_gets_the_listeners_hello_and_an_error_that_names_both() {
    let ((mut listener, address), line) = (listen(&Options::default()), socket());
    let mut newer = Raw::new().hello(b"a client");
    newer[4] = 7;
    line.send_to(&newer, address).unwrap();
    let passed_over = listener.accept_timeout(Duration::from_millis(50));
    assert!(matches!(passed_over, Err(Error::TimedOut { .. })));
    let mut answer = [0; 64];
    line.recv(&mut answer).unwrap();
    assert_eq!(&answer[..6], b"IPCT\x01\0");

    let address = line.local_addr().unwrap().to_string();
    let client = thread::spawn(move || Udp::connect(address, &Options::default()));
    line.send_to(&newer, line.recv_from(&mut answer).unwrap().1).unwrap();
    assert_protocol(client.join().unwrap(), "udp version 1 and the peer speaks udp version 7");
}

/// Each length is the longest with its charge, and so the likeliest to cost more than that.
#[test]
fn a_queue_that_is_kept_full_drops_nothing() {
    for buffer in [1, 50_000, 106_496, 212_992] {
        for len in (11..=16).map(|power| (1 << power) - 1024 - 32).chain([0]) {
            let (mut sender, mut receiver) = pair(&Options::default().socket_buffer(buffer));
            let (message, mut sent, mut received) = (vec![7; len], 0, 0);
            while received < 300 {
                while sender.try_send(&message).unwrap() {
                    sent += 1;
                }
                received += usize::from(receiver.try_recv().unwrap().is_some());
            }
            drop(sender);
            let end = loop {
                match receiver.recv_timeout(PATIENCE) {
                    Ok(_) => received += 1,
                    Err(error) => break error,
                }
            };
            assert!(matches!(end, Error::Disconnected { .. }), "{len} into {buffer}: {end}");
            assert_eq!(received, sent, "{len} into {buffer}");
        }
    }
}
