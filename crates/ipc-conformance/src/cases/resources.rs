//! Few descriptors, and none at all.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use ipc_core::{AddressKind, Deadline, Error, Result};

use crate::case::{Case, Needs, case};
use crate::link::{Link, fails_with};
use crate::order::Order;
use crate::rig::{Rig, Side};
use crate::role::{self, PATIENCE};
use crate::sys::{self, Errand};

pub(super) const CASES: &[Case] = &[
    case!(many_connections_fit_in_64_descriptors, [5, 8], Crowded),
    case!(running_out_of_descriptors_is_an_error, [5, 7], Crowded).needs(Needs::Address),
    case!(silent_clients_do_not_keep_the_last_descriptors, [7], Sleepy).needs(Needs::Path),
];

const LIMIT: u64 = 64;

/// Calls `body` with a way to open one connection after another to a peer that echoes.
fn with_supply(rig: &Rig, body: impl FnOnce(&mut dyn FnMut() -> Result<Link>)) {
    if rig.subject().info.address == AddressKind::None {
        let mut child = None;
        return body(&mut || {
            let (peer, link) = rig.echoing_pair();
            child = Some(peer);
            Ok(link)
        });
    }
    let mut peer = rig.peer();
    peer.tell(Order::Unix(Errand::LimitDescriptors(LIMIT)));
    if rig.side == Side::Listener {
        let mut door = rig.listen(&rig.address()).unwrap();
        peer.tell(Order::Pester(door.address()));
        body(&mut || door.accept_timeout(PATIENCE));
        peer.kill();
    } else {
        let address = peer.listen(rig.address());
        peer.tell(Order::Serve);
        body(&mut || rig.connect(&address));
    }
}

/// Opens 2,000 connections on each side. A transport that is slow to connect stops early, but not
/// before a leak of one descriptor each time would have used them all up.
fn many_connections_fit_in_64_descriptors(rig: &Rig) {
    sys::limit_descriptors(LIMIT);
    for rig in rig.sides() {
        with_supply(&rig, |open| {
            let mut cycle = || open().unwrap().ping().unwrap();
            cycle();
            let (before, start) = (sys::descriptors(), Instant::now());
            for count in 1..2000 {
                cycle();
                if count > LIMIT && start.elapsed().as_millis() > 700 && !role::thorough() {
                    break;
                }
            }
            // A transport with threads may close its descriptors a little later.
            let deadline = Deadline::after(PATIENCE / 4);
            while sys::descriptors() > before && !deadline.has_passed() {
                thread::sleep(Duration::from_millis(5));
            }
            assert!(sys::descriptors() <= before, "{before} grew to {}", sys::descriptors());
        });
    }
}

/// Starts with no descriptor free and frees one at a time, so that each step of opening fails once.
fn running_out_of_descriptors_is_an_error(rig: &Rig) {
    sys::limit_descriptors(LIMIT);
    for mut rig in rig.sides() {
        // A client that a failed `accept` leaves with no answer comes back in good time.
        rig.far.connect_timeout = Some(PATIENCE / 8);
        with_supply(&rig, |open| {
            open().unwrap().ping().unwrap();
            let mut hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
            let mut attempt = || open().and_then(|mut link| link.ping());
            while let Err(error) = attempt() {
                assert!(!matches!(error, Error::TimedOut { .. }), "a hang in place of an error");
                assert!(error.to_string().contains("`ulimit -n`"), "no remedy in: {error}");
                assert!(hoard.pop().is_some(), "still failing with descriptors free: {error}");
            }
        });
    }
}

/// The program holds most descriptors, so they run out before the listener reaches its limit on
/// silent clients.
fn silent_clients_do_not_keep_the_last_descriptors(rig: &Rig) {
    sys::limit_descriptors(4 * LIMIT);
    let (report, reports) = mpsc::channel();
    let options = rig.near.options().on_refusal(move |why| _ = report.send(why.to_string()));
    let mut door = rig.subject().near.listen(&rig.address(), &options).unwrap();
    let mut peer = rig.peer();
    let _silent = [(); 50].map(|()| UnixStream::connect(door.address()).unwrap());
    fails_with!(door.accept_timeout(Duration::from_millis(50)), TimedOut);
    let _hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    peer.tell(Order::Pester(door.address()));
    let deadline = Deadline::after(PATIENCE);
    while let Err(error) = door.accept_timeout(PATIENCE).and_then(|mut link| link.ping()) {
        assert!(!deadline.has_passed(), "the silent clients still hold the others up: {error}");
        thread::sleep(Duration::from_millis(20));
    }
    peer.kill();
    let is_reported = reports.try_iter().any(|why| why.contains("hello"));
    assert!(is_reported || !rig.subject().heeds_options, "no dropped client was reported");
}
