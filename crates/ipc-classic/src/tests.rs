//! What the conformance suite cannot see from outside: which buffer is used, and a bad peer.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::thread;
use std::time::Duration;

use ipc_core::{AddressKind, Error, Info, Options};
use ipc_link::fragment::Piece;
use ipc_link::rendezvous::{self, Acceptor};
use ipc_sys::{Handle, Mapping};

use super::*;

#[derive(Debug)]
struct Plain(Mapping);

// SAFETY: a mapping is page-aligned and keeps its size.
unsafe impl Memory for Plain {
    fn create(_: &Arrival, size: usize) -> Result<(Self, Handle)> {
        Mapping::create(size).map(|(mapping, handle)| (Self(mapping), handle))
    }

    fn open(session: &mut Session, size: usize) -> Result<Self> {
        Mapping::open(&session.take_handle()?, size).map(Self)
    }

    fn start(&self) -> NonNull<u8> {
        self.0.start()
    }
}

const NOW: Deadline = Deadline::NOW;
const LIMIT: usize = 1000;

/// The host, and the guest, who starts with the shuttle.
fn pair() -> (Classic, Classic) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let info = Info::new("classic", "", AddressKind::Path);
    let options = Options::default().max_message(LIMIT);
    let mut acceptor = Acceptor::open(&info, &path, &options, Classic::host::<Plain>).unwrap();
    let prepare = || Ok((Classic::DETAIL, Classic::join::<Plain>));
    let guest =
        thread::spawn(move || rendezvous::connect_with(&info, path.as_os_str(), &options, prepare));
    let host = acceptor.next_by(Deadline::after(Duration::from_secs(60))).unwrap();
    (host, guest.join().unwrap().unwrap())
}

/// Receives a message of `len` bytes, replies, and says whether both were in the same place.
fn reply_reuses(side: &mut Classic, len: usize) -> bool {
    let request = side.receiver.recv_by(NOW).unwrap().as_ptr();
    let Ok(Room::InPlace { bytes, .. }) = side.reserve_by(len, NOW) else { panic!("no room") };
    let reused = bytes.as_ptr() == request;
    side.sender.publish(side.receiver.held_shuttle(), len, len).unwrap();
    reused
}

#[test]
fn replies_reuse_the_request_whoever_starts() {
    for (len, host_starts) in [(4, false), (4, true), (LIMIT, false), (LIMIT, true)] {
        let (host, guest) = pair();
        let (mut first, mut second) = if host_starts { (host, guest) } else { (guest, host) };
        first.send_by(&vec![0; len], NOW).unwrap();
        assert_eq!(reply_reuses(&mut second, len), !host_starts);
        for _ in 0..3 {
            assert!(reply_reuses(&mut first, len) && reply_reuses(&mut second, len));
        }
    }
}

#[test]
fn a_lent_message_leaves_room_for_the_next() {
    let (mut host, mut guest) = pair();
    for number in 0..5 {
        host.send_by(&[number], NOW).unwrap();
        assert_eq!(guest.receiver.recv_by(NOW).unwrap(), [number]);
    }
}

#[test]
fn the_shuttle_waits_its_turn() {
    let (mut host, mut guest) = pair();
    host.send_by(b"one", NOW).unwrap();
    host.send_by(b"two", NOW).unwrap();
    assert!(matches!(host.send_by(b"full", NOW), Err(Error::TimedOut { .. })));
    guest.send_by(b"", NOW).unwrap();
    host.receiver.recv_by(NOW).unwrap();
    host.send_by(b"three", NOW).unwrap();
    for expected in ["one", "two", "three"] {
        assert_eq!(guest.receiver.recv_by(NOW).unwrap(), expected.as_bytes());
    }
}

#[test]
fn a_bad_header_is_a_protocol_error() {
    let piece = |total, offset| Piece { total, offset };
    for (sequence, piece) in [
        (3, piece(4, 0)),
        (u32::MAX, piece(4, 0)),
        (0, piece(LIMIT as u32 + 1, 0)),
        (0, piece(u32::MAX, 0)),
        (0, piece(8, 4)),
        (0, piece(4, u32::MAX)),
    ] {
        let (mut host, mut guest) = pair();
        guest.receiver.end_loan().unwrap().publish(sequence, piece);
        assert!(
            matches!(host.receiver.recv_by(NOW), Err(Error::Protocol { .. })),
            "{sequence}, {piece:?}"
        );
    }
}

#[test]
fn a_scribbled_event_is_a_protocol_error() {
    let (mut host, mut guest) = pair();
    guest.receiver.end_loan().unwrap().scribble_on_events();
    assert!(matches!(host.receiver.recv_by(NOW), Err(Error::Protocol { .. })));
}
