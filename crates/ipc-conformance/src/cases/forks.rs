//! A `fork` with no `exec`: the child neither harms a connection nor hides its close.

use super::hosts::impose;
use crate::case::{Case, KB, MB, Needs, case};
use crate::link::fails_with;
use crate::message::{self, Run};
use crate::order::Order;
use crate::residue::Residue;
use crate::rig::Rig;
use crate::sys::condition::Condition;
use crate::sys::fork::{Sleeper, drop_in_child};

pub(super) const CASES: &[Case] = &[
    #[cfg(not(ipc_portable))]
    case!(a_sleeping_child_hides_no_close, [3], Crowded).needs(Needs::Bundled).main(),
    #[cfg(not(ipc_portable))]
    case!(halves: a_sleeping_child_hides_no_close, [3], Crowded).needs(Needs::Bundled),
    #[cfg(not(ipc_portable))]
    case!(a_sleeping_child_holds_no_address, [5], Crowded).needs(Needs::MeetingOptions),
    case!(a_childs_drop_leaves_the_connection, [3], Crowded).needs(Needs::Bundled).main(),
    case!(halves: a_childs_drop_leaves_the_connection, [3], Crowded).needs(Needs::Bundled),
    case!(a_childs_drop_leaves_the_listener, [5], Crowded).needs(Needs::MeetingOptions),
    case!(a_daemon_takes_over_a_connection, [3, 8], Crowded).needs(Needs::Bundled),
    case!(a_daemon_takes_over_a_listener, [5], Crowded).needs(Needs::MeetingOptions),
];

pub(crate) fn a_sleeping_child_hides_no_close(rig: &Rig) {
    for rig in rig.with(|setup| setup.socket_buffer = Some(212_992)).sides() {
        let (mut peer, mut link) = rig.echoing_pair();
        link.ping().unwrap();
        let _sleeper = Sleeper::start();
        drop(link);
        assert!(!peer.ask::<bool>(Order::JudgeEnd), "the close looked like a death");
        peer.finish();

        // This peer waits for room.
        let (mut peer, link) = rig.pair();
        let flood = Run::of([50 * KB]);
        peer.ask::<Run>(Order::Fill(flood.clone()));
        peer.request(Order::Send(flood.endless()));
        let _sleeper = Sleeper::start();
        drop(link);
        assert_eq!(peer.answer::<()>().unwrap_err().kind, "Disconnected");
        peer.finish();
    }
}

#[cfg(not(ipc_portable))]
fn a_sleeping_child_holds_no_address(rig: &Rig) {
    let abstract_name = format!("\0ipc-conformance-{}", std::process::id());
    let is_path = rig.subject().info.address == ipc_core::AddressKind::Path;
    for address in [Some(rig.address()), is_path.then_some(abstract_name)].iter().flatten() {
        let Ok(mut door) = rig.listen(address) else { continue };
        rig.expect_service(&mut door);
        let (address, _sleeper) = (door.address(), Sleeper::start());
        drop(door);
        fails_with!(rig.connect(&address), NoListener);
        rig.expect_service(&mut rig.listen(&address).unwrap());
    }
}

pub(crate) fn a_childs_drop_leaves_the_connection(rig: &Rig) {
    for rig in rig.sides() {
        let (mut peer, mut link) = rig.pair();
        let (first, later) = (Run::of([100 * KB]).times(2), Run::of([100 * KB, 8, MB]).times(30));
        peer.tell(Order::Send(first));
        let kept = link.recv_owned().unwrap();
        link.get(2, 100 * KB).unwrap();
        let (mut link, kept) = drop_in_child((link, kept));
        peer.tell(Order::Send(later.clone()));
        peer.tell(Order::Echo);
        link.get_all(&later).and_then(|()| link.bounce(&later)).unwrap();
        message::check(1, 100 * KB, &kept);
        peer.part(link);
    }
}

fn a_childs_drop_leaves_the_listener(rig: &Rig) {
    let mut door = rig.listen(&rig.address()).unwrap();
    rig.expect_service(&mut door);
    fails_with!(door.accept_timeout(std::time::Duration::from_millis(1)), TimedOut);
    let mut door = drop_in_child(door);
    fails_with!(rig.listen(&door.address()), AddrInUse);
    rig.expect_service(&mut door);
}

fn a_daemon_takes_over_a_connection(rig: &Rig) {
    for rig in rig.sides() {
        let (mut peer, mut link) = rig.pair();
        let run = Run::of([8, 100 * KB]);
        peer.ask::<()>(Order::Report);
        impose(&rig, &mut peer, &Condition::Daemon);
        assert!(peer.child().wait().unwrap().success());
        peer.tell(Order::Expect(run.clone()));
        peer.tell(Order::Send(run.clone()));
        peer.tell(Order::Drop);
        link.put_all(&run).and_then(|()| link.get_all(&run)).unwrap();
        assert!(!link.ends_abruptly(), "the daemon's close looked like a death");
    }
}

fn a_daemon_takes_over_a_listener(rig: &Rig) {
    let mut peer = rig.peer();
    let address = peer.listen(rig.address());
    impose(rig, &mut peer, &Condition::Daemon);
    assert!(peer.child().wait().unwrap().success());
    peer.tell(Order::Accept);
    peer.tell(Order::Echo);
    rig.connect(&address).unwrap().ping().unwrap();
    peer.tell(Order::Drop);
    peer.ask::<()>(Order::StopListening);
    fails_with!(rig.connect(&address), NoListener);
    let sockets = Residue::now(rig).paths.into_iter().filter(|path| path.as_os_str() == &*address);
    assert_eq!(sockets.count(), 0, "the daemon has left its socket behind");
}
