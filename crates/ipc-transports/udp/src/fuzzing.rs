//! A peer that sends any datagrams, for the fuzz target and a property test.

use ipc_core::Error;

use crate::flow::{LEAST_WINDOW, Tally, Window, charge, largest_datagram};
use crate::packet::Header;

/// A datagram's length, with its header if it is received and without if it is sent.
pub type Datagram = (u16, Option<[u8; Header::SIZE]>);

/// Checks the accounts of a window of `size`, whose counters begin at `start`, after each datagram.
pub fn hostile_peer(size: u32, start: u64, datagrams: &[Datagram]) {
    let size = size.max(LEAST_WINDOW);
    let (mut window, mut tally) = (Window::new(size, start), Tally::new(size, start));
    // The same accounts in numbers that start at 0, and so do not wrap.
    let (mut sent, mut credited, mut read) = (0u64, 0u64, 0u64);
    for &(len, received) in datagrams {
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
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// A header whose kind, position and credit are near those that a new connection expects.
    fn header() -> impl Strategy<Value = [u8; Header::SIZE]> {
        let near = || (0..4u64).prop_map(|count| count * charge(Header::SIZE));
        (0..7u64, near(), near(), any::<u64>()).prop_map(|words| {
            let words = <[u64; 4]>::from(words).map(u64::to_le_bytes);
            words.as_flattened().try_into().unwrap()
        })
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn no_datagram_upsets_the_accounts(
            size in 0..100_000u32,
            datagrams in vec((0..2000u16, option::of(header())), 0..50),
        ) {
            hostile_peer(size, 0, &datagrams);
        }
    }
}
