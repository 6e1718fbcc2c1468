//! Points 1, 2 and 4 for `send_batch`.

use ipc_core::{Error, Result};

use crate::blocking;
use crate::calls::SendCall;
use crate::case::{Case, KB, MB, Needs, case};
use crate::link::{FULL, Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_batch_arrives_as_its_messages, [1, 2], OneWait).main(),
    case!(halves: a_batch_arrives_as_its_messages, [1, 2], OneWait),
    case!(a_cancelled_batch_delivers_its_first_messages, [4], Sleepy).needs(Needs::Async),
    case!(halves: a_cancelled_batch_delivers_its_first_messages, [2, 4], Sleepy)
        .needs(Needs::Async),
];

const LIMIT: usize = MB + 1;
/// The length of a message that follows a cancelled batch.
const MARKER: usize = 777;

fn narrow(rig: &Rig) -> Rig {
    rig.with(|setup| (setup.socket_buffer, setup.max_message) = (Some(212_992), Some(LIMIT)))
}

fn a_batch_arrives_as_its_messages(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    let mut exchange = |link: &mut Link, call: SendCall, run: Run| {
        peer.tell(Order::Expect(run.clone()));
        call.send(link, &run).unwrap();
    };
    let batches = [
        Run::of([]),
        Run::of([0]),
        Run::of([0, 0, 1, 0]),
        Run::of([100]).times(64),
        Run::of([9, LIMIT, 5, 40 * KB, 0, 70 * KB, 7]),
        // More bytes than most channels hold, and more messages than some.
        Run::of([5 * KB, 30 * KB, 3]).times(300),
    ];
    for (batch, between) in batches.into_iter().zip(SendCall::ALL.into_iter().cycle()) {
        exchange(&mut link, SendCall::Batch, batch);
        exchange(&mut link, between, Run::of([11]));
    }
    for sizes in [[LIMIT + 1, 4, 4], [4, LIMIT + 1, 4], [4, 4, LIMIT + 1]] {
        fails_with!(SendCall::Batch.send(&mut link, &Run::of(sizes)), TooLarge);
        exchange(&mut link, SendCall::Batch, Run::of([12, 13]));
    }
    peer.ask::<()>(Order::Report);

    // A batch follows a send that timed out, and another answers it.
    let (sent, small) = (link.fill(&Run::of([LIMIT]), FULL / 4).unwrap(), Run::of([20, 0, 3000]));
    peer.tell(Order::Expect(sent));
    peer.tell(Order::Expect(small.clone()));
    peer.tell(Order::SendBy(SendCall::Batch, small.times(30)));
    SendCall::Batch.send(&mut link, &small).unwrap();
    link.get_all(&small.times(30)).unwrap();
    peer.part(link);
}

fn a_cancelled_batch_delivers_its_first_messages(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    for run in [Run::of([1001, 3000]).times(4000), Run::of([50, 900 * KB]).times(80)] {
        let send = || SendCall::Batch.send(&mut link, &run);
        fails_with!(blocking::cancelling_batches(FULL, send), TimedOut);
        peer.request(Order::ExpectStartOf(run.clone()));
        SendCall::Batch.send(&mut link, &Run::of([MARKER])).unwrap();
        let count: usize = peer.answer().unwrap();
        assert!((1..run.messages().count()).contains(&count), "{count} messages arrived");
    }
    peer.part(link);
}

/// Receives the first messages of `run` until a marker comes, and returns how many there were.
pub(crate) fn expect_start_of(link: &mut Link, run: &Run) -> Result<usize> {
    for (count, (id, len)) in run.messages().enumerate() {
        match link.recv()? {
            marker if marker == message::new(1, MARKER) => return Ok(count),
            bytes => message::check(id, len, bytes),
        }
    }
    Err(Error::protocol("all of a cancelled batch arrived"))
}
