//! What a connection maps. This is a program of its own, because it locks all of its memory and
//! looks at all of its mappings.

#![cfg(all(target_os = "linux", not(ipc_portable)))]

use std::fs;
use std::time::Duration;

use ipc_sys::Mapping;
use ipc_transport_shm_ring::{
    Deadline, Error, Listener, Message, Options, ShmRing, Transport, payload,
};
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

fn pair() -> Result<[ShmRing; 2], Error> {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("ring"), Options::default());
    let mut listener = ShmRing::listen(&path, &options)?;
    let mut guest = ShmRing::start_connect(&path, &options)?;
    assert!(guest.try_finish()?.is_none());
    Ok([listener.accept_timeout(PATIENCE)?, guest.try_finish()?.expect("an answer")])
}

/// One test, so that no other thread maps anything meanwhile.
#[test]
fn mappings() {
    a_kept_message_holds_only_its_own_pages();
    a_burst_leaves_no_more_than_a_ring_behind();
    too_many_mappings_are_named();
    buffers_are_mapped_when_needed_and_given_back_even_if_locked();
}

fn a_kept_message_holds_only_its_own_pages() {
    let [mut host, mut guest] = pair().unwrap();
    let messages = [64 << 20, 16 << 10, 300 << 10].map(|len| payload::request(1, len));
    messages.iter().for_each(|message| host.send(message).unwrap());
    assert!(guest.recv().unwrap() == messages[0]);
    let kept = [(); 2].map(|()| guest.recv_owned().unwrap());
    assert!(kept.iter().all(Message::is_lent));
    drop((host, guest));
    // Any mapping of the connection's memory would hold all of it. Only the flags' page is left.
    assert!(mapped("Size:") <= rustix::param::page_size() >> 10, "{} KiB", mapped("Size:"));
    let [medium, large] = kept;
    assert!(*medium == messages[1]);
    drop(medium);
    assert!(*large == messages[2]);
}

fn a_burst_leaves_no_more_than_a_ring_behind() {
    let [mut host, mut guest] = pair().unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.matches("memfd:ipc-transport").count() <= 2 * 10);
    let sent = (0..).take_while(|_| host.try_send(&[7; 200]).unwrap()).count();
    (0..sent).for_each(|_| assert!(guest.recv().unwrap() == [7; 200]));
    // Both sides' mappings count.
    assert!(mapped("Rss:") > 2 * (4 << 10));
    let give_up = Deadline::after(PATIENCE);
    while mapped("Rss:") > 2 * (64 + 3 * (rustix::param::page_size() >> 10)) {
        assert!(guest.recv_timeout(Duration::from_millis(50)).is_err() && !give_up.has_passed());
    }
}

fn too_many_mappings_are_named() {
    let most = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    if most.trim().parse::<usize>().unwrap() > 2_000_000 {
        return println!("skipped: this host allows too many mappings to use them up");
    }
    // Mappings of one page of a file cannot be merged.
    let (_, page) = Mapping::create(4096).unwrap();
    let mut hoard = Vec::with_capacity(2_000_000);
    hoard.extend(std::iter::from_fn(|| Mapping::open(&page, 4096).ok()));
    hoard.truncate(hoard.len() - 4);
    let outcome = pair().map(drop);
    drop(hoard);
    let text = outcome.unwrap_err().to_string();
    assert!(text.contains("vm.max_map_count") && !text.contains("ulimit"), "{text}");
}

fn buffers_are_mapped_when_needed_and_given_back_even_if_locked() {
    // Other users may lock too little.
    if rustix::process::geteuid().is_root() {
        mlockall(MlockAllFlags::FUTURE).unwrap();
    }
    let [mut host, mut guest] = pair().unwrap();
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
