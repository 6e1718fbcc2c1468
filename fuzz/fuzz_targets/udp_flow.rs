//! Any datagrams from a UDP peer, between sends of any length, with counters that start anywhere.

#![no_main]

// These modules are private to their crate and do no I/O, so they are compiled in from there.
#[allow(dead_code)]
#[path = "../../crates/ipc-transports/udp/src/flow.rs"]
mod flow;
#[allow(dead_code)]
#[path = "../../crates/ipc-transports/udp/src/packet.rs"]
mod packet;

use flow::{LEAST_WINDOW, Tally, Window, charge, largest_datagram};
use ipc_core::Error;
use packet::Header;

/// A datagram's length, with its header if it is received and without if it is sent.
type Datagram = (u16, Option<[u8; Header::SIZE]>);

libfuzzer_sys::fuzz_target!(|input: (u32, u64, Vec<Datagram>)| {
    let (size, start) = (input.0.max(LEAST_WINDOW), input.1);
    let (mut window, mut tally) = (Window::new(size, start), Tally::new(size, start));
    // The same accounts in numbers that start at 0, and so do not wrap.
    let (mut sent, mut credited, mut read) = (0u64, 0u64, 0u64);
    for (len, received) in input.2 {
        let len = usize::from(len);
        let Some(bytes) = received else {
            let len = len.clamp(Header::SIZE, largest_datagram(size));
            assert_eq!(window.has_room(len), sent - credited + charge(len) <= size.into());
            assert!(window.has_room(len) || sent > credited);
            if window.has_room(len) {
                window.sent(len);
                sent += charge(len);
            }
            continue;
        };
        let header = match Header::decode(&bytes, len) {
            Ok(header) => header,
            Err(Error::Protocol { .. }) => continue,
            Err(other) => panic!("{other}"),
        };
        assert!(len >= Header::SIZE && header.encode() == bytes);
        if let Ok(credit) = tally.admit(&header, len) {
            assert!(header.position.wrapping_sub(start) == read && len <= tally.largest());
            read += if header.kind.is_end() { 0 } else { charge(len) };
            assert_eq!(credit.wrapping_sub(start), read);
        }
        let credit = header.credit.wrapping_sub(start);
        match window.credit(header.credit) {
            Ok(()) if credit <= sent => credited = credited.max(credit),
            // Half of all other numbers count as old, and change nothing.
            Ok(()) => assert!(credit > u64::MAX / 2),
            Err(error) => assert!(credit > sent && matches!(error, Error::Protocol { .. })),
        }
    }
});
