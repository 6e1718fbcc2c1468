//! What a connection maps. This is a program of its own, because it locks all of its memory.

#![cfg(all(target_os = "linux", not(ipc_portable)))]

use std::time::Duration;
use std::{fs, thread};

use ipc_transport_shm_ring::{Deadline, Listener, Options, ShmRing, Transport};
use rustix::mm::{MlockAllFlags, mlockall};

const PATIENCE: Duration = Duration::from_secs(60);

/// The sum of one field, such as `Size:`, over this process's mappings of connections, in KiB.
fn mapped(field: &str) -> usize {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let of_mapping = |text: &str| -> usize {
        let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    };
    maps.split("memfd:ipc-transport").skip(1).map(of_mapping).sum()
}

#[test]
fn buffers_are_mapped_when_needed_and_given_back_even_if_locked() {
    // Other users may lock too little.
    if rustix::process::geteuid().is_root() {
        mlockall(MlockAllFlags::FUTURE).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("ring"), Options::default());
    let mut listener = ShmRing::listen(&path, &options).unwrap();
    let guest = thread::spawn(move || ShmRing::connect(path, &options).unwrap());
    let (mut host, mut guest) = (listener.accept_timeout(PATIENCE).unwrap(), guest.join().unwrap());
    assert!((1..1 << 10).contains(&mapped("Size:")), "{} KiB", mapped("Size:"));

    for megabytes in [8, 2, 12] {
        let message = vec![megabytes as u8; megabytes << 20];
        host.send(&message).unwrap();
        assert!(guest.recv().unwrap() == message);
        assert!(mapped("Size:") < (2 * 12 + 1) << 10 && mapped("Rss:") >= megabytes << 10);
        let give_up = Deadline::after(PATIENCE);
        while mapped("Rss:") > 1 << 10 {
            assert!(!give_up.has_passed());
            assert!(guest.recv_timeout(Duration::from_millis(50)).is_err());
        }
    }
}
