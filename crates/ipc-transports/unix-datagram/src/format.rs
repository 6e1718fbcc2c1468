//! What both directions know of a datagram. The crate's docs have the format.

/// The most bytes of a message in one datagram.
pub(crate) const LARGEST_PIECE: usize = 1 << 20;
/// The datagram which says that descriptors will follow.
pub(crate) const ANNOUNCEMENT: [u8; 1] = [3];
