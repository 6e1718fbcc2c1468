//! Point 8: what a host program does to its own descriptors and signals is harmless.

use std::fs;

use super::hosts::impose;
use crate::case::{Case, MB, Needs, case};
use crate::link::fails_with;
use crate::message::Run;
use crate::order::Order;
use crate::peer::introduce;
use crate::rig::Rig;
use crate::sys::condition::Condition;
use crate::sys::{self, signals};

pub(super) const CASES: &[Case] = &[
    case!(closed_standard_streams_stay_closed, [8], Crowded).needs(Needs::MeetingOptions),
    case!(a_blocking_call_sleeps_despite_o_nonblock, [8], Sleepy).needs(Needs::Bundled),
    case!(sigpipe_may_be_restored_after_opening, [3, 8], Crowded).needs(Needs::Bundled),
];

fn closed_standard_streams_stay_closed(rig: &Rig) {
    let mut peers = [rig.peer(), rig.peer()];
    for peer in &mut peers {
        // This starts the runtime of an async peer, whose descriptors are not the transport's.
        peer.listen(rig.address());
        peer.tell(Order::StopListening);
        impose(rig, peer, &Condition::ClosedStandardStreams);
    }
    let [listener, client] = &mut peers;
    introduce(listener, client, rig.address(), &Run::of([4, 2 * MB]));
    for mut peer in peers {
        for number in 0..3 {
            let file = fs::read_link(format!("/proc/{}/fd/{number}", peer.child().id()));
            assert!(file.is_err(), "what is printed to descriptor {number} would go to {file:?}");
        }
        peer.finish();
    }
}

/// A peer that spins is never seen asleep, and the case passes its deadline.
fn a_blocking_call_sleeps_despite_o_nonblock(rig: &Rig) {
    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(212_992)).pair();
    let (short, long) = (Run::of([8]), Run::of([MB]).times(40));
    for _ in 0..2 {
        peer.tell(Order::Send(short.clone()));
        peer.request(Order::Expect(short.clone()));
        link.get_all(&short).unwrap();
        sys::wait_until_asleep(peer.child().id());
        link.put_all(&short).unwrap();
        peer.answer::<()>().unwrap();
        peer.tell(Order::Send(long.clone()));
        link.get(1, MB).unwrap();
        sys::wait_until_asleep(peer.child().id());
        long.messages().skip(1).for_each(|(id, len)| link.get(id, len).unwrap());
        impose(rig, &mut peer, &Condition::NonBlocking);
    }
    peer.part(link);
}

fn sigpipe_may_be_restored_after_opening(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    link.put(1, 4).unwrap();
    signals::restore_sigpipe();
    peer.kill();
    fails_with!(link.put_all(&Run::of([4, MB]).endless()), Disconnected);
}
