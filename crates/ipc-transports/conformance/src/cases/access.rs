//! Point 6: who may connect to a path.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::Mode;

use super::residue::Residue;
use super::{Case, MB, Needs, case};
use crate::message::Run;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::sys::Errand;

pub(super) const CASES: &[Case] = &[
    case!(no_file_is_open_to_other_users, [6], OneWait).needs(Needs::Path),
    case!(a_second_user_is_denied, [6], OneWait).needs(Needs::Path),
    case!(one_option_admits_a_group, [6], OneWait).needs(Needs::Path),
];

// They need no entry in the system's lists.
const OWNER: u32 = 61_001;
const GUEST: u32 = 61_002;
const GROUP: u32 = 61_003;

/// A peer that runs as `user`, in folders that are as open as `/tmp`.
fn peer_as(rig: &Rig, user: u32, group: u32) -> Peer {
    fs::set_permissions(&rig.home, Permissions::from_mode(0o711)).unwrap();
    fs::set_permissions(env::temp_dir(), Permissions::from_mode(0o1777)).unwrap();
    let mut peer = rig.peer();
    if !peer.ask::<bool>(Order::Unix(Errand::Become { user, group })) {
        rig.skip("needs the right to become another user, and a temporary folder open to all");
    }
    peer
}

fn expect_denial(mut stranger: Peer, address: String) {
    stranger.request(Order::Connect(address));
    let refusal = stranger.answer::<()>().unwrap_err();
    assert_eq!(refusal.kind, "PermissionDenied", "{}", refusal.text);
    stranger.finish();
}

fn no_file_is_open_to_other_users(rig: &Rig) {
    rustix::process::umask(Mode::empty());
    let mut door = rig.listen(&rig.address()).unwrap();
    let (mut peer, mut link) = rig.admit(&mut door);
    peer.tell(Order::Echo);
    link.bounce(&Run::of([4, 2 * MB])).unwrap();

    let is_private = |path: &Path| match fs::metadata(path) {
        Ok(metadata) => metadata.permissions().mode() & 0o077 == 0,
        // It has been removed since.
        Err(_) => true,
    };
    let paths = Residue::now(rig).paths;
    for path in &paths {
        // A private folder guards all that is in it.
        let mut guards = path.ancestors().filter(|above| paths.iter().any(|path| path == above));
        assert!(guards.any(is_private), "{path:?} is open to other users");
    }
    peer.part(link);
}

fn a_second_user_is_denied(rig: &Rig) {
    rustix::process::umask(Mode::empty());
    let mut owner = peer_as(rig, OWNER, GROUP);
    let address = owner.listen(rig.address());
    owner.tell(Order::Serve);
    expect_denial(peer_as(rig, GUEST, GROUP), address);
}

fn one_option_admits_a_group(rig: &Rig) {
    rustix::process::umask(Mode::from_raw_mode(0o077));
    let mut owner = peer_as(&rig.with(|setup| setup.group = Some(GROUP)), OWNER, GROUP);
    let address = owner.listen(rig.address());
    owner.tell(Order::Accept);
    owner.tell(Order::Echo);
    expect_denial(peer_as(rig, GUEST, GUEST), address.clone());

    // The large message needs whatever a connection only makes when it grows.
    let mut guest = peer_as(rig, GUEST, GROUP);
    guest.tell(Order::Connect(address));
    for len in [4, 5 * MB] {
        guest.tell(Order::Send(Run::of([len])));
        guest.tell(Order::Expect(Run::of([len])));
    }
    guest.finish();
    owner.finish();
}
