//! Tests that reach into a connection's memory. The conformance suite covers the rest.

mod capacity;
mod hostile;
mod memory;
mod model;
mod pieces;
mod routes;

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::channel::Channel;
use crate::fuzzing::{Step, hostile_peer};
use crate::inbox::Inbox;
use crate::outbox::Outbox;
use crate::region::Region;
use crate::word::{BufferId, Word};
use crate::{Listener, Options, ShmRing, Transport};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn pair(limit: usize) -> [ShmRing; 2] {
    let options = Options::default().max_message(limit);
    pair_with(&options, options.clone())
}

/// The host and the guest.
fn pair_with(hosts: &Options, options: Options) -> [ShmRing; 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let mut listener = ShmRing::listen(&path, hosts).unwrap();
    let guest = thread::spawn(move || ShmRing::connect(path, &options).unwrap());
    [listener.accept_timeout(Duration::from_secs(60)).unwrap(), guest.join().unwrap()]
}

/// The memory as `side` sends and as it receives.
fn views(side: &ShmRing) -> [Region; 2] {
    side.halves().sender.outbox.region.views(false)
}

/// A pair whose ring counters start at `position`, on the portable path if `portable`.
fn pair_at(limit: usize, capacity: usize, position: u32, portable: bool) -> [ShmRing; 2] {
    let options = Options::default().max_message(limit).capacity(capacity);
    pair_with(&options, options.clone()).map(|mut side| {
        let Channel { sender, receiver, .. } = side.halves_mut();
        let [outward, inward] = sender.outbox.region.views(portable);
        outward.head().store(position, Relaxed);
        inward.tail().store(position, Relaxed);
        receiver.inbox = Inbox::new(inward, limit);
        sender.outbox = Outbox::new(outward, limit, capacity);
        side
    })
}

#[test]
fn a_peer_with_another_layout_is_told_to_rebuild_and_holds_nobody_up() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let mut listener = ShmRing::listen(&path, &Options::default()).unwrap();
    let clients = thread::spawn(move || {
        // Its hello has no detail, as in the first release.
        let old = ipc_link::rendezvous::connect(&ShmRing::INFO, &path, &Options::default());
        ShmRing::connect(&path, &Options::default()).unwrap().send(b"new").unwrap();
        old.unwrap_err().to_string()
    });
    assert_eq!(listener.accept_timeout(Duration::from_secs(60)).unwrap().recv().unwrap(), b"new");
    let refusal = clients.join().unwrap();
    assert!(refusal.contains("rebuild both"), "{refusal}");
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_fuzzers_peer_gets_only_errors(limit: u32, start: u32, steps in vec(step(), 0..50)) {
        hostile_peer(limit, start, &steps);
    }
}

/// A step near the first position, with any word or one that could describe a message.
fn step() -> impl Strategy<Value = Step> {
    let message = (0..5000usize, 0..128u64, any::<bool>()).prop_map(|(len, place, sent)| {
        Word::new(len, BufferId::from_code(place)).with(Word::count(sent)).0
    });
    let jump =
        (1..3u64, prop_oneof![0..64u64, 0..200_000u64]).prop_map(|(area, at)| area << 32 | at);
    (any::<u8>(), prop_oneof![Just(0), 0..64u16], prop_oneof![message, jump, any::<u64>()])
}
