//! Point 7: clients that connect and say nothing keep no real one out, however many they are.

use std::fs::File;

use crate::case::{Case, Needs, case};
use crate::order::Order;
use crate::rig::Rig;
use crate::role::PATIENCE;
use crate::sys;
use crate::sys::condition::{self, Condition};

pub(super) const CASES: &[Case] = &[
    case!(thousands_of_silent_clients_keep_nobody_out, [7], Crowded).needs(Needs::Address),
    case!(silent_strangers_keep_no_child_out, [7], Crowded).needs(Needs::Address),
];

/// Open files stand in for the descriptors of live clients, and leave about 100 of 1,024 free.
fn thousands_of_silent_clients_keep_nobody_out(rig: &Rig) {
    let mut peer = rig.peer();
    sys::limit_descriptors(1024);
    let mut door = rig.listen(&rig.address()).unwrap();
    let _taken = Vec::from_iter((0..900).map(|_| File::open("/dev/null").unwrap()));
    peer.request(Order::Impose(Condition::SilentClients(door.address(), 3000)));
    peer.tell(Order::Connect(door.address()));
    peer.tell(Order::Echo);
    let mut link = door.accept_timeout(PATIENCE).unwrap();
    if !peer.answer::<bool>().unwrap() {
        rig.skip("needs a hard limit of 3,100 descriptors");
    }
    link.ping().unwrap();
    File::open("/dev/null").expect("a descriptor for the program itself");
    peer.part(link);
}

/// These strangers finish the handshake, and the parent has descriptors for only some of them.
fn silent_strangers_keep_no_child_out(rig: &Rig) {
    let (mut peer, link) = rig.pair();
    // Until the peer has finished connecting, a drop may have to keep some descriptors.
    peer.ask::<()>(Order::Report);
    let connected = sys::descriptors();
    drop(link);
    let each = connected - sys::descriptors();
    peer.finish();

    condition::limit_soft_descriptors(connected + 40 * each);
    let unlimited = condition::lift_soft_descriptors;
    let (mut child, mut link) = rig.spawn(Order::ConnectParentBehind(50), unlimited).unwrap();
    child.tell(Order::Echo);
    link.ping().unwrap();
    child.part(link);
}
