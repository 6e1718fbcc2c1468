//! Getting memory, and giving it back.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{pair, views};
use crate::layout::MEDIUM_BUFFERS;
use crate::{Deadline, Error, Transport, pool};

#[test]
fn a_waiting_receiver_gives_back_what_a_burst_took() {
    let [mut host, mut guest] = pair(8 << 20);
    let [memory, _] = views(&host);
    let message = vec![7; 8 << 20];
    for _ in 0..2 {
        (0..3).for_each(|_| host.send(&message).unwrap());
        (0..3).for_each(|_| assert!(guest.recv().unwrap() == message));
        assert!(pool::backed_bytes(&memory, &[0, 1]) >= 3 * (8 << 20));
        let give_up = Deadline::after(Duration::from_secs(60));
        while pool::backed_bytes(&memory, &[0, 1]) > 0 {
            assert!(!give_up.has_passed());
            let waited = guest.recv_timeout(Duration::from_millis(50));
            assert!(matches!(waited, Err(Error::TimedOut { .. })));
        }
    }
}

#[test]
fn a_stream_goes_round_the_buffers_and_occasional_messages_keep_to_one() {
    let places = |catches_up: bool| {
        let [mut host, mut guest] = pair(1 << 20);
        let mut places = HashSet::new();
        for round in 0..3 * MEDIUM_BUFFERS as u8 {
            host.send(&[round; 16 << 10]).unwrap();
            let message = guest.recv().unwrap();
            assert!(message == [round; 16 << 10]);
            places.insert(message.as_ptr());
            if catches_up {
                assert!(guest.try_recv().unwrap().is_none());
            }
        }
        places.len()
    };
    assert_eq!((places(false), places(true)), (MEDIUM_BUFFERS, 1));
}

/// Pages past the end of a file cannot be had, like those of a system that has run out.
#[test]
#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn a_shortage_is_an_error_each_time_until_it_ends() {
    use crate::layout::Geometry;
    use crate::{memory::Memory, region::Region};

    let (limit, file) = (1 << 20, tempfile::tempfile().unwrap());
    let geometry = Geometry::new(limit, 0).unwrap();
    file.set_len(geometry.size() as u64).unwrap();
    let [region, _] = Region::pair(Memory::map(&file, geometry).unwrap(), 0);
    let mut buffer = pool::Buffer::take(&region, limit, None).unwrap();
    file.set_len((geometry.large(0, 0).start + limit / 2) as u64).unwrap();
    for _ in 0..2 {
        assert!(matches!(buffer.grow(limit), Err(Error::Io { .. })));
        assert_eq!(pool::backed_bytes(&region, &[0]), 0);
    }
    file.set_len(geometry.size() as u64).unwrap();
    buffer.grow(limit).unwrap();
}

#[test]
fn long_requests_with_short_answers_keep_to_one_buffer() {
    for answer in [8, 100, 100 << 10] {
        let [mut host, mut guest] = pair(8 << 20);
        let [memory, _] = views(&host);
        for _ in 0..4 {
            host.send_with(4 << 20, |_| ()).unwrap();
            guest.recv().unwrap();
            guest.send_with(answer, |_| ()).unwrap();
            assert_eq!(memory.in_use(0).load(Relaxed), 0);
            host.recv().unwrap();
        }
        assert!(pool::backed_bytes(&memory, &[0, 1]) < 5 << 20);
    }
}

#[test]
fn a_send_that_is_given_up_leaves_no_buffer_taken_and_no_memory() {
    type Fill = fn(&mut [u8]) -> Option<usize>;
    let fills: [Fill; 3] = [|_| None, |_| Some(usize::MAX), |_| resume_unwind(Box::new(()))];
    for (fill, len) in fills.into_iter().flat_map(|fill| [(fill, 100 << 10), (fill, 4 << 20)]) {
        let [mut host, guest] = pair(8 << 20);
        let [memory, _] = views(&host);
        let (mut sender, _receiver) = guest.split().unwrap();
        let _ = catch_unwind(AssertUnwindSafe(|| host.send_up_to_by(len, Deadline::NOW, fill)));
        let _ = catch_unwind(AssertUnwindSafe(|| sender.send_up_to_by(len, Deadline::NOW, fill)));
        assert_eq!([0, 1].map(|side| memory.in_use(side).load(Relaxed)), [0, 0]);
        assert_eq!(pool::backed_bytes(&memory, &[0, 1]), 0);
    }
}

#[test]
fn a_trickle_of_short_messages_does_not_keep_the_memory_of_a_burst() {
    let [mut host, mut guest] = pair(8 << 20);
    let [memory, _] = views(&host);
    let give_up = Deadline::after(Duration::from_secs(60));
    let mut len = 8 << 20;
    while len > 100 || pool::backed_bytes(&memory, &[0, 1]) > 1 << 20 {
        assert!(!give_up.has_passed());
        host.send_with(len, |_| ()).unwrap();
        guest.recv().unwrap();
        guest.send_with(len, |_| ()).unwrap();
        host.recv().unwrap();
        assert!(guest.recv_timeout(Duration::from_millis(20)).is_err());
        len = 100;
    }
}
