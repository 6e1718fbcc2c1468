//! Point 8: the library leaves its host process as it found it. That nothing is printed is checked
//! after every case.

use crate::case::{Case, MB, case};
use crate::link::fails_with;
use crate::message::Run;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::sys::{Errand, signals};

pub(super) const CASES: &[Case] = &[
    case!(no_signal_handler_is_installed, [8], OneWait),
    case!(a_dead_peer_raises_no_sigpipe, [3, 8], Crowded),
    case!(no_descriptor_leaks_into_children, [8], OneWait),
    #[cfg(target_os = "linux")]
    case!(no_thread_is_started, [8], EveryWait),
];

/// Calls `check` at each stage in the life of a connection, on both of its sides.
fn throughout(rig: &Rig, mut check: impl FnMut(Option<&mut Peer>)) {
    if rig.subject().info.address != ipc_core::AddressKind::None {
        let _door = rig.listen(&rig.address()).unwrap();
        check(None);
    }
    for rig in rig.sides() {
        let (mut peer, mut link) = rig.pair();
        let run = Run::of([4, 2 * MB]);
        peer.tell(Order::Expect(run.clone()));
        peer.tell(Order::Send(run.clone()));
        link.put_all(&run).and_then(|()| link.get_all(&run)).unwrap();
        check(Some(&mut peer));
        let halves = link.into_inner().split();
        check(None);
        drop(halves);
        check(None);
    }
}

fn no_signal_handler_is_installed(rig: &Rig) {
    let before = signals::dispositions();
    throughout(rig, |_| assert_eq!(signals::dispositions(), before));
}

fn a_dead_peer_raises_no_sigpipe(rig: &Rig) {
    signals::restore_sigpipe();
    let before = signals::dispositions();
    let (mut peer, mut link) = rig.pair();
    peer.kill();
    fails_with!(link.put_all(&Run::of([4, MB]).endless()), Disconnected);
    drop(link);
    assert_eq!(signals::dispositions(), before);
}

fn no_descriptor_leaks_into_children(rig: &Rig) {
    let count = |mut child: Peer| child.ask::<usize>(Order::Unix(Errand::CountDescriptors));
    let before = count(rig.peer());
    throughout(rig, |peer| {
        assert_eq!(count(rig.peer()), before, "descriptors in a child");
        if let Some(peer) = peer {
            let (role, awaited) = rig.cast(None);
            peer.tell(Order::StartChild { role: Box::new(role), connected: false });
            assert_eq!(count(awaited.meet(None)), before, "descriptors in the peer's child");
        }
    });
}

#[cfg(target_os = "linux")]
fn no_thread_is_started(rig: &Rig) {
    let threads = || crate::sys::status("Threads");
    let before = threads();
    throughout(rig, |_| {
        // The system layer of macOS does start one, which must end with the handshake.
        let deadline = ipc_core::Deadline::after(crate::role::PATIENCE / 4);
        while cfg!(ipc_portable) && threads() > before && !deadline.has_passed() {
            std::thread::yield_now();
        }
        assert_eq!(threads(), before, "threads");
    });
}
