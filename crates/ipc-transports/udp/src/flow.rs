//! Flow control, with no I/O. Counters are sums of [`charge`], and wrap.
//!
//! A sender that has no room always gets some once the receiver has read what is queued: less than
//! a quarter of the window follows the last datagram that asked for a credit, and a datagram takes
//! at most half. The sender asks, and the receiver does not guess, because a credit that rides on
//! a reply is not seen by a sender that is not reading.

use ipc_core::{Error, Result};

use crate::packet::{Header, Kind};

/// What Linux may add to a datagram's bytes before it rounds them up to a power of two: the UDP,
/// IP and link headers, and the list of fragments.
const HEADROOM: usize = 1024;
/// What it adds afterwards, for the structure that describes them.
const DESCRIPTOR: usize = 512;
/// The longest datagram that does not round up to 128 KiB.
const LARGEST_DATAGRAM: usize = (64 << 10) - HEADROOM;
/// The smallest window that holds two datagrams.
pub(crate) const LEAST_WINDOW: u32 = 2 * charge(Header::SIZE + 1) as u32;

/// The most of the receiver's buffer that a datagram of `len` bytes takes.
#[inline]
pub(crate) const fn charge(len: usize) -> u64 {
    ((len + HEADROOM).next_power_of_two() + DESCRIPTOR) as u64
}

/// The window of a receive buffer. Linux goes on counting what has been read until that comes to a
/// quarter of the buffer, and the datagram that ends the direction must always fit.
pub(crate) fn window_of(buffer: usize) -> u32 {
    let window = ((buffer - buffer / 4) as u64).saturating_sub(charge(Header::SIZE));
    window.try_into().unwrap_or(u32::MAX)
}

/// The longest datagram for a window of at least [`LEAST_WINDOW`].
pub(crate) fn largest_datagram(window: u32) -> usize {
    let rounded = 1 << (window as usize / 2 - DESCRIPTOR).ilog2();
    LARGEST_DATAGRAM.min(rounded - HEADROOM)
}

/// The sender's flow-control state.
#[derive(Debug)]
pub(crate) struct Window {
    size: u64,
    position: u64,
    /// What was sent after the latest credit.
    unread: u64,
    /// What was sent after both the latest credit and the latest request for one.
    unasked: u64,
}

impl Window {
    pub(crate) fn new(size: u32, position: u64) -> Self {
        Self { size: size.into(), position, unread: 0, unasked: 0 }
    }

    #[inline]
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Whether a datagram of `len` bytes may go now.
    #[inline]
    pub(crate) fn has_room(&self, len: usize) -> bool {
        self.unread + charge(len) <= self.size
    }

    /// The kind of the next datagram, if it has `len` bytes.
    #[inline]
    pub(crate) fn kind(&self, len: usize) -> Kind {
        if self.unasked + charge(len) >= self.size / 4 { Kind::Asking } else { Kind::Data }
    }

    /// Notes that a datagram of `len` bytes went, as the [`kind`](Self::kind) that was due.
    #[inline]
    pub(crate) fn sent(&mut self, len: usize) {
        self.unasked = if self.kind(len) == Kind::Asking { 0 } else { self.unasked + charge(len) };
        self.unread += charge(len);
        self.position = self.position.wrapping_add(charge(len));
    }

    /// Takes a credit. Credits come both alone and with data, so this one may be older than the
    /// last.
    #[inline]
    pub(crate) fn credit(&mut self, credit: u64) -> Result<()> {
        let unread = self.position.wrapping_sub(credit);
        if unread > u64::MAX / 2 {
            return Err(Error::protocol("the peer gave credit for more than was sent"));
        }
        self.unread = self.unread.min(unread);
        self.unasked = self.unasked.min(unread);
        Ok(())
    }
}

/// The receiver's flow-control state.
#[derive(Debug)]
pub(crate) struct Tally {
    position: u64,
    largest: usize,
}

impl Tally {
    pub(crate) fn new(window: u32, position: u64) -> Self {
        Self { position, largest: largest_datagram(window) }
    }

    /// The longest datagram that the peer may send.
    pub(crate) fn largest(&self) -> usize {
        self.largest
    }

