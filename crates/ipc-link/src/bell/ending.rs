//! Settling whether a message that raced a shutdown is delivered, so that both sides agree.
//!
//! A receiver that has found the connection's end closes its flag and polls once more. A sender
//! that finds that flag open after publishing knows that this poll will see the message. One that
//! finds it closed cannot tell, and so the two race on one atomic word: either the sender changes
//! it first, and the receiver polls again, or the receiver seals it with how much it has taken, and
//! takes no more.

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire};

/// Set once the receiver takes no more. The low half is then its position.
const SEALED: u64 = 1 << 32;

/// One direction's word. A *position* is any count that both ends keep, and that is equal when the
/// receiver has taken all that was published.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct Ending(AtomicU64);

impl Ending {
    /// The receiver's final poll. If `poll` finds nothing, the receiver must never take a message
    /// again.
    pub(crate) fn last_look<T>(
        &self,
        taken: u32,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        let sealed = SEALED | u64::from(taken);
        let before = self.0.load(Acquire);
        poll().or_else(|| {
            // The sender changes the word only once.
            self.0.compare_exchange(before, sealed, AcqRel, Acquire).err()?;
            poll().or_else(|| {
                self.0.swap(sealed, AcqRel);
                None
            })
        })
    }

    /// For a sender that has published up to `sent` and then found the receiver's flag closed:
    /// whether that message is delivered. It publishes no other after this.
    pub(crate) fn delivers(&self, sent: u32) -> bool {
        match self.0.compare_exchange(0, 1, AcqRel, Acquire) {
            Ok(_) => true,
            Err(word) => word == SEALED | u64::from(sent),
        }
    }
}
