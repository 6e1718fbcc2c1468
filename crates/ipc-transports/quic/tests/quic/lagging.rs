//! A receiver that falls behind loses nothing and holds a bounded amount.

use std::ffi::OsStr;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ipc_transport_quic::{Error, Listener, Options, Quic, QuicUnix, Transport, payload};
use tempfile::TempDir;

pub const TESTS: &[(&str, fn())] = &[
    ("many_unread_messages_all_arrive", || both(many_unread, many_unread)),
    ("a_send_fails_once_the_peer_has_closed", || both(closed_peer, closed_peer)),
];

const PATIENCE: Duration = Duration::from_secs(60);

fn both(over_udp: fn((Quic, Quic)), over_unix: fn((QuicUnix, QuicUnix))) {
    let folder = TempDir::new().unwrap();
    over_udp(pair("127.0.0.1:0"));
    over_unix(pair(folder.path().join("socket")));
}

fn pair<T: Transport + Send + 'static>(address: impl AsRef<OsStr>) -> (T, T) {
    let options = Options::default().connect_timeout(PATIENCE).socket_buffer(1 << 20);
    let mut listener = T::listen(address, &options).unwrap();
    let address = listener.endpoint().address().to_owned();
    let client = thread::spawn(move || T::connect(address, &options).unwrap());
    (listener.accept_timeout(PATIENCE).unwrap(), client.join().unwrap())
}

/// quinn cannot merge this mix of lengths, and ends a connection that holds too many pieces. The
/// receiver reads nothing until the sender has had to wait, and does so twice.
fn many_unread<T: Transport>((mut sender, mut receiver): (T, T)) {
    let message = |number: u64| payload::request(number, [1000, 16, 16][number as usize % 3]);
    let mut sent = 0;
    for _ in 0..2 {
        let first = sent;
        loop {
            match sender.send_timeout(&message(sent), Duration::from_millis(200)) {
                Err(Error::TimedOut { .. }) if sent - first > 2500 => break,
                Err(Error::TimedOut { .. }) => {}
                outcome => sent += outcome.map(|()| 1).unwrap(),
            }
            assert!(sent - first < 10_000, "three windows have not made the sender wait");
        }
        for number in first..sent {
            assert!(receiver.recv_timeout(PATIENCE).unwrap() == message(number), "{number}");
        }
    }
}

fn closed_peer<T: Transport + Send + 'static>((mut sender, mut receiver): (T, T)) {
    sender.send(b"first").unwrap();
    let (closed, has_closed) = mpsc::channel();
    thread::spawn(move || {
        receiver.recv().unwrap();
        closed.send(receiver.close()).unwrap();
    });
    has_closed.recv_timeout(PATIENCE).unwrap().unwrap();
    let outcome = sender.send(b"late");
    assert!(matches!(outcome, Err(Error::Disconnected { .. })), "{outcome:?}");
}
