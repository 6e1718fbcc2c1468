//! The soak's worker processes. Each prints its events as they happen, so that a panic or a hang
//! keeps those before it.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ipc_core::{AddressKind, Deadline};
use serde::{Deserialize, Serialize};

use crate::cases::closes::{self, Ending};
use crate::cases::kills::{self, Moment};
use crate::cases::{giving_up, lagging, shutdown};
use crate::message::{Run, random_size};
use crate::order::Order;
use crate::residue::Residue;
use crate::rig::Rig;
use crate::role::Task;
use crate::sys;
use crate::ways::Way;

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Event {
    /// A peer was killed. This is the time until `Disconnected`, or `None` if the peer died before
    /// this side knew of it.
    Killed(Option<Duration>),
    /// This many messages arrived whole and in order.
    Carried(u64),
    /// The worker has this many more descriptors and files than when it began.
    Leaked { descriptors: usize, files: usize },
}

fn report(event: &Event) {
    println!("{}", serde_json::to_string(event).expect("JSON"));
}

pub(super) fn perform(rig: &Rig, task: &Task) {
    match *task {
        Task::Kills { seed, count } => kills(rig, seed, count),
        Task::Stream { seed, count } => stream(rig, seed, count),
        Task::Rounds { seed, count } => rounds(rig, seed, count),
        Task::Endings { seed, count } => endings(rig, seed, count),
        Task::Case(_) | Task::Peer { .. } => unreachable!("{task:?} is not the soak's"),
    }
}

fn kills(rig: &Rig, seed: u64, count: usize) {
    let (mut random, sides) = (Rng::with_seed(seed), rig.sides());
    let has_handshake = rig.subject().info.address != AddressKind::None;
    watching_for_leaks(rig, || {
        for _ in 0..count {
            let rig = &sides[random.usize(..sides.len())];
            let pick = random.usize(..Moment::ALL.len() + usize::from(has_handshake));
            report(&Event::Killed(match Moment::ALL.get(pick) {
                Some(&moment) => Some(kills::kill(rig, moment, &mut random)),
                None => kills::kill_in_handshake(rig, &mut random),
            }));
        }
    });
}

/// The two sides take turns to send bursts of 1 to 8,192 messages. Most are under 1 KB, one in a
/// hundred is up to 64 KB, and one in ten thousand is up to 2 MB.
fn stream(rig: &Rig, seed: u64, count: u64) {
    let mut random = Rng::with_seed(seed);
    let sizes = (0..50_021).map(|index| match (index % 10_000, index % 100) {
        (0, _) => random.usize(..2 << 20),
        (_, 0) => random_size(&mut random, 16),
        _ => random_size(&mut random, 10),
    });
    let run = Run::of(sizes).times(count);
    let bursts = Vec::from_iter((0..1009).map(|_| 1 + random_size(&mut random, 13) as u32));
    watching_for_leaks(rig, || {
        let (mut peer, mut link) = rig.pair();
        peer.tell(Order::Converse { run: run.clone(), bursts: bursts.clone() });
        link.converse(&run, &bursts, true).unwrap();
        peer.tell(Order::ExpectEnd);
        peer.part(link);
        report(&Event::Carried(count));
    });
}

/// Rounds with a slow receiver take turns with sends that are given up, on one connection. Half-way,
/// both sides split it if they can.
fn rounds(rig: &Rig, seed: u64, count: u64) {
    let mut random = Rng::with_seed(seed);

    watching_for_leaks(rig, || {
        let (mut peer, mut link) = rig.pair();
        for round in 0..count {
            if rig.subject().splits() && round == count / 2 {
                peer.tell(Order::Split);
                link = link.into_halves().unwrap();
            }
            report(&Event::Carried(if round % 2 == 0 {
                lagging::round(&mut peer, &mut link, random.u32(4..=21), &mut random)
            } else {
                let way = random.choice(Way::ALL).expect("a way");
                // Short messages would take long to fill a channel.
                let least = if way == Way::Timeout { 4 << 10 } else { 0 };
                giving_up::round(&mut peer, &mut link, way, least + random_size(&mut random, 22))
            }));
        }
        peer.tell(Order::ExpectEnd);
        peer.part(link);
    });
}

/// Each round has a connection of its own. Most are shutdowns, whose race is the hardest to hit.
fn endings(rig: &Rig, seed: u64, count: u64) {
    let (mut random, sides) = (Rng::with_seed(seed), rig.sides());
    watching_for_leaks(rig, || {
        for round in 0..count {
            let rig = &sides[random.usize(..sides.len())];
            let close = |random: &mut Rng| {
                let ending = random.choice(Ending::ALL).expect("an ending");
                closes::round(rig, ending, (4 << 10) + random_size(random, 16))
            };
            report(&Event::Carried(match round % 20 {
                0 | 10 => close(&mut random),
                #[cfg(target_os = "linux")]
                5 => {
                    crate::cases::forks::a_sleeping_child_hides_no_close(rig);
                    crate::cases::forks::a_childs_drop_leaves_the_connection(rig);
                    0
                }
                _ => shutdown::race(rig, &mut random).unwrap_or(0),
            }));
        }
    });
}

/// Counts descriptors and files before and after `body`. Each count follows a clean connection at
/// the same addresses, which takes over what a killed listener left there.
fn watching_for_leaks(rig: &Rig, body: impl FnOnce()) {
    let settle = || {
        for rig in rig.sides() {
            let (peer, mut link) = rig.echoing_pair();
            link.ping().unwrap();
            peer.part(link);
        }
    };
    settle();
    let (descriptors, files) = (sys::descriptors(), Residue::now(rig).paths.len());
    body();
    settle();
    // A transport with threads may close its descriptors a little later.
    let deadline = Deadline::after(Duration::from_secs(10));
    while sys::descriptors() > descriptors && !deadline.has_passed() {
        thread::sleep(Duration::from_millis(5));
    }
    report(&Event::Leaked {
        descriptors: sys::descriptors().saturating_sub(descriptors),
        files: Residue::now(rig).paths.len().saturating_sub(files),
    });
}
