//! Point 3: a peer that closes, exits or only pauses.

use crate::case::{Case, KB, MB, case};
use crate::link::{FULL, fails_with};
use crate::message::Run;
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(all_arrives_after_a_close_or_a_drop, [3], EveryWait).main(),
    case!(a_thousand_messages_outlive_their_sender, [3], Crowded),
    case!(a_thousand_messages_outlive_an_exit_with_no_drop, [3], Crowded),
    case!(a_full_channel_outlives_its_sender, [3], Sleepy),
    case!(all_arrives_from_a_peer_that_left_messages_unread, [3], Sleepy),
    case!(sending_to_a_closed_peer_fails_and_loses_nothing, [3], OneWait),
    case!(sending_to_a_closed_peer_spares_a_full_channel, [3], Sleepy),
    case!(try_recv_repeats_an_end_that_was_reported, [3], EveryWait),
    #[cfg(unix)]
    case!(a_stopped_peer_is_not_dead, [3], Sleepy),
];

fn all_arrives_after_a_close_or_a_drop(rig: &Rig) {
    for (rig, ending) in rig.sides().iter().cycle().zip([Order::Close, Order::Drop]) {
        let (mut peer, mut link) = rig.pair();
        let run = Run::of([7, 0, MB, 100, 0]);
        peer.tell(Order::Send(run.clone()));
        peer.tell(ending);
        link.get_all(&run).unwrap();
        link.expect_end();
        peer.part(link);
    }
    // The other way round, and with nothing ever sent.
    let (mut peer, link) = rig.pair();
    peer.tell(Order::ExpectEnd);
    link.into_inner().close().unwrap();
    peer.finish();
}

fn a_thousand_messages_outlive_their_sender(rig: &Rig) {
    thousand_then(rig, &Order::Leave);
}

fn a_thousand_messages_outlive_an_exit_with_no_drop(rig: &Rig) {
    thousand_then(rig, &Order::Exit(0));
}

fn thousand_then(rig: &Rig, ending: &Order) {
    rig.on_both_sides(|rig| {
        let (mut peer, mut link) = rig.pair();
        let run = Run::mixed(&mut rig.random(), 11).times(1000);
        peer.tell(Order::Send(run.clone()));
        peer.tell(ending.clone());
        link.get_all(&run).unwrap();
        link.expect_end();
        peer.expect_success();
    });
}

/// Nothing is read until the sender's process has gone.
fn a_full_channel_outlives_its_sender(rig: &Rig) {
    for rig in rig.sides() {
        let (mut peer, mut link) = rig.pair();
        let sent: Run = peer.ask(Order::Fill(Run::of([100, 30 * KB])));
        peer.vanish();
        link.get_all(&sent).unwrap();
        link.expect_end();
    }
}

/// Closing a socket that has unread input resets it, which can discard what it had yet to send.
fn all_arrives_from_a_peer_that_left_messages_unread(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    link.put(1, 100).unwrap();
    let sent: Run = peer.ask(Order::Fill(Run::of([100, 30 * KB])));
    peer.vanish();
    link.get_all(&sent).unwrap();
    link.expect_end();
}

fn sending_to_a_closed_peer_fails_and_loses_nothing(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let last_words = Run::of([200]);
    peer.tell(Order::Send(last_words.clone()));
    peer.finish();
    fails_with!(link.put_all(&Run::of([10 * KB]).endless()), Disconnected);
    link.get_all(&last_words).unwrap();
    link.expect_end();
    fails_with!(link.fill(&Run::of([10 * KB]), FULL * 1000), Disconnected);
}

/// The peer fills the channel and closes, and this side then sends to it. All of the peer's
/// messages must arrive, although some may not have left its socket.
fn sending_to_a_closed_peer_spares_a_full_channel(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let sent: Run = peer.ask(Order::Fill(Run::of([100, 30 * KB])));
    peer.ask::<()>(Order::Drop);
    peer.tell(Order::Leave);
    // A peer that is still delivering may take and discard any number.
    if let Err(error) = link.put_all(&Run::of([10 * KB]).times(1000)) {
        fails_with!(Err::<(), _>(error), Disconnected);
    }
    link.get_all(&sent).unwrap();
    link.expect_end();
    fails_with!(link.put_all(&Run::of([10 * KB]).endless()), Disconnected);
    peer.expect_success();
}

/// "Nothing yet" after `Disconnected` would say that the peer is back.
fn try_recv_repeats_an_end_that_was_reported(rig: &Rig) {
    let (peer, mut link) = rig.pair();
    peer.finish();
    link.expect_end();
    for _ in 0..3 {
        fails_with!(link.try_recv(), Disconnected);
    }
}

/// One side waits for a message while the peer is stopped, and the other for room.
#[cfg(unix)]
fn a_stopped_peer_is_not_dead(rig: &Rig) {
    use std::{thread, time::Duration};

    use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

    rig.with(|setup| setup.socket_buffer = Some(212_992)).on_both_sides(|rig| {
        let (mut peer, mut link) = rig.echoing_pair();
        link.ping().unwrap();
        let pid = Pid::from_child(peer.child());
        kill_process(pid, Signal::STOP).unwrap();
        waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();
        let len = if rig.side == crate::rig::Side::Listener { 100 } else { 4 * MB };
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_secs(3));
                kill_process(pid, Signal::CONT).unwrap();
            });
            link.bounce(&Run::of([len, 8])).unwrap();
        });
        peer.part(link);
    });
}
