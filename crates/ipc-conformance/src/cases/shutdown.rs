//! A `ShutdownHandle` ends the calls that wait, and what was sent before still arrives.

use std::thread;
use std::time::Duration;

use ipc_core::{AddressKind, Error, Result, ShutdownHandle};

use crate::case::{Case, KB, Needs, case};
use crate::link::{Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_handle_ends_a_waiting_receive_or_send, [3], EveryWait).main(),
    case!(halves: a_handle_ends_a_waiting_receive_or_send, [3], OneWait),
    case!(a_send_that_a_shutdown_overtakes_fails_or_arrives, [3], EveryWait).needs(Needs::InPlace),
    case!(halves: a_send_that_a_shutdown_overtakes_fails_or_arrives, [3], OneWait)
        .needs(Needs::InPlace),
    #[cfg(target_os = "linux")]
    case!(a_handle_ends_a_send_of_descriptors, [3], EveryWait).needs(Needs::Fds),
    case!(sends_that_race_a_shutdown_fail_or_arrive, [3], EveryWait),
    case!(a_handle_ends_a_waiting_accept, [5], OneWait).needs(Needs::Address),
];

/// Has another thread use a clone of `handle` once `body` is likely to wait. Any order must work.
fn shutting_down<T>(handle: &ShutdownHandle, body: impl FnOnce() -> T) -> T {
    let handle = handle.clone();
    let other = thread::spawn(move || {
        thread::sleep(Duration::from_millis(15));
        handle.shutdown();
    });
    let outcome = body();
    other.join().unwrap();
    outcome
}

/// Whether a send succeeded. It must not fail for any reason but the shutdown.
fn went(outcome: Result<()>) -> bool {
    !matches!(outcome, Err(Error::Disconnected { .. })) && outcome.map(|()| true).unwrap()
}

fn a_handle_ends_a_waiting_receive_or_send(rig: &Rig) {
    let rig = rig.with(|setup| setup.socket_buffer = Some(212_992));
    let (mut peer, mut link) = rig.pair();
    let (handle, run) = (rig.if_offered(link.shutdown_handle()), Run::of([2 * KB]));
    link.put_all(&run).unwrap();
    shutting_down(&handle, || link.expect_end());
    fails_with!(link.send(b"late"), Disconnected);
    // The peer learns of it although this side has dropped nothing.
    peer.tell(Order::Expect(run.clone()));
    peer.ask::<()>(Order::ExpectEnd);
    peer.part(link);
    handle.shutdown();

    let (mut peer, mut link) = rig.pair();
    peer.ask::<()>(Order::Send(run.clone()));
    let (handle, flood) = (link.shutdown_handle().unwrap(), Run::of([50 * KB]).endless());
    let goes = |&(id, len): &(u64, usize)| went(link.put(id, len));
    let sent = shutting_down(&handle, || flood.messages().take_while(goes).count());
    link.get_all(&run).unwrap();
    link.expect_end();
    peer.tell(Order::Expect(flood.times(sent as u64)));
    peer.ask::<()>(Order::ExpectEnd);
    peer.part(link);
}

fn a_send_that_a_shutdown_overtakes_fails_or_arrives(rig: &Rig) {
    for (len, peer_waits) in [(8, true), (8, false), (100 * KB, true), (100 * KB, false)] {
        let (mut peer, mut link) = rig.pair();
        let handle = rig.if_offered(link.shutdown_handle());
        let outcome = link.send_with(len, &mut |bytes| {
            message::write(1, bytes);
            handle.shutdown();
            if peer_waits {
                peer.ask::<()>(Order::ExpectEnd);
            }
        });
        if peer_waits {
            fails_with!(outcome, Disconnected);
        } else {
            peer.tell(Order::Expect(Run::of([len]).times(outcome.is_ok().into())));
            peer.ask::<()>(Order::ExpectEnd);
        }
        fails_with!(link.send(b"late"), Disconnected);
        peer.part(link);
    }
}

