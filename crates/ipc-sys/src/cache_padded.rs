//! Keeping shared words on cache lines of their own.

/// A value with 128 bytes to itself, since processors fetch cache lines in pairs.
/// The size is part of the wire formats, so it is the same on every processor.
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub struct CachePadded<T>(pub T);
