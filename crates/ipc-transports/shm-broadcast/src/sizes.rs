//! The dimensions of a slot and of a subscriber's page. In the model checks, a slot has one word
//! in each of its cache lines.

/// The longest message that travels in its slot.
pub(crate) const INLINE: usize = if cfg!(ipc_loom) { 16 } else { 112 };
/// How many words of such a message share a cache line with its number.
pub(crate) const FIRST_WORDS: usize = if cfg!(ipc_loom) { 1 } else { 6 };
/// [`FIRST_WORDS`] plus half of a slot's other data words.
pub(crate) const MIDDLE_WORDS: usize = (FIRST_WORDS + INLINE / 8) / 2;
/// How many pooled messages a subscriber can hold: one that `recv` lends, and the rest owned.
pub(crate) const PINS: usize = if cfg!(ipc_loom) { 2 } else { 5 };
