//! Point 5: what is left behind.

use std::path::PathBuf;

use crate::case::{Case, Needs, case};
use crate::message::Run;
use crate::peer::{Peer, introduce};
use crate::residue::Residue;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_clean_exit_leaves_nothing, [5], OneWait).needs(Needs::Address),
    case!(fifty_crashes_pile_nothing_up, [5], Crowded).needs(Needs::Address),
];

fn unless_shared_memory_went_unseen(rig: &Rig) {
    if cfg!(target_os = "linux") && !rig.own_shared_memory {
        rig.skip("the temporary folder passed; checking /dev/shm needs the right to mount");
    }
}

fn a_clean_exit_leaves_nothing(rig: &Rig) {
    for listener_leaves_first in [true, false] {
        let (mut listener, mut client) = (rig.peer(), rig.peer());
        introduce(&mut listener, &mut client, rig.address(), &Run::of([4, 2_000_000]));
        let order = if listener_leaves_first { [listener, client] } else { [client, listener] };
        order.into_iter().for_each(Peer::finish);
        assert_eq!(Residue::now(rig).paths, [] as [PathBuf; 0]);
    }
    unless_shared_memory_went_unseen(rig);
}

fn fifty_crashes_pile_nothing_up(rig: &Rig) {
    let crash = |_| {
        let (mut listener, mut client) = (rig.peer(), rig.peer());
        introduce(&mut listener, &mut client, rig.address(), &Run::of([20_000]));
        // Neither is in a call, so neither clears up for the other.
        listener.kill();
        client.kill();
        Residue::now(rig)
    };
    let residues = Vec::from_iter((0..50).map(crash));
    let (early, last) = (&residues[..5], &residues[49]);
    assert!(
        early.iter().any(|then| last.paths.len() <= then.paths.len() && last.bytes <= then.bytes),
        "one crash left {:?}, and fifty left {} paths with {} bytes",
        early[0],
        last.paths.len(),
        last.bytes,
    );
    unless_shared_memory_went_unseen(rig);
}
