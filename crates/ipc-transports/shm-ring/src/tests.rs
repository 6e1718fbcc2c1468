//! Tests that reach into a connection's memory. The conformance suite covers the rest.

mod hostile;
mod memory;
mod model;
mod pieces;
mod routes;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use crate::channel::Channel;
use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::region::Region;
use crate::{Listener, Options, ShmRing, Transport};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn pair(limit: usize) -> [ShmRing; 2] {
    let options = Options::default().max_message(limit);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let mut listener = ShmRing::listen(&path, &options).unwrap();
    let guest = thread::spawn(move || ShmRing::connect(path, &options).unwrap());
    [listener.accept_timeout(Duration::from_secs(60)).unwrap(), guest.join().unwrap()]
}

/// The memory as `side` sends and as it receives.
fn views(side: &ShmRing) -> [Region; 2] {
    side.0.sender.outbox.region.views(false)
}

/// A pair whose ring counters start at `position`, on the portable path if `portable`. Without
/// `marks`, each side takes the other for a peer of the first release.
fn pair_at(limit: usize, position: u32, portable: bool, marks: bool) -> [ShmRing; 2] {
    pair(limit).map(|ShmRing(mut channel, controls)| {
        let Channel { sender, receiver, .. } = &mut channel;
        let [outward, inward] = sender.outbox.region.views(portable);
        outward.head().store(position, Relaxed);
        inward.tail().store(position, Relaxed);
        receiver.inbox = Inbox::new(inward, limit, marks);
        sender.outbox = Outbox::new(outward, limit, marks);
        ShmRing(channel, controls)
    })
}
