//! Points 1, 3 and 4 for `recv_pieces`, and for the other calls beside it.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use ipc_core::Deadline;

use crate::calls::{RecvCall, SendCall, joined};
use crate::case::{Case, KB, MB, case};
use crate::link::{FULL, Link, fails_with};
use crate::message::{self, Run, Stamp};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(pieces_make_up_each_message, [1, 4], OneWait).main(),
    case!(halves: pieces_make_up_each_message, [1, 2, 4], OneWait),
    case!(no_call_delivers_what_a_killed_sender_began, [3], Sleepy).main(),
    case!(halves: no_call_delivers_what_a_killed_sender_began, [2, 3], Sleepy),
];

/// Larger than most channels, once their socket buffers are small.
const LARGE: usize = 3 * MB;

fn narrow(rig: &Rig) -> Rig {
    rig.with(|setup| setup.socket_buffer = Some(212_992))
}

fn pieces_make_up_each_message(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    let run = Run::of([0, 1, 0, 24, 4 * KB, 64 * KB + 1, 256 * KB, LARGE + 5, 7]);
    peer.tell(Order::SendBy(SendCall::Copy, run.clone()));
    RecvCall::Pieces.expect_all(&mut link, &run).unwrap();

    // The other calls come in between. The first message of each run is an answer.
    let run = Run::of([300 * KB, 8, 0, 20 * KB, 500]).times(13);
    for call in [SendCall::Copy, SendCall::InPlace] {
        peer.tell(Order::Expect(Run::of([300 * KB])));
        peer.tell(Order::SendBy(call, run.clone()));
        link.put(1, 300 * KB).unwrap();
        let calls = RecvCall::ALL.into_iter().flat_map(|other| [RecvCall::Pieces, other]).cycle();
        run.messages().zip(calls).for_each(|((id, len), call)| {
            call.expect(&mut link, id, len).unwrap();
        });
    }

    // Unless the channel takes it all, the peer gives this send up half-way.
    if peer.ask::<bool>(Order::Offer(LARGE)) {
        RecvCall::Pieces.expect(&mut link, 1, LARGE).unwrap();
    } else {
        fails_with!(link.recv_pieces_by(Deadline::after(FULL), &mut |_, _| ()), TimedOut);
    }
    peer.tell(Order::Send(Run::of([5])));
    RecvCall::Pieces.expect(&mut link, 1, 5).unwrap();

    // A closure that panics may have used its message up, but no other.
    peer.tell(Order::SendBy(SendCall::Copy, Run::of([MB + 1, 6])));
    let give_up = || link.recv_pieces(&mut |_, _| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(AssertUnwindSafe(give_up)).is_err());
    let mut next = Stamp::of(link.recv().unwrap());
    if next == Stamp::new(1, MB + 1) {
        next = Stamp::of(link.recv().unwrap());
    }
    assert_eq!(next, Stamp::new(2, 6));
    peer.part(link);
}

fn no_call_delivers_what_a_killed_sender_began(rig: &Rig) {
    let run = Run::of([LARGE]).endless();
    let start = || {
        let (mut peer, link) = narrow(rig).pair();
        peer.ask::<()>(Order::Report);
        peer.tell(Order::SendBy(SendCall::Copy, run.clone()));
        (peer, link)
    };

    // When a first piece is shown, the sender is in the middle of this message or of a later one.
    let (mut peer, mut link) = start();
    let mut doomed = Some(&mut peer);
    let outcome = run.messages().try_for_each(|(id, len)| {
        let bytes = joined(|each| {
            link.recv_pieces(&mut |offset, piece| {
                doomed.take().into_iter().for_each(|peer| peer.kill());
                each(offset, piece);
            })
        });
        bytes.map(|bytes| message::check(id, len, &bytes))
    });
    fails_with!(outcome, Disconnected);
    expect_nothing(&mut link);

    let (mut peer, mut link) = start();
    let delay = Duration::from_micros(rig.random().u64(500..4000));
    let (outcome, _) = peer.kill_during(delay, || RecvCall::Into.expect_all(&mut link, &run));
    fails_with!(outcome, Disconnected);
    expect_nothing(&mut link);
}

fn expect_nothing(link: &mut Link) {
    for call in RecvCall::ALL {
        fails_with!(call.expect(link, 0, 0), Disconnected);
    }
}
