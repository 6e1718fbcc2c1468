//! Point 2: either side sends when it likes, and a full channel makes it wait.

use std::thread;

use ipc_core::Wait;

use crate::case::{Case, KB, MB, Needs, case};
use crate::link::{FULL, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(bursts_go_both_ways_in_order, [1, 2], EveryWait).main(),
    case!(both_sides_send_before_either_receives, [2], OneWait),
    case!(a_full_channel_makes_the_sender_wait, [2, 4], EveryWait).main(),
    case!(a_full_direction_leaves_the_other_open, [2, 4], OneWait),
    case!(try_send_gets_a_large_message_through, [2, 4], OneWait),
    case!(a_sleeper_is_woken_every_time, [2], EveryWait).main(),
    case!(a_wait_mode_that_is_not_offered_is_refused, [2], OneWait).needs(Needs::MissingWait),
];

fn bursts_go_both_ways_in_order(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let (run, bursts) = (Run::mixed(&mut rig.random(), 17).times(300), vec![1, 1, 2, 40, 1, 3, 70]);
    peer.tell(Order::Converse { run: run.clone(), bursts: bursts.clone() });
    link.converse(&run, &bursts, true).unwrap();
    peer.ask::<()>(Order::Report);
    peer.part(link);
}

fn both_sides_send_before_either_receives(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let run = Run::of([4, 100, 0, KB]).times(40);
    for (_, len) in run.messages() {
        peer.tell(Order::Send(Run::of([len])));
        peer.tell(Order::Expect(Run::of([len + 1])));
        link.put(1, len + 1).unwrap();
        link.get(1, len).unwrap();
    }
    peer.ask::<()>(Order::Report);
    peer.part(link);
}

fn a_full_channel_makes_the_sender_wait(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    for sizes in [Run::of([1500, 0, 4000]), Run::of([100 * KB])] {
        let sent = link.fill(&sizes, FULL).unwrap();
        // This send can only end once the peer starts to read.
        let last = Run::of([150 * KB]);
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(FULL);
                peer.tell(Order::Expect(sent));
                peer.ask::<()>(Order::Expect(last.clone()));
            });
            link.put_all(&last).unwrap();
        });
    }
    peer.part(link);
}

fn a_full_direction_leaves_the_other_open(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let sent = link.fill(&Run::of([50 * KB]), FULL).unwrap();
    let back = Run::of([10, MB, 0, 70 * KB]);
    peer.tell(Order::Send(back.clone()));
    link.get_all(&back).unwrap();
    peer.ask::<()>(Order::Expect(sent));
    peer.part(link);
}

fn try_send_gets_a_large_message_through(rig: &Rig) {
    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(212_992)).pair();
    let run = Run::of([6 * MB, 6 * MB, 5]);
    peer.tell(Order::Expect(run.clone()));
    for (id, len) in run.messages() {
        let message = message::new(id, len);
        while !link.try_send(&message).unwrap() {
            thread::yield_now();
        }
    }
    peer.ask::<()>(Order::Report);
    peer.part(link);
}

/// The pauses straddle the moment at which the peer stops spinning and goes to sleep.
fn a_sleeper_is_woken_every_time(rig: &Rig) {
    let (peer, mut link) = rig.echoing_pair();
    let mut random = rig.random();
    for _ in 0..100 {
        let pause = std::time::Duration::from_micros(message::random_size(&mut random, 10) as u64);
        let until = ipc_core::Deadline::after(pause);
        while !until.has_passed() {
            std::hint::spin_loop();
        }
        link.ping().unwrap();
    }
    peer.part(link);
}

fn a_wait_mode_that_is_not_offered_is_refused(rig: &Rig) {
    let info = rig.subject().info;
    for wait in Wait::ALL.iter().filter(|wait| !info.waits.contains(wait)) {
        let rig = rig.with(|setup| setup.wait = wait.name().into());
        fails_with!(rig.spawn(Order::ConnectParent, |_| ()).map(drop), Unsupported);
    }
}
