//! The connection does its part whatever its owner is doing.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ipc_transport_quic::{Listener, Options, Quic, Transport, payload};

pub const TESTS: &[(&str, fn())] = &[
    ("calls_work_inside_a_tokio_runtime", calls_work_inside_a_tokio_runtime),
    ("a_peer_that_makes_no_call_acknowledges", a_peer_that_makes_no_call_acknowledges),
];

fn calls_work_inside_a_tokio_runtime() {
    fn inside<T>(body: impl FnOnce() -> T) -> T {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { body() })
    }
    inside(|| {
        let mut listener = Quic::listen("127.0.0.1:0", &Options::default()).unwrap();
        let address = listener.endpoint().address().to_owned();
        let client =
            thread::spawn(|| inside(|| Quic::connect(address, &Options::default())?.send(b"ping")));
        assert_eq!(listener.accept().unwrap().recv().unwrap(), b"ping");
        client.join().unwrap().unwrap();
    });
}

/// More messages than may be unacknowledged at once, and a `close` that waits for the last.
fn a_peer_that_makes_no_call_acknowledges() {
    let mut listener = Quic::listen("127.0.0.1:0", &Options::default()).unwrap();
    let address = listener.endpoint().address().to_owned();
    let (closed, has_closed) = mpsc::channel();
    thread::spawn(move || {
        let mut server = Quic::connect(address, &Options::default()).unwrap();
        (0..1000).for_each(|seed| server.send(&payload::request(seed, 100)).unwrap());
        closed.send(server.close()).unwrap();
    });
    let mut client = listener.accept().unwrap();
    has_closed.recv_timeout(Duration::from_secs(60)).unwrap().unwrap();
    (0..1000).for_each(|seed| assert_eq!(client.recv().unwrap(), payload::request(seed, 100)));
}
