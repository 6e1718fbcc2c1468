//! A peer that scribbles on the control words, or offers memory that could shrink.

use std::sync::atomic::Ordering::Relaxed;

use ipc_link::bell::Bells;
use ipc_link::rendezvous::Acceptor;
use proptest::prelude::*;

use super::{pair, pair_at, seeded, views};
use crate::handshake::detail;
use crate::layout::{Geometry, MEDIUM, RING_CAPACITY};
use crate::region::Region;
use crate::word::{Area, BufferId, Spot, Word};
use crate::{Deadline, Error, Listener, Options, ShmRing, Transport};

const LIMIT: usize = 1 << 20;

/// The host, the memory as the guest sees it, and the guest to keep the lifeline open.
fn victim() -> (ShmRing, Region, ShmRing) {
    let [host, guest] = pair_at(LIMIT, LIMIT, 0, false);
    let [memory, _] = views(&guest);
    (host, memory, guest)
}

fn assert_refused<T: std::fmt::Debug>(outcome: crate::Result<T>) {
    assert!(matches!(outcome, Err(Error::Protocol { .. })), "{outcome:?}");
}

#[test]
fn a_length_that_its_place_cannot_hold_is_refused() {
    let (medium, large) = (BufferId::from_code(32), BufferId::from_code(48));
    let huge = u32::MAX as usize;
    for (len, place) in [(25, None), (huge, None), (MEDIUM + 1, medium), (LIMIT + 1, large)] {
        let (mut host, memory, _guest) = victim();
        memory.line().store(Word::new(len, place).with(Word::count(true)).0, Relaxed);
        assert_refused(host.try_recv());
        assert_refused(host.try_recv());
    }
}

#[test]
fn a_head_that_no_record_matches_delivers_nothing() {
    for head in [4, RING_CAPACITY + 8, u32::MAX] {
        let (mut host, memory, _guest) = victim();
        memory.head().store(head, Relaxed);
        assert_eq!(host.try_recv().unwrap(), None);
    }
}

#[test]
fn a_tail_past_the_head_is_refused() {
    let (mut host, _, guest) = victim();
    views(&guest)[1].tail().store(1 << 30, Relaxed);
    assert_refused((0..100).try_for_each(|_| host.try_send(&[0; 4096]).map(drop)));
}

#[test]
fn a_buffer_that_a_small_limit_does_not_need_is_harmless() {
    let [mut host, guest] = pair(100);
    let (memory, last) = (&guest.halves().sender.outbox.region, BufferId::from_code(50));
    memory.extent(last.unwrap()).store(u32::MAX, Relaxed);
    host.halves_mut().receiver.trim();
    memory.line().store(Word::new(0, last).with(Word::count(true)).0, Relaxed);
    assert_eq!(host.try_recv().unwrap(), Some(&[][..]));
}

#[test]
fn a_record_past_the_end_of_the_ring_and_an_endless_or_stray_jump_are_refused() {
    let jump = |area, offset| (0, Word::jump(Spot { area, offset }));
    let overflow = Geometry::new(LIMIT, LIMIT).unwrap().overflow() as u32;
    for (offset, word) in [
        (RING_CAPACITY - 8, Word::new(0, None).marked()),
        (RING_CAPACITY - 16, Word::new(1, None).marked()),
        jump(Area::Ring, 0),
        jump(Area::Ring, 12),
        jump(Area::Ring, RING_CAPACITY),
        jump(Area::Overflow, overflow),
    ] {
        let [mut host, guest] = pair_at(LIMIT, LIMIT, offset, false);
        views(&guest)[0].word_at(Spot { area: Area::Ring, offset }).store(word.0, Relaxed);
        assert_refused(host.try_recv());
        assert_refused(host.try_recv());
    }
}

#[test]
fn a_buffer_that_this_side_holds_is_refused() {
    let (host, memory, _guest) = victim();
    let (mut sender, mut receiver) = host.split().unwrap();
    let ours = Word::new(20_000, Some(BufferId::new(0, 0)));
    let outcome = sender.send_with(20_000, |_| {
        memory.line().store(ours.with(Word::count(true)).0, Relaxed);
        assert_refused(receiver.try_recv());
    });
    outcome.unwrap();
}

