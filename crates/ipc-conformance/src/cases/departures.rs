//! Point 3 from the sender's side: a peer that has gone takes no more messages.

use std::thread;
use std::time::Duration;

use ipc_core::{AddressKind, Info};

use crate::calls::SendCall;
use crate::case::{Case, case};
use crate::link::{Link, fails_with};
use crate::message::Run;
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_send_fails_once_the_peer_has_closed, [3], Sleepy).main(),
    case!(halves: a_send_fails_once_the_peer_has_closed, [2, 3], Sleepy),
    case!(a_send_fails_soon_after_any_death, [3], Sleepy),
    case!(a_late_answer_to_a_dead_peer_fails, [3], Sleepy),
    #[cfg(target_os = "linux")]
    case!(a_send_fails_once_the_peer_has_died_in_its_sleep, [3], Sleepy),
    #[cfg(target_os = "linux")]
    case!(halves: a_send_fails_once_the_peer_has_died_in_its_sleep, [2, 3], Sleepy),
];

/// The time between two sends, as of a program that logs.
const PAUSE: Duration = Duration::from_millis(10);

/// How many sends may succeed although the peer is gone. Over a network, it is the answer to one
/// of them that tells.
fn allowance(info: &Info) -> usize {
    if info.address == AddressKind::HostPort || cfg!(windows) { 2 } else { 0 }
}

/// Panics unless a send fails after at most `allowed` that succeed, and every call after it too.
#[track_caller]
fn expect_refusal(link: &mut Link, call: SendCall, allowed: usize) {
    let line = Run::of([100]);
    let mut outcome = call.send(link, &line);
    for _ in 0..allowed {
        if outcome.is_ok() {
            thread::sleep(PAUSE);
            outcome = call.send(link, &line);
        }
    }
    fails_with!(outcome, Disconnected);
    SendCall::ALL.into_iter().for_each(|call| fails_with!(call.send(link, &line), Disconnected));
}

fn a_send_fails_once_the_peer_has_closed(rig: &Rig) {
    let endings = [(Order::Close, SendCall::Copy), (Order::Drop, SendCall::Batch)];
    for (rig, (ending, call)) in rig.sides().iter().cycle().zip(endings) {
        let (mut peer, mut link) = rig.pair();
        // One side has sent before, and the other has a message still to receive.
        let before = Run::of([100]);
        if matches!(ending, Order::Close) {
            link.put_all(&before).unwrap();
            peer.tell(Order::Expect(before.clone()));
        }
        peer.tell(Order::Send(before.clone()));
        peer.ask::<()>(ending);
        expect_refusal(&mut link, call, allowance(&rig.subject().info));
        link.get_all(&before).unwrap();
        link.expect_end();
        peer.part(link);
    }
}

/// The peer is not receiving, so nothing wakes it and finds it gone.
fn a_send_fails_soon_after_any_death(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    peer.ask::<()>(Order::Report);
    peer.kill();
    // These sends take at least the 100 ms of the contract.
    expect_refusal(&mut link, SendCall::InPlace, 10);
}

/// An answer can take a short cut through shared memory, which must not pass the check by.
fn a_late_answer_to_a_dead_peer_fails(rig: &Rig) {
    rig.on_both_sides(|rig| {
        let (mut peer, mut link) = rig.pair();
        let request = Run::of([100]);
        peer.tell(Order::Send(request.clone()));
        link.get_all(&request).unwrap();
        peer.ask::<()>(Order::Report);
        peer.kill();
        // Working the answer out takes the 100 ms of the contract.
        thread::sleep(10 * PAUSE);
        expect_refusal(&mut link, SendCall::Copy, allowance(&rig.subject().info));
    });
}

#[cfg(target_os = "linux")]
fn a_send_fails_once_the_peer_has_died_in_its_sleep(rig: &Rig) {
    let (mut peer, mut link) = rig.echoing_pair();
    link.ping().unwrap();
    crate::sys::wait_until_asleep(peer.child().id());
    peer.kill();
    expect_refusal(&mut link, SendCall::Copy, allowance(&rig.subject().info));
}
