//! Point 3: a peer that is killed. The soak repeats these kills, and times them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use ipc_core::{Error, Result};

use crate::case::{Case, KB, Needs, case};
use crate::link::{Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::{Rig, Side};

pub(super) const CASES: &[Case] = &[
    case!(killed_while_both_sides_wait, [3], EveryWait).main(),
    case!(killed_in_the_middle_of_traffic, [3], EveryWait).main(),
    case!(killed_with_the_channel_full, [3], EveryWait),
    case!(try_calls_notice_a_death, [3], OneWait),
    case!(killed_in_the_handshake, [3], Crowded).needs(Needs::Address),
    case!(a_death_is_noticed_though_its_child_lives_on, [3, 8], Crowded),
];

/// What the two sides are doing when the peer is killed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Moment {
    /// Both wait for a message.
    Waiting,
    /// The peer sends, and this side receives.
    Receiving,
    /// The peer echoes.
    Bouncing,
    /// This side waits for room.
    Sending,
    /// The peer waits for room, and this side reads only after its death.
    PeerSending,
    TryingToReceive,
    TryingToSend,
}

impl Moment {
    pub(crate) const ALL: [Self; 7] = [
        Self::Waiting,
        Self::Receiving,
        Self::Bouncing,
        Self::Sending,
        Self::PeerSending,
        Self::TryingToReceive,
        Self::TryingToSend,
    ];
}

/// Kills a peer at a random time in `moment`. Returns how long it took to get `Disconnected`.
pub(crate) fn kill(rig: &Rig, moment: Moment, random: &mut Rng) -> Duration {
    let (mut peer, mut link) = rig.pair();
    let run = Run::mixed(random, 21).endless();
    let filler = Run::of([60 * KB]);
    peer.ask::<()>(Order::Report);
    match moment {
        Moment::Waiting | Moment::TryingToReceive => peer.tell(Order::ExpectEnd),
        Moment::Receiving | Moment::PeerSending => peer.tell(Order::Send(run.clone())),
        Moment::Bouncing => peer.tell(Order::Echo),
        Moment::Sending | Moment::TryingToSend => drop(link.fill(&filler, Duration::ZERO).unwrap()),
    }
    let delay = Duration::from_micros(random.u64(..4000));
    let ((outcome, noticed), killed) = peer.kill_during(delay, || {
        let outcome = match moment {
            Moment::Waiting => link.recv().map(drop),
            Moment::Receiving => link.get_all(&run),
            Moment::Bouncing => link.bounce(&run),
            Moment::Sending => link.put_all(&filler.endless()),
            Moment::PeerSending => {
                thread::sleep(delay + Duration::from_millis(1));
                link.get_all(&run)
            }
            Moment::TryingToReceive => keep_trying(|| Ok(link.try_recv()?.is_some())),
            Moment::TryingToSend => {
                let message = message::new(1, 60 * KB);
                keep_trying(|| link.try_send(&message).map(|_| false))
            }
        };
        (outcome, Instant::now())
    });
    fails_with!(outcome, Disconnected);
    assert!(noticed >= killed, "{moment:?}: a peer that was still alive was reported dead");
    link.expect_end();
    noticed - killed
}

fn keep_trying(mut attempt: impl FnMut() -> Result<bool>) -> Result<()> {
    while !attempt()? {
        thread::sleep(Duration::from_micros(100));
    }
    Ok(())
}

/// Kills a peer about when it connects or accepts. Returns how long it took to find out, unless
/// this side never knew of it.
pub(crate) fn kill_in_handshake(rig: &Rig, random: &mut Rng) -> Option<Duration> {
    let mut peer = rig.peer();
    let delay = Duration::from_micros(message::random_size(random, 13) as u64);
    let see_out = |mut link: Link| {
        link.expect_end();
        Instant::now()
    };
    if rig.side == Side::Connector {
        let address = peer.listen(rig.address());
        peer.tell(Order::Accept);
        let (noticed, killed) = peer.kill_during(delay, || match rig.connect(&address) {
            Ok(link) => see_out(link),
            refusal => {
                fails_with!(refusal, Disconnected | NoListener);
                Instant::now()
            }
        });
        return Some(noticed - killed);
    }

    let mut door = rig.listen(&rig.address()).unwrap();
    peer.tell(Order::Connect(door.address()));
    let dead = AtomicBool::new(false);
    thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let ((), killed) = peer.kill_during(delay, || ());
            dead.store(true, Ordering::Relaxed);
            killed
        });
        loop {
            let last_try = dead.load(Ordering::Relaxed);
            match door.accept_timeout(Duration::from_millis(1)) {
                Ok(link) => return Some(see_out(link) - killer.join().unwrap()),
                Err(Error::TimedOut { .. }) if last_try => return None,
                other => fails_with!(other, TimedOut),
            }
        }
    })
}

/// Goes through `moments` on both sides: once, and then again while that takes little time.
fn kill_in_each(rig: &Rig, moments: &[Moment]) {
    rig.on_both_sides(|rig| {
        repeat(rig, 3, |random| moments.iter().for_each(|&moment| _ = kill(rig, moment, random)));
    });
}

fn repeat(rig: &Rig, most: usize, mut round: impl FnMut(&mut Rng)) {
    let (mut random, start) = (rig.random(), Instant::now());
    random.seed(random.get_seed() ^ rig.side as u64);
    for _ in 0..most {
        round(&mut random);
        if start.elapsed() > Duration::from_millis(100) * most as u32 / 3
            && !crate::role::thorough()
        {
            break;
        }
    }
}

fn killed_while_both_sides_wait(rig: &Rig) {
    kill_in_each(rig, &[Moment::Waiting]);
}

fn killed_in_the_middle_of_traffic(rig: &Rig) {
    kill_in_each(rig, &[Moment::Receiving, Moment::Bouncing]);
}

fn killed_with_the_channel_full(rig: &Rig) {
    kill_in_each(rig, &[Moment::Sending, Moment::PeerSending]);
}

fn try_calls_notice_a_death(rig: &Rig) {
    kill_in_each(rig, &[Moment::TryingToReceive, Moment::TryingToSend]);
}

fn killed_in_the_handshake(rig: &Rig) {
    rig.on_both_sides(|rig| repeat(rig, 12, |random| _ = kill_in_handshake(rig, random)));
}

fn a_death_is_noticed_though_its_child_lives_on(rig: &Rig) {
    rig.on_both_sides(|rig| {
        let (mut peer, mut link) = rig.pair();
        let (mut role, awaited) = rig.cast(None);
        role.outlives_parent = true;
        peer.tell(Order::StartChild { role: Box::new(role), connected: false });
        let mut orphan = awaited.meet(None);
        peer.kill();
        link.expect_end();
        orphan.ask::<()>(Order::Report);
    });
}