#[test]
fn progress_that_no_message_matches_is_refused() {
    let message = Word::new(MEDIUM, Some(BufferId::new(1, 0)));
    let other = Word::new(MEDIUM, Some(BufferId::new(1, 1)));
    let (none, soon) = (Word::NONE, || Deadline::after(std::time::Duration::from_secs(60)));
    for (first, then, published) in [
        (message.progress(2 * MEDIUM), none, none),
        (message.progress(MEDIUM / 2), message.progress(MEDIUM / 4), none),
        (message.progress(MEDIUM / 4), other.progress(MEDIUM / 2), none),
        (message.progress(MEDIUM / 4), none, other.with(Word::count(true))),
    ] {
        let (mut host, memory, _guest) = victim();
        memory.progress().store(first.0, Relaxed);
        assert_refused(host.recv_pieces_by(soon(), |_, _| {
            memory.progress().store(then.0, Relaxed);
            memory.line().store(published.0, Relaxed);
        }));
    }
}

/// Words that are wrong in few bits get further than random ones.
fn word() -> impl Strategy<Value = u64> {
    let len = prop_oneof![0..64u64, 4090..4100u64, 0..2 * LIMIT as u64];
    let plausible = (len, prop_oneof![0..3u64, 60..130u64], 0..8u64)
        .prop_map(|(len, place, counts)| len | place << 32 | counts << 61);
    prop_oneof![1 => any::<u64>(), 4 => plausible]
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn scribbling_never_panics_or_passes_the_limit(
        steps in prop::collection::vec((0..6u8, 0..2usize, 0..16u32, word()), 1..60),
    ) {
        let (mut host, _, guest) = victim();
        for (target, side, index, word) in steps {
            let memory = &views(&guest)[1 - side];
            match target {
                0 => memory.line().store(word, Relaxed),
                1 => memory.header(index * 8).store(word, Relaxed),
                2 => memory.head().store(word as u32, Relaxed),
                3 => memory.tail().store(word as u32, Relaxed),
                4 => memory.in_use(side).store(word as u32, Relaxed),
                _ => {
                    let buffer = BufferId::from_code(side as u64 * 32 + u64::from(index) + 3);
                    memory.extent(buffer.unwrap()).store(word as u32, Relaxed);
                }
            }
            match host.try_recv() {
                Ok(message) => prop_assert!(message.map_or(0, |bytes| bytes.to_vec().len()) <= LIMIT),
                refusal => assert_refused(refusal),
            }
            if let refusal @ Err(_) = host.try_send(&vec![1; word as usize % LIMIT]) {
                assert_refused(refusal);
            }
            host.halves_mut().receiver.give_back();
            host.halves_mut().receiver.trim();
        }
    }
}

/// What a client makes of a listener that offers `memory`.
fn offer(memory: std::os::fd::OwnedFd) -> crate::Result<ShmRing> {
    let options = Options::default().max_message(LIMIT);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let mut listener =
        Acceptor::<ShmRing>::open(&ShmRing::INFO, &path, &options, move |arrival| {
            Bells::host(arrival, detail(None), &[std::os::fd::AsFd::as_fd(&memory)])?;
            Err(Error::unsupported("this listener only makes an offer"))
        })?;
    std::thread::spawn(move || listener.accept().map(drop));
    ShmRing::connect(&path, &options)
}

#[test]
fn memory_that_is_too_small_is_refused() {
    let size = Geometry::new(LIMIT, Options::DEFAULT_CAPACITY).unwrap().size();
    assert!(offer(ipc_sys::Mapping::create(size).unwrap().1).is_ok());
    assert_refused(offer(ipc_sys::Mapping::create(size / 2).unwrap().1));
}

#[test]
#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn memory_that_could_shrink_is_refused() {
    let file = tempfile::tempfile().unwrap();
    file.set_len(Geometry::new(LIMIT, Options::DEFAULT_CAPACITY).unwrap().size() as u64).unwrap();
    assert_refused(offer(file.into()));
}

#[test]
#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn a_client_cannot_shrink_the_memory() {
    let options = Options::default();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ring");
    let mut listener = ShmRing::listen(&path, &options).unwrap();
    std::thread::spawn(move || listener.accept().map(drop));
    let session =
        ipc_link::rendezvous::connect_with(&ShmRing::INFO, path.as_ref(), &options, || {
            Ok((detail(None), Ok))
        });
    let memory = session.unwrap().take_handle().unwrap();
    assert_eq!(rustix::fs::ftruncate(memory, 0), Err(rustix::io::Errno::PERM));
}
