//! Point 5: what is left behind.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{Case, Needs, case};
use crate::message::Run;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_clean_exit_leaves_nothing, [5], OneWait).needs(Needs::Address),
    case!(fifty_crashes_pile_nothing_up, [5], Crowded).needs(Needs::Address),
];

/// What is in the case's temporary folder, and in `/dev/shm` if no other case shares that.
#[derive(Debug, Default)]
pub(crate) struct Residue {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) bytes: u64,
}

impl Residue {
    pub(crate) fn now(rig: &Rig) -> Self {
        let mut residue = Self::default();
        residue.add(&env::temp_dir());
        if rig.own_shared_memory {
            residue.add(Path::new("/dev/shm"));
        }
        residue
    }

    fn add(&mut self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                self.add(&entry.path());
            }
            #[cfg(unix)]
            let bytes = std::os::unix::fs::MetadataExt::blocks(&metadata) * 512;
            #[cfg(not(unix))]
            let bytes = metadata.len();
            self.bytes += bytes;
            self.paths.push(entry.path());
        }
    }
}

/// Connects two peers to each other, and has them exchange `run`.
pub(super) fn introduce(listener: &mut Peer, client: &mut Peer, address: String, run: &Run) {
    client.tell(Order::Connect(listener.listen(address)));
    client.tell(Order::Send(run.clone()));
    listener.tell(Order::Accept);
    listener.tell(Order::Expect(run.clone()));
    listener.tell(Order::Send(run.clone()));
    client.ask::<()>(Order::Expect(run.clone()));
    listener.ask::<()>(Order::Report);
}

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
