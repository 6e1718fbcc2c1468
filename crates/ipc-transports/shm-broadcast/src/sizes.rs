//! The dimensions of a slot and of a subscriber's page. The model checks have smaller ones.

/// The longest message that travels in its slot.
pub(crate) const INLINE: usize = 112;
/// How many words of such a message share a cache line with its number.
pub(crate) const FIRST_WORDS: usize = 6;
/// How many pooled messages a subscriber can hold: one that `recv` lends, and the rest owned.
pub(crate) const PINS: usize = 5;
