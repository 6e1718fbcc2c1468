//! How much can wait, and what memory that takes.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{pair, pair_with, views};
use crate::layout::{LEAST_LAP, MAX_OVERFLOW_RECORD, RING_CAPACITY};
use crate::overflow::Holder;
use crate::{Deadline, Options, ShmRing, Transport};

const CAPACITY: usize = 1 << 20;

fn with_capacity(bytes: usize) -> Options {
    Options::default().capacity(bytes)
}

/// Sends messages of `len` bytes until one would have to wait, reads them, and returns their bytes.
fn fill_and_drain([sender, receiver]: &mut [ShmRing; 2], len: usize) -> usize {
    let messages = [1, 2, 3].map(|tag| vec![tag; len]);
    let sent = messages.iter().cycle().take_while(|it| sender.try_send(it).unwrap()).count();
    for message in messages.iter().cycle().take(sent) {
        assert!(receiver.try_recv().unwrap() == Some(message));
    }
    assert_eq!(receiver.try_recv().unwrap(), None);
    sent * len
}

#[test]
fn the_capacity_can_wait_at_every_length_again_and_again() {
    let mut sides = pair_with(&with_capacity(CAPACITY), with_capacity(CAPACITY));
    for len in [
        8,
        9,
        64,
        200,
        512,
        513,
        3000,
        9000,
        16 << 10,
        50_000,
        256 << 10,
        300_000,
        400_000,
        600_000,
    ] {
        for _ in 0..2 {
            let waited = fill_and_drain(&mut sides, len);
            let in_buffers = if len > 256 << 10 { 3 * len } else { 16 * len };
            let in_records = 3 * CAPACITY / 2 + 2 * len;
            // A burst of these may fill the overflow first, and then the buffers.
            let most = if len <= MAX_OVERFLOW_RECORD {
                in_buffers + in_records
            } else {
                in_buffers.max(in_records)
            };
            assert!((CAPACITY..=most).contains(&waited), "{waited} bytes in messages of {len}");
            sides.reverse();
        }
    }
}

#[test]
fn one_side_sets_the_capacity_for_both_and_the_smaller_counts() {
    let (default, large) = (Options::default, 2 * Options::DEFAULT_CAPACITY);
    for (hosts, guests, expected) in [
        (default(), default(), Options::DEFAULT_CAPACITY),
        (default(), with_capacity(large), large),
        (with_capacity(large), default(), large),
        (with_capacity(large), with_capacity(CAPACITY), CAPACITY),
        (with_capacity(0), with_capacity(large), RING_CAPACITY as usize - 4000),
    ] {
        let mut sides = pair_with(&hosts, guests);
        for _ in 0..2 {
            let waited = fill_and_drain(&mut sides, 2000);
            assert!((expected..expected * 5 / 4).contains(&waited), "{waited} for {expected}");
            sides.reverse();
        }
    }
}

#[test]
fn a_steady_backlog_takes_only_the_memory_that_it_needs() {
    let [mut host, mut guest] = pair_with(&with_capacity(256 << 20), Options::default());
    let [memory, _] = views(&host);
    for index in 0..20_000 {
        host.send(&[0; 2000]).unwrap();
        if index >= 100 {
            guest.recv().unwrap();
        }
    }
    assert!((1..=LEAST_LAP).contains(&memory.overflow_extent().load(Relaxed)));
}

#[test]
fn a_waiting_receiver_gives_the_overflow_back() {
    let mut sides = pair(1 << 20);
    let [memory, _] = views(&sides[0]);
    for len in [200, 100_000] {
        fill_and_drain(&mut sides, len);
        assert!(memory.overflow_extent().load(Relaxed) > 2 << 20);
        let give_up = Deadline::after(Duration::from_secs(60));
        while memory.overflow_extent().load(Relaxed) > 0 {
            assert!(
                sides[1].recv_timeout(Duration::from_millis(50)).is_err() && !give_up.has_passed()
            );
        }
    }
}

#[test]
fn a_loan_that_is_dropped_leaves_no_memory_in_the_overflow() {
    let [mut host, _guest] = pair(4 << 20);
    let [memory, _] = views(&host);
    (0..3).for_each(|_| host.send(&vec![1; 300_000]).unwrap());
    let loan = host.reserve(2 << 20).unwrap();
    assert!(memory.overflow_extent().load(Relaxed) > 2 << 20);
    drop(loan);
    assert_eq!(memory.overflow_extent().load(Relaxed), 0);
}

#[test]
fn the_lock_that_a_parent_left_behind_does_not_stop_its_child() {
    let mut sides = pair(1 << 20);
    assert!(Holder::Sender.try_lock(&views(&sides[0])[0]));
    assert!(fill_and_drain(&mut sides, 2000) >= Options::DEFAULT_CAPACITY);
}

/// Pages past the end of a file cannot be had, like those of a system that has run out.
#[test]
#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn a_shortage_is_an_error_and_loses_nothing() {
    use crate::layout::{FRONT, Geometry};
    use crate::{Error, inbox::Inbox, memory::Memory, outbox::Outbox, region::Region};

    let (geometry, file) = (Geometry::new(1000, CAPACITY).unwrap(), tempfile::tempfile().unwrap());
    file.set_len(geometry.size() as u64).unwrap();
    let memory = Memory::map(&file, geometry).unwrap();
    let ([outward, _], [_, inward]) = (Region::pair(memory.clone(), 0), Region::pair(memory, 1));
    let mut sides = pair(1000);
    sides[0].halves_mut().sender.outbox = Outbox::new(outward, 1000, CAPACITY);
    sides[1].halves_mut().receiver.inbox = Inbox::new(inward, 1000);
    file.set_len((FRONT + CAPACITY / 2) as u64).unwrap();
    // A half sends only in the ring.
    let [host, mut guest] = sides;
    let (mut sender, _receiver) = host.split().unwrap();
    let sent = (0..).take_while(|&tag| sender.send(&[tag as u8; 1000]).is_ok()).count();
    assert!(sent > 400 && matches!(sender.send(&[0; 1000]), Err(Error::Io { .. })));
    file.set_len(geometry.size() as u64).unwrap();
    sender.send(&[sent as u8; 1000]).unwrap();
    (0..=sent).for_each(|tag| assert!(guest.recv().unwrap() == [tag as u8; 1000]));
}
