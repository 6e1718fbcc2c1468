//! The memory that large messages took is given back, as the resident sizes of both sides show.

use std::process;
use std::time::Duration;

use ipc_core::Deadline;

use crate::calls::SendCall;
use crate::case::{Case, MB, Needs, case};
use crate::link::{Link, fails_with};
use crate::message::Run;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::role::PATIENCE;
use crate::sys;
use crate::ways::Way;

pub(super) const CASES: &[Case] = &[
    case!(idleness_gives_memory_back, [4], Sleepy).needs(Needs::ReturnedMemory).main(),
    case!(halves: idleness_gives_memory_back, [2, 4], Sleepy).needs(Needs::ReturnedMemory),
    case!(a_send_that_is_given_up_holds_no_memory, [4], Sleepy).needs(Needs::ReturnedMemory),
    case!(halves: a_send_that_is_given_up_holds_no_memory, [2, 4], Sleepy)
        .needs(Needs::ReturnedMemory),
];

/// An allocator would keep a freed block of this size, so freeing it is not enough.
const BURST: usize = 14 * MB;
/// What a process may keep: a channel's fixed buffers, and the code that has run.
const KEPT: usize = 8 * MB;

/// A pair, and the resident sizes of the two processes when it was new.
struct Watched {
    peer: Peer,
    link: Link,
    before: [(u32, u64); 2],
    halves: bool,
}

impl Watched {
    fn new(rig: &Rig) -> Self {
        // After this, glibc serves blocks as large from its heap, as it does in most programs.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(BURST + 4 * MB)));
        let (mut peer, link) = rig.with(|setup| setup.socket_buffer = Some(212_992)).pair();
        peer.ask::<()>(Order::Report);
        let before = [process::id(), peer.child().id()].map(|id| (id, sys::resident(id)));
        Self { peer, link, before, halves: rig.halves }
    }

    /// Lets both sides wait until they have shrunk: the peer in one endless receive, and this side
    /// in short ones. A sending half may need a call of its own, so halves trade small messages.
    fn expect_shrinking(&mut self) {
        let (deadline, small) = (Deadline::after(PATIENCE / 3), Run::of([5]));
        self.peer.tell(Order::Expect(small.clone()));
        loop {
            let grown = self.before.map(|(id, before)| sys::resident(id).saturating_sub(before));
            if grown.iter().all(|&bytes| bytes < KEPT as u64) {
                return self.link.put_all(&small).unwrap();
            }
            assert!(!deadline.has_passed(), "this side and its peer keep {grown:?} bytes");
            fails_with!(self.link.recv_timeout(Duration::from_millis(50)), TimedOut);
            if self.halves {
                self.peer.tell(Order::Send(small.clone()));
                self.peer.tell(Order::Expect(small.clone()));
                self.link.put_all(&small).and_then(|()| self.link.get_all(&small)).unwrap();
            }
        }
    }
}

fn idleness_gives_memory_back(rig: &Rig) {
    let (mut pair, burst) = (Watched::new(rig), Run::of([BURST]));
    pair.peer.tell(Order::Expect(burst.clone()));
    pair.peer.tell(Order::SendBy(SendCall::InPlace, burst.clone()));
    SendCall::InPlace.send(&mut pair.link, &burst).unwrap();
    pair.link.get_all(&burst).unwrap();
    pair.expect_shrinking();

    // The buffers grow again.
    let again = Run::of([MB + 1]);
    pair.peer.tell(Order::Echo);
    SendCall::InPlace.send(&mut pair.link, &again).unwrap();
    pair.link.get_all(&again).unwrap();
    pair.peer.part(pair.link);
}

fn a_send_that_is_given_up_holds_no_memory(rig: &Rig) {
    let mut pair = Watched::new(rig);
    for way in Way::ALL {
        let sent = way.give_up(&mut pair.link, BURST);
        pair.peer.tell(Order::Expect(sent));
        pair.expect_shrinking();
    }
    // The last small message follows a frame that may have been open all this time.
    pair.peer.ask::<()>(Order::Report);
    pair.peer.part(pair.link);
}
