//! Getting memory, and giving it back.

use std::collections::HashSet;
use std::time::Duration;

use super::pair;
use crate::layout::MEDIUM_BUFFERS;
use crate::{Deadline, Error, Transport, pool};

#[test]
fn a_waiting_receiver_gives_back_what_a_burst_took() {
    let [mut host, mut guest] = pair(8 << 20);
    let memory = host.0.sender.outbox.region.clone();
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
            host.send(&[round; 8 << 10]).unwrap();
            let message = guest.recv().unwrap();
            assert!(message == [round; 8 << 10]);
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
    use crate::{outbox::Outbox, region::Region};

    let (limit, file) = (1 << 20, tempfile::tempfile().unwrap());
    let geometry = Geometry::new(limit).unwrap();
    file.set_len(geometry.size() as u64).unwrap();
    let mapping = ipc_transport_support::sys::Mapping::open_unsealed(&file, geometry.size());
    let mut outbox = Outbox::new(Region::new(mapping.unwrap().into(), geometry, 0), limit);
    let buffer = pool::Buffer::take(&outbox.region, limit, None).unwrap();
    file.set_len((outbox.region.buffer_at(buffer) + limit / 2) as u64).unwrap();
    for _ in 0..2 {
        assert!(matches!(outbox.hold(buffer, limit), Err(Error::Io { .. })));
        assert_eq!(pool::backed_bytes(&outbox.region, &[0]), 0);
    }
    file.set_len(geometry.size() as u64).unwrap();
    outbox.hold(buffer, limit).unwrap();
}
