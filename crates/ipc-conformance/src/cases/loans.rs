//! Points 1 and 4 for `reserve` with `commit`, and for `send_parts`.

use std::mem;

use crate::calls::SendCall;
use crate::case::{Case, KB, MB, case};
use crate::link::{Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_loan_sends_what_is_committed, [1], OneWait).main(),
    case!(halves: a_loan_sends_what_is_committed, [1, 2], OneWait),
    case!(a_loan_that_is_not_committed_sends_nothing, [1, 4], OneWait).main(),
    case!(halves: a_loan_that_is_not_committed_sends_nothing, [2, 4], OneWait),
    case!(parts_arrive_as_one_message, [1], OneWait).main(),
    case!(halves: parts_arrive_as_one_message, [1, 2], OneWait),
    #[cfg(target_os = "linux")]
    case!(a_childs_drop_leaves_a_loan, [8], Crowded).needs(crate::case::Needs::Bundled),
];

const LIMIT: usize = MB + 1;
/// One for each place where a transport may put a message.
const SIZES: [usize; 7] = [0, 20, 100, 5 * KB, 70 * KB, 300 * KB, LIMIT];

fn pair(rig: &Rig) -> (Peer, Link) {
    rig.with(|setup| setup.max_message = Some(LIMIT)).pair()
}

/// Reserves `len` bytes, and commits a message of `used`, which the peer must receive.
fn commit(peer: &mut Peer, link: &mut Link, len: usize, used: usize) {
    peer.tell(Order::Expect(Run::of([used])));
    let mut loan = link.reserve(len).unwrap();
    assert_eq!(loan.len(), len);
    assert!(len == 0 || loan.as_ptr().addr() % 8 == 0, "{len} bytes are not aligned");
    message::write(1, &mut loan[..used]);
    loan.commit(used).unwrap();
}

/// Receives a message of `len` bytes, so that the next send may be lent its buffer.
fn take_request(peer: &mut Peer, link: &mut Link, len: usize) {
    peer.tell(Order::Send(Run::of([len])));
    link.get(1, len).unwrap();
}

fn a_loan_sends_what_is_committed(rig: &Rig) {
    let (mut peer, mut link) = pair(rig);
    for len in SIZES {
        for used in [len, len / 2, len.min(3), 0] {
            commit(&mut peer, &mut link, len, used);
            take_request(&mut peer, &mut link, len);
            commit(&mut peer, &mut link, len, used);
        }
    }
    peer.part(link);
}

fn a_loan_that_is_not_committed_sends_nothing(rig: &Rig) {
    let (mut peer, mut link) = pair(rig);
    fails_with!(link.reserve(LIMIT + 1).map(drop), TooLarge);
    fails_with!(link.reserve(usize::MAX).map(drop), TooLarge);
    for len in SIZES {
        // That is more loans than any transport has large buffers.
        for round in 0..12 {
            if round % 4 == 3 {
                take_request(&mut peer, &mut link, len);
            }
            let mut loan = link.reserve(len).unwrap();
            message::write(99, &mut loan);
            match round % 3 {
                0 => drop(loan),
                1 => fails_with!(loan.commit(len + 1), TooLarge),
                _ => mem::forget(loan),
            }
        }
        peer.tell(Order::Expect(Run::of([7])));
        link.put(1, 7).unwrap();
        commit(&mut peer, &mut link, len, len);
    }
    peer.part(link);
}

fn parts_arrive_as_one_message(rig: &Rig) {
    let (mut peer, mut link) = pair(rig);
    peer.tell(Order::Expect(Run::of([0])));
    link.send_parts(&[]).unwrap();
    let longest = message::new(1, LIMIT);
    fails_with!(link.send_parts(&[&longest, b"!"]), TooLarge);

    peer.tell(Order::Expect(Run::of([3000])));
    link.send_parts(&Vec::from_iter(message::new(1, 3000).chunks(1))).unwrap();
    peer.tell(Order::Expect(Run::of(SIZES)));
    SendCall::Parts.send(&mut link, &Run::of(SIZES)).unwrap();
    peer.part(link);
}

#[cfg(target_os = "linux")]
fn a_childs_drop_leaves_a_loan(rig: &Rig) {
    let (mut peer, mut link) = pair(rig);
    for len in [100, 70 * KB, LIMIT] {
        peer.tell(Order::Expect(Run::of([len])));
        let mut loan = link.reserve(len).unwrap();
        message::write(1, &mut loan);
        crate::sys::fork::drop_in_child(loan).commit(len).unwrap();
    }
    peer.part(link);
}
