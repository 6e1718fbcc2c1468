//! Peers that run as other users.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::sys::Errand;

// They need no entry in the system's lists.
pub(crate) const OWNER: u32 = 61_001;
pub(crate) const GUEST: u32 = 61_002;
pub(crate) const GROUP: u32 = 61_003;

/// A peer that runs as `user`, in folders that are as open as `/tmp`.
pub(crate) fn peer_as(rig: &Rig, user: u32, group: u32) -> Peer {
    let mut peer = rig.peer();
    change_user(rig, &mut peer, user, group);
    peer
}

pub(crate) fn change_user(rig: &Rig, peer: &mut Peer, user: u32, group: u32) {
    fs::set_permissions(&rig.home, Permissions::from_mode(0o711)).unwrap();
    fs::set_permissions(env::temp_dir(), Permissions::from_mode(0o1777)).unwrap();
    if !peer.ask::<bool>(Order::Unix(Errand::Become { user, group })) {
        rig.skip("needs the right to become another user, and a temporary folder open to all");
    }
}

pub(crate) fn expect_denial(mut stranger: Peer, address: String) {
    stranger.request(Order::Connect(address));
    let refusal = stranger.answer::<()>().unwrap_err();
    assert_eq!(refusal.kind, "PermissionDenied", "{}", refusal.text);
    stranger.finish();
}
