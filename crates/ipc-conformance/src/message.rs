//! Numbered messages that are written and checked at the speed of `memcpy`, in a debug build too.
//!
//! A message starts with as much of its number as fits. The rest is a random pattern, repeated,
//! from a place that the number picks.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

/// A prime, so that a piece which is moved by some buffer's size does not match.
const PERIOD: usize = 16_381;
const HEAD: usize = size_of::<u64>();

/// Two periods, so that one can be read from any place in the first.
static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut period = vec![0; PERIOD];
    fastrand::Rng::with_seed(1).fill(&mut period);
    period.repeat(2)
});

fn period(id: u64) -> &'static [u8] {
    &PATTERN[(id % PERIOD as u64) as usize * 7919 % PERIOD..][..PERIOD]
}

/// Makes `bytes` the message with this number.
pub(crate) fn write(id: u64, bytes: &mut [u8]) {
    let (head, body) = bytes.split_at_mut(bytes.len().min(HEAD));
    head.copy_from_slice(&id.to_le_bytes()[..head.len()]);
    let period = period(id);
    for chunk in body.chunks_mut(PERIOD) {
        chunk.copy_from_slice(&period[..chunk.len()]);
    }
}

pub(crate) fn new(id: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    write(id, &mut bytes);
    bytes
}

/// What tells one message from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    id: u64,
    len: usize,
}

impl Stamp {
    pub(crate) fn new(id: u64, len: usize) -> Self {
        Self { id: if len < HEAD { id & ((1 << (8 * len)) - 1) } else { id }, len }
    }

    /// The stamp of `bytes`, which must be a whole message.
    #[track_caller]
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let (head, body) = bytes.split_at(bytes.len().min(HEAD));
        let mut id = [0; HEAD];
        id[..head.len()].copy_from_slice(head);
        let stamp = Self { id: u64::from_le_bytes(id), len: bytes.len() };
        let period = period(stamp.id);
        for (index, chunk) in body.chunks(PERIOD).enumerate() {
            if chunk != &period[..chunk.len()] {
                let right = chunk.iter().zip(period).take_while(|(a, b)| a == b).count();
                panic!("{stamp:?} is damaged at byte {}", HEAD + index * PERIOD + right);
            }
        }
        stamp
    }
}

/// Panics unless `bytes` is the message with this number and length.
#[track_caller]
pub(crate) fn check(id: u64, len: usize, bytes: &[u8]) {
    assert_eq!(Stamp::of(bytes), Stamp::new(id, len), "the left came in place of the right");
}

/// A series of messages, numbered from 1, whose lengths go round a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    count: u64,
    sizes: Vec<usize>,
}

impl Run {
    /// One message of each size.
    pub(crate) fn of(sizes: impl IntoIterator<Item = usize>) -> Self {
        let sizes = Vec::from_iter(sizes);
        Self { count: sizes.len() as u64, sizes }
    }

    /// Random sizes below `2^bits`, with each order of magnitude as likely as the next.
    pub(crate) fn mixed(random: &mut fastrand::Rng, bits: u32) -> Self {
        Self::of((0..101).map(|_| random_size(random, bits)))
    }

    /// The same sizes, for `count` messages.
    pub(crate) fn times(&self, count: u64) -> Self {
        Self { count, sizes: self.sizes.clone() }
    }

    /// The same sizes, with no end.
    pub(crate) fn endless(&self) -> Self {
        self.times(u64::MAX)
    }

    /// Each message's number and length.
    pub(crate) fn messages(&self) -> impl Iterator<Item = (u64, usize)> {
        (1..=self.count).zip(self.sizes.iter().copied().cycle())
    }
}

pub(crate) fn random_size(random: &mut fastrand::Rng, bits: u32) -> usize {
    let bits = random.u32(0..=bits);
    random.usize(..1 << bits)
}