/// On shared memory it is the socket beside it that fills, and not the ring.
#[cfg(target_os = "linux")]
fn a_handle_ends_a_send_of_descriptors(rig: &Rig) {
    use crate::passing::{self, Load};

    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(64 * KB)).pair();
    let handle = rig.if_offered(link.shutdown_handle());
    let goes = |&id: &u64| went(passing::put(&mut link, (id, 8, 1), ipc_core::Deadline::NEVER));
    let sent = shutting_down(&handle, || (1..).take_while(goes).count());
    peer.tell(Order::Collect(Load::new(Run::of([8]).times(sent as u64), &[1])));
    peer.ask::<()>(Order::ExpectEnd);
    peer.part(link);
}

/// Sends `run` on one thread and receives it on another until both fail, while this one calls
/// `meanwhile`. Returns how many were sent and received.
pub(crate) fn flood(link: Link, run: &Run, meanwhile: impl FnOnce()) -> (usize, usize) {
    let (mut sender, mut receiver) = link.into_inner().split().unwrap();
    thread::scope(|scope| {
        let goes = |&(id, len): &(u64, usize)| went(sender.send(&message::new(id, len)));
        let sent = scope.spawn(|| run.messages().take_while(goes).count());
        let comes =
            |&(id, len): &(u64, usize)| went(receiver.recv().map(|it| message::check(id, len, it)));
        let received = scope.spawn(|| run.messages().take_while(comes).count());
        meanwhile();
        (sent.join().unwrap(), received.join().unwrap())
    })
}

/// Both sides send flat out until this one shuts down. Returns how many messages arrived, or `None`
/// if the transport has no handle or no halves.
pub(crate) fn race(rig: &Rig, random: &mut fastrand::Rng) -> Option<u64> {
    let (mut peer, mut link) = rig.pair();
    let Some(handle) = link.shutdown_handle().ok().filter(|_| rig.subject().splits()) else {
        peer.part(link);
        return None;
    };
    let bits = random.u32(4..18);
    let run = Run::mixed(random, bits).endless();
    peer.ask::<()>(Order::Report);
    peer.request(Order::Flood(run.clone()));
    let (sent, received) = flood(link, &run, || {
        thread::sleep(Duration::from_micros(random.u64(..2000)));
        handle.shutdown();
    });
    let (they_sent, they_received): (usize, usize) = peer.answer().unwrap();
    assert_eq!(they_received, sent, "what arrived of the sends of the side that shut down");
    // Over a network, a peer learns of the end only from the answer to a send.
    let learns_late =
        rig.subject().info.address == AddressKind::HostPort || !cfg!(target_os = "linux");
    assert!(
        received == they_sent || learns_late && received < they_sent,
        "{received} of {they_sent} arrived"
    );
    peer.finish();
    Some((sent + received) as u64)
}

fn sends_that_race_a_shutdown_fail_or_arrive(rig: &Rig) {
    let (mut random, sides) = (rig.random(), rig.sides());
    for rig in sides.iter().cycle().take(if crate::role::thorough() { 200 } else { 6 }) {
        if race(rig, &mut random).is_none() {
            rig.skip("needs a shutdown handle and `split`");
        }
    }
}

fn a_handle_ends_a_waiting_accept(rig: &Rig) {
    let mut door = rig.listen(&rig.address()).unwrap();
    let (mut peer, mut link) = rig.admit(&mut door);
    let handle = rig.if_offered(door.shutdown_handle());
    fails_with!(shutting_down(&handle, || door.accept()), Disconnected);
    fails_with!(door.accept(), Disconnected);
    fails_with!(rig.listen(&door.address()), AddrInUse);

    // A handle keeps neither the address nor a connection open.
    let (address, _unused) = (door.address(), link.shutdown_handle());
    drop(door);
    fails_with!(rig.connect(&address), NoListener);
    handle.shutdown();
    peer.tell(Order::Echo);
    link.ping().unwrap();
    peer.part(link);
}
