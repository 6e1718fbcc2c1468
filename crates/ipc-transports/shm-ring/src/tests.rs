//! Tests that reach into a connection's memory. The conformance suite covers the rest.

mod hostile;
mod memory;
mod model;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use crate::channel::Channel;
use crate::inbox::Inbox;
use crate::outbox::Outbox;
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

/// A pair whose ring counters start at `position`, on the portable path if `portable`.
fn pair_at(limit: usize, position: u32, portable: bool) -> [ShmRing; 2] {
    pair(limit).map(|ShmRing(mut channel)| {
        let Channel { sender, receiver, .. } = &mut channel;
        let region = sender.outbox.region.clone();
        let region = if portable { region.portable() } else { region };
        region.head().store(position, Relaxed);
        region.reversed().tail().store(position, Relaxed);
        receiver.inbox = Inbox::new(region.reversed(), limit);
        sender.outbox = Outbox::new(region, limit);
        ShmRing(channel)
    })
}
