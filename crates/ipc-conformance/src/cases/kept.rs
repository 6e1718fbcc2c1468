//! `recv_owned`: a message can be kept, and keeping it holds nobody up.

use std::thread;

use ipc_core::{Deadline, Message, Result};

use crate::case::{Case, KB, MB, Needs, case};
use crate::link::{Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(kept_messages_stall_no_sender_and_outlive_the_connection, [1, 2], Crowded),
    case!(halves: kept_messages_stall_no_sender_and_outlive_the_connection, [1, 2], Crowded)
        .needs(Needs::InPlace),
    case!(both_sides_may_keep_requests_and_answers, [1, 2], OneWait).needs(Needs::InPlace),
];

/// More messages of each kind than a transport has buffers for.
fn plenty() -> Run {
    Run::of([0, 30, 20 * KB, 17 * KB, 20 * KB, 17 * KB, MB / 3]).times(42)
}

fn check_all(run: &Run, kept: &[Message]) {
    run.messages().zip(kept).for_each(|((id, len), bytes)| message::check(id, len, bytes));
}

/// Keeps each message of `run` until the last, and sends it back.
pub(crate) fn keep_and_echo(link: &mut Link, run: &Run) -> Result<()> {
    let mut kept = Vec::new();
    for _ in run.messages() {
        let request = link.recv_owned()?;
        link.send(&request)?;
        kept.push(request);
    }
    check_all(run, &kept);
    Ok(())
}

fn kept_messages_stall_no_sender_and_outlive_the_connection(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let run = plenty();
    fails_with!(link.recv_owned_by(Deadline::NOW), TimedOut);
    peer.tell(Order::Send(run.clone()));
    let kept = Vec::from_iter(run.messages().map(|_| link.recv_owned().unwrap()));
    peer.part(link);
    thread::spawn(move || check_all(&run, &kept)).join().unwrap();
}

fn both_sides_may_keep_requests_and_answers(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let run = plenty();
    // The second round starts with the buffers that another thread has given back.
    for _ in 0..2 {
        peer.tell(Order::KeepAndEcho(run.clone()));
        let ask = |(id, len)| link.put(id, len).and_then(|()| link.recv_owned()).unwrap();
        let kept = Vec::from_iter(run.messages().map(ask));

        // Both sides still have room for a long message.
        let long = Run::of([MB / 3]);
        peer.tell(Order::Expect(long.clone()));
        peer.tell(Order::Send(long.clone()));
        link.put_all(&long).and_then(|()| link.get_all(&long)).unwrap();
        let run = &run;
        thread::scope(|scope| _ = scope.spawn(move || check_all(run, &kept)));
    }
    peer.part(link);
}
