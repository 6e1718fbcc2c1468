//! Point 3: however a side ends, what it has sent arrives, and a close is told from a death.

use ipc_core::{Error, Result};

use crate::case::{Case, KB, MB, Needs, case};
use crate::link::{FULL, Link};
use crate::message::Run;
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(all_arrives_at_a_late_reader_that_answers, [3], Sleepy).main(),
    case!(a_close_is_not_abrupt, [3], OneWait).main(),
    case!(halves: a_close_is_not_abrupt, [3], OneWait),
    case!(a_death_within_a_message_is_abrupt, [3], Sleepy).main(),
    case!(a_death_is_abrupt_on_shared_memory, [3], EveryWait).needs(Needs::InPlace),
    case!(a_panic_is_not_a_close, [3], OneWait).needs(Needs::Bundled),
];

/// How a sender ends its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Close,
    Drop,
    Shutdown,
    /// It drops the sending half, and then shuts the connection down to stop the receiving one.
    HalfAndShutdown,
}

impl Ending {
    pub(crate) const ALL: [Self; 4] =
        [Self::Close, Self::Drop, Self::Shutdown, Self::HalfAndShutdown];
}

pub(crate) fn answer_each(link: &mut Link, run: &Run) -> Result<()> {
    run.messages().try_for_each(|(id, len)| {
        link.get(id, len)?;
        match link.try_send(b"an answer that nobody reads") {
            Ok(_) | Err(Error::Disconnected { .. }) => Ok(()),
            Err(other) => Err(other),
        }
    })
}

/// Fills the channel with messages of `len` bytes and ends it. Returns how many arrived.
pub(crate) fn round(rig: &Rig, ending: Ending, len: usize) -> u64 {
    let (mut peer, mut link) = rig.pair();
    let (sent, handle) = (link.fill(&Run::of([len]), FULL).unwrap(), link.shutdown_handle());
    let mut read = || peer.tell(Order::AnswerEach(sent.clone()));
    // Until the end of the round, the half or the whole that is still open.
    let (mut _half, mut _whole) = (None, None);
    match (ending, handle) {
        (Ending::Close, _) => {
            read();
            link.into_inner().close().unwrap();
        }
        (Ending::Drop, _) | (_, Err(_)) => {
            drop(link);
            read();
        }
        (_, Ok(handle)) => {
            if ending == Ending::Shutdown {
                _whole = Some(link);
            } else {
                _half = link.into_inner().split().ok().map(|(_, receiver)| receiver);
            }
            handle.shutdown();
            read();
        }
    }
    peer.ask::<()>(Order::ExpectEnd);
    peer.finish();
    sent.messages().count() as u64
}

fn all_arrives_at_a_late_reader_that_answers(rig: &Rig) {
    for (rig, ending) in rig.sides().iter().cycle().zip(Ending::ALL) {
        assert!(round(rig, ending, 10 * KB) > 0, "nothing was sent");
    }
}

fn a_close_is_not_abrupt(rig: &Rig) {
    for (rig, ending) in rig.sides().iter().cycle().zip([Order::Close, Order::Drop, Order::Leave]) {
        let (mut peer, mut link) = rig.pair();
        let run = Run::of([7, 30 * KB]);
        // The peer never reads this.
        link.put(1, 100).unwrap();
        peer.tell(Order::Send(run.clone()));
        peer.tell(ending.clone());
        link.get_all(&run).unwrap();
        assert!(!link.ends_abruptly(), "after {ending:?}");
        peer.kill();
    }
}

fn a_death_within_a_message_is_abrupt(rig: &Rig) {
    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(212_992)).pair();
    if peer.ask(Order::Offer(30 * MB)) {
        rig.skip("needs a channel that a message of 30 MB does not fit");
    }
    peer.kill();
    assert!(link.ends_abruptly());
}

fn a_death_is_abrupt_on_shared_memory(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let run = Run::of([7, 30 * KB]);
    peer.tell(Order::Send(run.clone()));
    link.get_all(&run).unwrap();
    peer.ask::<()>(Order::Report);
    peer.kill();
    assert!(link.ends_abruptly());
}

fn a_panic_is_not_a_close(rig: &Rig) {
    let (mut peer, link) = rig.pair();
    let panic = std::panic::AssertUnwindSafe(move || {
        let _dropped_while_unwinding = link;
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(std::panic::catch_unwind::<_, ()>(panic).is_err());
    assert!(peer.ask::<bool>(Order::JudgeEnd), "a panic looked like a close");
    peer.finish();
}
