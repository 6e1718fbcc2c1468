//! Point 4: a call that is short of memory or descriptors leaves its message or client for the next.

use std::fs::File;

use crate::case::{Case, MB, Needs, case};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;
use crate::role::PATIENCE;
use crate::sys::{self, condition};

pub(super) const CASES: &[Case] = &[
    case!(a_receiver_out_of_memory_tries_again, [4], Crowded).needs(Needs::Bundled),
    case!(halves: a_receiver_out_of_memory_tries_again, [4], Crowded).needs(Needs::Bundled),
    case!(a_listener_out_of_descriptors_keeps_its_client, [4], Crowded)
        .needs(Needs::MeetingOptions),
];

/// The message is too long for the allocator to find room in what it has. With the larger spare, the
/// transport's own buffer fits and the caller's does not.
fn a_receiver_out_of_memory_tries_again(rig: &Rig) {
    let len = 40 * MB;
    for (spare, is_owned) in [(8 * MB, false), (70 * MB, false), (70 * MB, true)] {
        let (mut peer, mut link) = rig.pair();
        peer.tell(Order::Send(Run::of([4, len, 5])));
        link.get(1, 4).unwrap();
        let mut receive = || {
            let mut buffer = Vec::new();
            let outcome = if is_owned {
                link.recv_owned()
            } else {
                link.recv_into(&mut buffer).map(|()| buffer.into())
            };
            outcome.map(|bytes| message::check(2, len, &bytes))
        };
        if let Err(error) = condition::with_address_space(spare, &mut receive) {
            assert!(error.to_string().contains("`ulimit -v`"), "{error}");
            receive().unwrap();
        }
        link.get(3, 5).unwrap();
        peer.part(link);
    }
}

/// Frees one descriptor at a time, so that each step of accepting fails once.
fn a_listener_out_of_descriptors_keeps_its_client(rig: &Rig) {
    if rig.subject().form == Some("wait_set") {
        rig.skip("this form opens descriptors of its own for a client that it has accepted");
    }
    sys::limit_descriptors(128);
    let mut door = rig.listen(&rig.address()).unwrap();
    rig.expect_service(&mut door);
    let mut peer = rig.peer();
    peer.tell(Order::Connect(door.address()));
    peer.tell(Order::Echo);
    let mut hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    let mut link = loop {
        match door.accept_timeout(PATIENCE) {
            Ok(link) => break link,
            Err(error) => assert!(error.to_string().contains("`ulimit -n`"), "{error}"),
        }
        hoard.pop().expect("still failing with descriptors free");
    };
    drop(hoard);
    link.ping().unwrap();
    peer.part(link);
}
