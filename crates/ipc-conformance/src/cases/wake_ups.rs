//! Point 2 when the system refuses the byte that wakes a sleeping peer.

use ipc_core::{Error, Result};

use crate::case::{Case, KB, Needs, case};
use crate::link::Link;
use crate::message::Run;
use crate::order::Order;
use crate::rig::Rig;
use crate::sys::{self, seccomp};

pub(super) const CASES: &[Case] = &[
    case!(a_refused_wake_up_is_reported_and_made_up_for, [2], Sleepy).needs(Needs::Path),
    case!(halves: a_refused_wake_up_is_reported_and_made_up_for, [2], Sleepy).needs(Needs::Path),
    case!(a_wait_for_room_makes_up_for_a_refused_wake_up, [2], Sleepy).needs(Needs::Path),
];

/// Calls `body` while wake-ups are refused. Its one possible error is the refusal.
fn refusing(rig: &Rig, link: &mut Link, body: impl FnOnce(&mut Link) -> Result<()> + Send) {
    match seccomp::refusing_single_bytes(link, body) {
        None => rig.skip("needs seccomp"),
        Some(Ok(())) => {}
        Some(Err(Error::Io { cause, .. })) if cause.raw_os_error() == Some(libc::ENOBUFS) => {}
        Some(Err(other)) => panic!("expected ENOBUFS, and got {other:?}"),
    }
}

fn a_refused_wake_up_is_reported_and_made_up_for(rig: &Rig) {
    let rig = &rig.with(|setup| setup.socket_buffer = Some(212_992));

    // The peer sleeps until there is a message.
    let (mut peer, mut link) = rig.echoing_pair();
    link.ping().unwrap();
    sys::wait_until_fast_asleep(peer.child().id());
    // A send that fails is not delivered, and the next one wakes the peer for any that was.
    let (run, mut sent) = (Run::of([100]).times(3), 0);
    refusing(rig, &mut link, |link| {
        run.messages().try_for_each(|(id, len)| link.put(id, len).map(|()| sent = id))
    });
    link.put(sent + 1, 100).unwrap();
    link.get_all(&run.times(sent + 1)).unwrap();
    peer.part(link);

    // The peer sleeps until there is room.
    let (mut peer, mut link) = rig.pair();
    let run = Run::of([100 * KB]).times(if rig.subject().info.in_place { 300 } else { 20 });
    peer.tell(Order::Send(run.clone()));
    link.get(1, 100 * KB).unwrap();
    sys::wait_until_fast_asleep(peer.child().id());
    let mut left = run.messages().skip(1).peekable();
    let mut receive = |link: &mut Link| {
        while let Some(&(id, len)) = left.peek() {
            link.get(id, len)?;
            left.next();
        }
        Ok(())
    };
    refusing(rig, &mut link, &mut receive);
    receive(&mut link).unwrap();
    peer.part(link);
}

/// The peer sleeps in a send, so it makes no room until it is told of the room that it has.
fn a_wait_for_room_makes_up_for_a_refused_wake_up(rig: &Rig) {
    let rig = &rig.with(|setup| setup.socket_buffer = Some(212_992));
    let (mut peer, mut link) = rig.pair();
    let (long, short) = (Run::of([100 * KB]), Run::of([100]));
    let filling: Run = peer.ask(Order::Fill(long.clone()));
    if filling.messages().next().is_none() {
        // Both sides would wait in a send for good, with no wake-up refused.
        rig.skip("needs a channel that holds a message of 100 KB");
    }
    let flood = long.times(if rig.subject().info.in_place { 300 } else { 20 });
    peer.tell(Order::Send(long.clone()));
    peer.tell(Order::Expect(short.clone()));
    peer.tell(Order::Expect(flood.clone()));
    sys::wait_until_fast_asleep(peer.child().id());
    let mut went = false;
    refusing(rig, &mut link, |link| {
        link.get_all(&filling).unwrap();
        // This gives the last message's place back, whether or not it goes.
        link.put_all(&short).map(|()| went = true)
    });
    if !went {
        link.put_all(&short).unwrap();
    }
    link.put_all(&flood).unwrap();
    link.get_all(&long).unwrap();
    peer.part(link);
}
