//! Peers that break the protocol. The fuzz targets run the same two drivers.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fuzzing::{hostile_publisher, hostile_subscriber};
use crate::handshake::Welcome;
use crate::layout::POOLED;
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
    fn a_hostile_subscriber_harms_no_other(backlog: u8, steps in vec((any::<u8>(), word()), 0..300)) {
        hostile_subscriber(backlog, &steps);
    }

    #[test]
    fn a_hostile_publisher_gets_only_errors(latest: bool, steps in vec((any::<u8>(), word()), 0..100)) {
        hostile_publisher(latest, 1, &steps);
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
fn a_welcome_with_an_impossible_ring_is_refused() {
    let decode = |first, slots| Welcome::decode(Welcome { first, slots }.encode());
    assert!(decode(7, 2048).is_ok_and(|welcome| (welcome.first, welcome.slots) == (7, 2048)));
    for (first, slots) in [(0, 2), (1, 0), (1, 3), (1, 1 << 30)] {
        assert!(decode(first, slots).is_err(), "{first} {slots}");
    }
}

#[cfg(all(target_os = "linux", not(ipc_portable)))]
#[test]
fn a_subscriber_has_no_way_to_write() {
    use std::fs::File;
    use std::os::fd::{AsFd, AsRawFd};
    use std::os::unix::fs::FileExt;

    use ipc_sys::Mapping;
    use rustix::fs::{FallocateFlags, SealFlags, fallocate, fcntl_add_seals};

    let mut memory = crate::memory::WritableMemory::create(2).unwrap();
    let given = memory.for_subscriber(false).unwrap().as_fd();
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