    /// Checks a datagram of `len` bytes that reached the receiving socket, and returns the credit
    /// that reading it has earned.
    #[inline]
    pub(crate) fn admit(&mut self, header: &Header, len: usize) -> Result<u64> {
        if header.kind == Kind::Credit || len > self.largest || header.position != self.position {
            return Err(self.refusal(header, len));
        }
        if !header.kind.is_end() {
            self.position = self.position.wrapping_add(charge(len));
        }
        Ok(self.position)
    }

    #[cold]
    fn refusal(&self, header: &Header, len: usize) -> Error {
        if header.kind == Kind::Credit {
            Error::protocol("the peer sent a credit where data was due")
        } else if len > self.largest {
            Error::protocol(format_args!("the peer sent a datagram past {} bytes", self.largest))
        } else {
            Error::protocol(format_args!(
                "a datagram was lost or reordered (position {} came where {} was due), and udp \
                 sends nothing twice, so beyond loopback use tcp_nodelay or quic",
                header.position, self.position
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn data(position: u64) -> Header {
        Header::bare(Kind::Data, position, 0)
    }

    #[test]
    fn every_window_holds_two_datagrams_with_a_piece_in_them() {
        for window in (LEAST_WINDOW..300_000).step_by(127).chain([u32::MAX]) {
            let largest = largest_datagram(window);
            assert!(largest > Header::SIZE && 2 * charge(largest) <= window.into(), "{window}");
        }
    }

    #[test]
    fn credits_on_replies_make_asking_needless() {
        let mut window = Window::new(window_of(212_992), u64::MAX - 5000);
        for _ in 0..1000 {
            assert!(window.has_room(1056) && window.kind(1056) == Kind::Data);
            window.sent(1056);
            window.credit(window.position()).unwrap();
        }
    }

    #[test]
    fn a_credit_for_what_was_not_sent_is_refused() {
        let mut window = Window::new(LEAST_WINDOW, u64::MAX);
        assert!(matches!(window.credit(0), Err(Error::Protocol { .. })));
    }

    #[test]
    fn a_gap_or_a_repeat_is_refused() {
        let mut tally = Tally::new(LEAST_WINDOW, 0);
        let next = tally.admit(&data(0), 40).unwrap();
        for header in [data(0), data(2 * next), Header::bare(Kind::End, 2 * next, 0)] {
            let error = tally.admit(&header, Header::SIZE).unwrap_err();
            assert!(error.to_string().contains("lost or reordered"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn the_queue_stays_within_the_window_and_never_stalls(
            size in prop_oneof![LEAST_WINDOW..20_000, LEAST_WINDOW..500_000],
            before_wrap in 0..200_000u64,
            steps in vec((0..8u8, any::<u16>()), 0..300),
        ) {
            let start = u64::MAX - before_wrap;
            let (mut window, mut tally) = (Window::new(size, start), Tally::new(size, start));
            let mut queue = VecDeque::new();
            // Every credit that was earned, which a reply may bring at any time, and the last one
            // that was asked for, which alone is sure to come.
            let (mut earned, mut answer) = (vec![start], start);
            for (step, number) in steps {
                let number = usize::from(number);
                match step {
                    0..4 => {
                        let len = (Header::SIZE + (number >> (4 * step))).min(tally.largest());
                        if !window.has_room(len) {
                            window.credit(answer).unwrap();
                        }
                        if window.has_room(len) {
                            let header = Header { kind: window.kind(len), ..data(window.position()) };
                            queue.push_back((header.encode(), len));
                            window.sent(len);
                        } else {
                            prop_assert!(!queue.is_empty(), "stalled");
                        }
                    }
                    4..7 => {
                        let Some((bytes, len)) = queue.pop_front() else { continue };
                        let header = Header::decode(&bytes, len).unwrap();
                        let credit = tally.admit(&header, len).unwrap();
                        earned.push(credit);
                        if header.kind == Kind::Asking {
                            answer = credit;
                        }
                    }
                    _ => window.credit(earned[number % earned.len()]).unwrap(),
                }
                prop_assert!(queue.iter().map(|&(_, len)| charge(len)).sum::<u64>() <= size.into());
            }
        }
    }
}
