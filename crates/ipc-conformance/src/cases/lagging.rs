//! Point 2 with a slow receiver: whatever the sizes, pauses and calls, the sender waits and every
//! message arrives. The soak repeats these rounds.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use ipc_core::{Error, Result};

use crate::calls::{RecvCall, SendCall};
use crate::case::{Case, MB, case};
use crate::link::{FULL, Link};
use crate::message::{self, Run, random_size};
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::role;

pub(super) const CASES: &[Case] = &[
    case!(a_slow_receiver_gets_every_message, [1, 2], Crowded),
    case!(halves: a_slow_receiver_gets_every_message, [1, 2], Crowded),
];

/// The most messages that a round leaves unread, and the most bytes.
const BACKLOG: (u64, usize) = (3000, 6 * MB);
/// The most that it sends while the receiver catches up.
const FOLLOWING: (u64, usize) = (200, 2 * MB);

fn a_slow_receiver_gets_every_message(rig: &Rig) {
    let mut random = rig.random();
    // Each transport and form gets rounds of its own.
    let name = [rig.subject().info.name, &rig.near.wait].concat();
    let own = name.bytes().map(u64::from).sum::<u64>() << 1 | u64::from(rig.halves);
    random.seed(random.get_seed() ^ own << 32);
    let (mut peer, mut link) = rig.pair();
    for bits in [10, 19].repeat(if role::thorough() { 10 } else { 1 }) {
        round(&mut peer, &mut link, bits, &mut random);
    }
    peer.part(link);
}

/// Sends until the channel is full while the peer reads nothing, and then sends on while it reads
/// by fits and starts. Messages are shorter than `2^bits` bytes. Returns how many there were.
pub(crate) fn round(peer: &mut Peer, link: &mut Link, bits: u32, random: &mut Rng) -> u64 {
    let offered = sizes(bits, BACKLOG, random);
    let goes = |&(id, len): &(u64, usize)| match link.send_timeout(&message::new(id, len), FULL) {
        Err(Error::TimedOut { .. }) => false,
        outcome => outcome.map(|()| true).unwrap(),
    };
    let mut runs = vec![offered.times(offered.messages().take_while(goes).count() as u64)];
    runs.extend((0..2).map(|_| sizes(random.u32(1..=bits), FOLLOWING, random)));
    peer.request(Order::Dawdle { runs: runs.clone(), seed: random.u64(..) });
    for run in &runs[1..] {
        random.choice(SendCall::ALL).expect("a call").send(link, run).unwrap();
    }
    peer.answer::<()>().unwrap();
    runs.iter().map(|run| run.messages().count() as u64).sum()
}

/// A message of nearly `2^bits` bytes and up to three of any shorter length, again and again.
fn sizes(bits: u32, (count, bytes): (u64, usize), random: &mut Rng) -> Run {
    let mut sizes = vec![random.usize(1 << (bits - 1)..1 << bits)];
    sizes.extend((0..random.usize(..4)).map(|_| random_size(random, bits)));
    let fit = bytes * sizes.len() / sizes.iter().sum::<usize>();
    Run::of(sizes).times(count.min(fit as u64))
}

/// Receives `runs`, and now and then pauses and changes to another call.
pub(crate) fn dawdle(link: &mut Link, runs: &[Run], seed: u64) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    let (mut call, mut left) = (RecvCall::Lent, 0);
    for (id, len) in runs.iter().flat_map(Run::messages) {
        if left == 0 {
            thread::sleep(Duration::from_micros(random_size(&mut random, 13) as u64));
            call = random.choice(RecvCall::ALL).expect("a call");
            left = 1 + random_size(&mut random, 9);
        }
        left -= 1;
        call.expect(link, id, len)?;
    }
    Ok(())
}
