//! Point 4: however a send is given up, it is never delivered and leaves no buffer taken. The soak
//! repeats these rounds.

use crate::case::{Case, KB, MB, case};
use crate::link::Link;
use crate::message::Run;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::ways::Way;

pub(super) const CASES: &[Case] = &[
    case!(a_send_that_is_given_up_leaves_no_buffer_taken, [4], Crowded),
    case!(halves: a_send_that_is_given_up_leaves_no_buffer_taken, [2, 4], Crowded),
];

fn a_send_that_is_given_up_leaves_no_buffer_taken(rig: &Rig) {
    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(212_992)).pair();
    for way in [Way::Error, Way::TooLong, Way::Panic] {
        [20, 30 * KB].into_iter().for_each(|len| _ = round(&mut peer, &mut link, way, len));
    }
    [Way::Panic, Way::Timeout].into_iter().for_each(|way| _ = round(&mut peer, &mut link, way, MB));
    peer.part(link);
}

/// Gives up the answer to a message of `len` bytes, which may have been lent the same buffer. The
/// connection then carries a small message, and the peer sends more of the same length. Returns how
/// many messages arrived.
pub(crate) fn round(peer: &mut Peer, link: &mut Link, way: Way, len: usize) -> u64 {
    let (request, small, more) = (Run::of([len]), Run::of([5]), Run::of([len]).times(3));
    peer.tell(Order::Send(request.clone()));
    link.get_all(&request).unwrap();
    let sent = way.give_up(link, len);
    let count = [&request, &sent, &small, &more].map(|run| run.messages().count() as u64);
    peer.tell(Order::Expect(sent));
    peer.tell(Order::Expect(small.clone()));
    peer.request(Order::Send(more.clone()));
    link.put_all(&small).and_then(|()| link.get_all(&more)).unwrap();
    peer.answer::<()>().unwrap();
    count.iter().sum()
}
