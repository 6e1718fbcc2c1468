//! The size and types of iceoryx2's samples, and the ports that carry them.

use iceoryx2::port::{publisher, subscriber};

/// The most bytes of a message in one sample.
pub(crate) const SAMPLE: usize = 1 << 20;

/// An encoded `Piece`. As a `u64` it also aligns the payload that follows it, which iceoryx2's
/// `payload_alignment` would do by reserving 8 bytes for each one.
pub(crate) type Header = u64;
pub(crate) type Publisher<S> = publisher::Publisher<S, [u8], Header>;
pub(crate) type Subscriber<S> = subscriber::Subscriber<S, [u8], Header>;
pub(crate) type Loan<S> = iceoryx2::sample_mut::SampleMut<S, [u8], Header>;
pub(crate) type Sample<S> = iceoryx2::sample::Sample<S, [u8], Header>;
