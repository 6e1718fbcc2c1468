//! Point 6: who may connect to a path.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::Mode;

use crate::case::{Case, MB, Needs, case};
use crate::message::Run;
use crate::order::Order;
use crate::residue::Residue;
use crate::rig::Rig;
use crate::users::{GROUP, GUEST, OWNER, expect_denial, peer_as};

pub(super) const CASES: &[Case] = &[
    case!(no_file_is_open_to_other_users, [6], OneWait).needs(Needs::Path),
    case!(a_second_user_is_denied, [6], OneWait).needs(Needs::Path),
    case!(one_option_admits_a_group, [6], OneWait).needs(Needs::Path),
];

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
    let rig = &rig.between_users();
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
