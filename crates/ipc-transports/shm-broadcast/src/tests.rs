//! Peers that break the protocol. The fuzz targets run the same two drivers.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fuzzing::{hostile_publisher, hostile_subscriber};
use crate::handshake::{self, Request};
use crate::layout::{POOLED, Stamp};
use crate::memory::WritableMemory;
use crate::settings::Delivery;
use crate::space::Space;

/// Words that are near the values that mean something, or anything at all.
fn word() -> impl Strategy<Value = u64> {
    let near = || prop_oneof![0..8u64, 0..200u64, 0..300_000u64];
    prop_oneof![4 => near(), 2 => near().prop_map(|len| len | POOLED), 1 => near().prop_map(|it| !it), 1 => any::<u64>()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_hostile_subscriber_harms_no_other(settings: u8, steps in vec((any::<u8>(), word()), 0..300)) {
        hostile_subscriber(settings, &steps);
    }

    #[test]
    fn a_hostile_publisher_gets_only_errors(window in 0..4u8, steps in vec((any::<u8>(), word()), 0..100)) {
        hostile_publisher(window, 1, &steps);
    }

    #[test]
    fn space_never_overlaps_and_comes_back_whole(steps in vec((any::<usize>(), 0..2000usize), 0..200)) {
        let (mut space, mut taken) = (Space::new(128), Vec::<std::ops::Range<usize>>::new());
        for (choice, len) in steps {
            if choice % 2 == 0 && !taken.is_empty() {
                space.free(taken.swap_remove(choice / 2 % taken.len()));
            } else {
                let range = space.take(space.find(len + choice % 300), len);
                prop_assert!(range.len() >= len);
                prop_assert!(taken.iter().all(|it| it.end <= range.start || range.end <= it.start));
                taken.push(range);
            }
        }
        taken.into_iter().for_each(|range| space.free(range));
        prop_assert_eq!(space.find(1 << 30), 128);
    }
}

#[test]
fn memory_with_an_impossible_ring_is_refused() {
    let memory = WritableMemory::create(1, 2, 0).unwrap();
    for (slots, is_possible) in
        [(2, true), (0, false), (3, false), (1 << 20, false), (1 << 60, false)]
    {
        memory.ring().header.facts.0.slots.store(slots, std::sync::atomic::Ordering::Relaxed);
        assert_eq!(memory.files().map().is_ok(), is_possible, "{slots}");
    }
}

#[test]
fn a_hello_of_an_earlier_layout_is_refused() {
    let (joined_by, member) = (Stamp(u32::MAX), (1 << 48) - 1);
    let request = Request::Subscribe { delivery: Delivery::Recent(1_000_000), joined_by, member };
    assert_eq!(Request::decode(request.encode()).unwrap(), request);
    for earlier in [0u128, 1].map(u128::to_le_bytes) {
        for error in [Request::decode(earlier).err(), handshake::welcomed(earlier).err()] {
            assert!(error.unwrap().to_string().contains("rebuild both"));
        }
    }
}

#[test]
fn stamps_compare_across_the_clocks_wrap() {
    let is_between = |it, start, end| Stamp(it).is_between(Stamp(start), Stamp(end));
    assert!(is_between(1, u32::MAX, 2) && is_between(5, 5, 5));
    assert!(!is_between(3, u32::MAX, 2) && !is_between(4, 5, 6) && !is_between(9, 6, 5));
}

#[cfg(all(target_os = "linux", not(ipc_portable)))]
#[test]
fn a_subscriber_has_no_way_to_write() {
    use std::fs::File;
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::fs::FileExt;

    use ipc_sys::Mapping;
    use rustix::fs::{FallocateFlags, SealFlags, fallocate, fcntl_add_seals};

    let mut memory = WritableMemory::create(1, 2, 0).unwrap();
    let given = memory.files().for_subscriber(false).unwrap().as_fd();
    assert!(fallocate(given, FallocateFlags::empty(), 0, 1 << 20).is_err());
    // Root, or the publisher's own user, can open it again for writing.
    rustix::fs::fchmod(given, rustix::fs::Mode::RWXU).unwrap();
    let path = format!("/proc/self/fd/{}", given.as_raw_fd());
    let file = File::options().read(true).write(true).open(path).unwrap();
    assert!(file.write_at(b"x", 0).is_err());
    assert!(file.set_len(0).is_err());
    assert!(Mapping::open_unsealed(&file, 4096).is_err());
    assert!(
        fallocate(&file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, 1).is_err()
    );
    assert!(fcntl_add_seals(&file, SealFlags::GROW).is_err());
    // It can make the file longer, which costs nothing and does not stop the pool from growing.
    file.set_len(1 << 30).unwrap();
    memory.bytes_mut(1 << 20, 1).unwrap().copy_from(b"x");
    assert!(memory.size() < 2 << 20);
}
