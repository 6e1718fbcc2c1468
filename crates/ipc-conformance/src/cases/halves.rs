//! Point 2 for a connection that has been split, as [`ipc_core::half`] describes it.

use std::thread;
use std::time::Duration;

use ipc_core::{Receiver, Result, Sender};

use crate::case::{Case, KB, MB, case};
use crate::link::{Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(halves_stream_a_hundred_megabytes_each_way, [2], Crowded),
    case!(halves_work_on_two_threads, [2], EveryWait).main(),
    case!(halves_keep_what_came_before_the_split, [2], OneWait),
    case!(halves_do_not_reuse_lent_bytes, [2], OneWait),
    case!(halves_dropping_the_sender_ends_one_direction, [2, 3], OneWait).main(),
    case!(halves_dropping_the_receiver_leaves_the_sender, [2, 3], OneWait),
    case!(halves_both_notice_a_death, [2, 3], Crowded),
];

fn split(rig: &Rig, link: Link) -> (Sender, Receiver) {
    rig.if_offered(link.into_inner().split())
}

fn put_all(sender: &mut Sender, run: &Run) -> Result<()> {
    run.messages().try_for_each(|(id, len)| match id % 2 {
        0 => sender.send(&message::new(id, len)),
        _ => sender.send_with(len, |bytes| message::write(id, bytes)),
    })
}

fn get_all(receiver: &mut Receiver, run: &Run) -> Result<()> {
    run.messages()
        .try_for_each(|(id, len)| receiver.recv().map(|bytes| message::check(id, len, bytes)))
}

/// Sends `run` on one thread while receiving it on another.
pub(crate) fn duplex((mut sender, mut receiver): (Sender, Receiver), run: &Run) -> Result<()> {
    let sending = thread::spawn({
        let run = run.clone();
        move || put_all(&mut sender, &run).map(|()| sender)
    });
    get_all(&mut receiver, run)?;
    sending.join().unwrap().map(drop)
}

fn both_ways(rig: &Rig, run: &Run) {
    let (mut peer, link) = rig.pair();
    let halves = split(rig, link);
    peer.tell(Order::Duplex(run.clone()));
    duplex(halves, run).unwrap();
    peer.finish();
}

fn halves_stream_a_hundred_megabytes_each_way(rig: &Rig) {
    both_ways(rig, &Run::of([MB - 64 * KB - 100, 64 * KB, 100]).times(300));
}

/// The peer is not split, and answers each message, so both halves keep going to sleep.
fn halves_work_on_two_threads(rig: &Rig) {
    let (mut peer, link) = rig.pair();
    let (mut sender, mut receiver) = split(rig, link);
    peer.tell(Order::Echo);
    let run = Run::mixed(&mut rig.random(), 18);
    fails_with!(sender.send_with(sender.max_message() + 1, |_| ()), TooLarge);
    fails_with!(receiver.recv_timeout(Duration::from_millis(1)), TimedOut);
    thread::scope(|scope| {
        scope.spawn(|| get_all(&mut receiver, &run).unwrap());
        put_all(&mut sender, &run).unwrap();
    });
    drop((sender, receiver));
    peer.finish();
}

fn halves_keep_what_came_before_the_split(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    peer.ask::<()>(Order::Send(Run::of([40])));
    let behind: Run = peer.ask(Order::Fill(Run::of([50, 20 * KB])));
    link.get(1, 40).unwrap();
    link.put(1, 60).unwrap();
    let (mut sender, mut receiver) = split(rig, link);
    get_all(&mut receiver, &behind).unwrap();
    peer.tell(Order::Expect(Run::of([60])));
    peer.tell(Order::Expect(Run::of([70])));
    put_all(&mut sender, &Run::of([70])).unwrap();
    peer.finish();
}

fn halves_do_not_reuse_lent_bytes(rig: &Rig) {
    let (mut peer, link) = rig.pair();
    let (mut sender, mut receiver) = split(rig, link);
    for len in [8, 24, KB, 100 * KB] {
        peer.tell(Order::Send(Run::of([len])));
        let lent = receiver.recv().unwrap();
        peer.tell(Order::Expect(Run::of([len]).times(3)));
        put_all(&mut sender, &Run::of([len]).times(3)).unwrap();
        peer.ask::<()>(Order::Report);
        message::check(1, len, lent);
    }
    peer.finish();
}

fn halves_dropping_the_sender_ends_one_direction(rig: &Rig) {
    for rig in &rig.sides() {
        let (mut peer, link) = rig.pair();
        let (mut sender, mut receiver) = split(rig, link);
        let run = Run::of([10, MB, 0]);
        peer.tell(Order::Expect(run.clone()));
        peer.tell(Order::ExpectEnd);
        peer.tell(Order::Send(run.times(9)));
        peer.tell(Order::Drop);
        put_all(&mut sender, &run).unwrap();
        drop(sender);
        get_all(&mut receiver, &run.times(9)).unwrap();
        fails_with!(receiver.recv(), Disconnected);
        peer.finish();
    }
}

fn halves_dropping_the_receiver_leaves_the_sender(rig: &Rig) {
    for rig in &rig.sides() {
        let (mut peer, link) = rig.pair();
        let (mut sender, receiver) = split(rig, link);
        drop(receiver);
        // More than most channels hold, so the sender must still learn of room.
        let run = Run::of([10, MB, 0]).times(18);
        peer.tell(Order::Expect(run.clone()));
        put_all(&mut sender, &run).unwrap();
        peer.ask::<()>(Order::Report);

        peer.request(Order::Send(Run::of([50 * KB]).endless()));
        drop(sender);
        assert_eq!(peer.answer::<()>().unwrap_err().kind, "Disconnected");
        peer.tell(Order::ExpectEnd);
        peer.finish();
    }
}

fn halves_both_notice_a_death(rig: &Rig) {
    let (mut peer, link) = rig.pair();
    let (mut sender, mut receiver) = split(rig, link);
    peer.kill_during(Duration::from_millis(50), || {
        thread::scope(|scope| {
            scope.spawn(|| fails_with!(receiver.recv(), Disconnected));
            fails_with!(put_all(&mut sender, &Run::of([MB]).endless()), Disconnected);
        });
    });
}
