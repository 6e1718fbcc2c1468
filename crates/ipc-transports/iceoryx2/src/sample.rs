//! The size and types of iceoryx2's samples, and the ports that carry them.

use iceoryx2::port::{publisher, subscriber};

/// The most bytes of a message in a small sample.
pub(crate) const SAMPLE: usize = 1 << 20;

/// The two sizes of sample. A direction has a service for each: many chunks of [`SAMPLE`] bytes,
/// and two of the longest message. Every message has a small sample, so they keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Small,
    Large,
}

impl Size {
    #[inline]
    pub(crate) fn of(len: usize) -> Self {
        if len <= SAMPLE { Self::Small } else { Self::Large }
    }

    /// The most samples that can be sent and not yet released.
    pub(crate) const fn depth(self) -> usize {
        match self {
            Self::Small => 256,
            Self::Large => 2,
        }
    }

    /// The most bytes in a sample, on a connection with this `limit`.
    pub(crate) fn capacity(self, limit: usize) -> usize {
        if self == Self::Small { SAMPLE } else { limit.max(SAMPLE) }
    }
}

/// In a header: the bytes are in the next large sample.
pub(crate) const IS_LARGE: Header = 1 << 63;

/// The message's length, and [`IS_LARGE`]. As a `u64` it also aligns the payload that follows it,
/// which iceoryx2's `payload_alignment` would do by reserving 8 bytes for each one.
pub(crate) type Header = u64;
pub(crate) type Publisher<S> = publisher::Publisher<S, [u8], Header>;
pub(crate) type Subscriber<S> = subscriber::Subscriber<S, [u8], Header>;
pub(crate) type Loan<S> = iceoryx2::sample_mut::SampleMut<S, [u8], Header>;
pub(crate) type Sample<S> = iceoryx2::sample::Sample<S, [u8], Header>;
