//! The large buffers of a sending half, kept where the receiving half can free them.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, mem};

use ipc_sys::heap;

use super::{KEEP_FOR, LARGE, Timer, Trim};

/// What a sending half keeps from one call to the next. An idle sender is in no call, so a clone
/// goes to the receiving half, which trims it while it waits. Small messages take no lock.
#[derive(Clone, Default)]
pub struct SendBuffers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Whether the timer runs.
    timed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    timer: Timer,
    /// What [`Scratch`](crate::Scratch) lends for a large message.
    scratch: Vec<u8>,
    on_loan: bool,
    /// The part of an abandoned message that has gone.
    prefix: Vec<u8>,
    /// Stands in for a prefix that was trimmed or found no memory, so that a retry still carries
    /// on. The keys are random, so nobody can craft two prefixes with the same digest.
    digest: Option<(RandomState, u64)>,
}

fn digest_of(prefix: &[u8]) -> (RandomState, u64) {
    let keys = RandomState::new();
    let digest = keys.hash_one(prefix);
    (keys, digest)
}

impl SendBuffers {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_scratch(&self) -> Vec<u8> {
        let mut state = self.state();
        state.on_loan = true;
        mem::take(&mut state.scratch)
    }

    /// Ends the loan of the scratch buffer, in which a message of `len` bytes was written.
    pub(crate) fn return_scratch(&self, scratch: Vec<u8>, len: usize) {
        let mut state = self.state();
        // A short message does not put a trim off, but it may follow a long one that was written.
        if state.timer.is_stopped() && !scratch.is_empty() {
            state.timer.restart();
        }
        (state.scratch, state.on_loan) = (scratch, false);
        self.note_use(&mut state, len);
    }

    /// Keeps a copy of `prefix`, which starts with the one that is kept already.
    pub(crate) fn extend_prefix(&self, prefix: &[u8]) {
        let state = &mut *self.state();
        let more = &prefix[state.prefix.len()..];
        if state.prefix.try_reserve(more.len()).is_ok() {
            state.prefix.extend_from_slice(more);
            state.digest = None;
        } else {
            (state.prefix, state.digest) = (Vec::new(), Some(digest_of(prefix)));
        }
        self.note_use(state, prefix.len());
    }

    pub(crate) fn has_prefix(&self, prefix: &[u8]) -> bool {
        let state = self.state();
        match &state.digest {
            Some((keys, digest)) => keys.hash_one(prefix) == *digest,
            None => state.prefix == prefix,
        }
    }

    #[cold]
    pub(crate) fn clear_prefix(&self) {
        let mut state = self.state();
        (state.prefix, state.digest) = (Vec::new(), None);
    }

    fn note_use(&self, state: &mut State, len: usize) {
        if len > LARGE {
            state.timer.restart();
        }
        self.trim_locked(state);
    }

    #[cold]
    fn trim_timed(&self) -> Option<Duration> {
        match &mut *self.state() {
            State { on_loan: true, .. } => Some(KEEP_FOR),
            state => self.trim_locked(state),
        }
    }

    fn trim_locked(&self, state: &mut State) -> Option<Duration> {
        let State { timer, scratch, prefix, digest, .. } = state;
        let left = timer.check(|| {
            heap::shrink(scratch, 0);
            if prefix.len() > LARGE {
                *digest = Some(digest_of(prefix));
                heap::shrink(prefix, 0);
            }
        });
        self.0.timed.store(left.is_some(), Ordering::Relaxed);
        left
    }
}

impl Trim for SendBuffers {
    #[inline(always)]
    fn trim(&mut self) -> Option<Duration> {
        if self.0.timed.load(Ordering::Relaxed) { self.trim_timed() } else { None }
    }
}

impl fmt::Debug for SendBuffers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendBuffers").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use ipc_core::half::Room;

    use super::*;
    use crate::Scratch;

    /// Lets the time run out, and returns the bytes that are held before and after a trim.
    fn trim_now(buffers: &mut SendBuffers) -> [usize; 2] {
        let held =
            |state: MutexGuard<'_, State>| state.scratch.capacity() + state.prefix.capacity();
        let before = held(buffers.state());
        buffers.state().timer = Timer::expired();
        buffers.trim();
        [before, held(buffers.state())]
    }

    #[test]
    fn a_trimmed_prefix_is_still_told_from_a_lookalike() {
        let (mut buffers, mut prefix) = (SendBuffers::default(), vec![7; LARGE + 1]);
        buffers.extend_prefix(&prefix);
        assert_eq!(trim_now(&mut buffers), [LARGE + 1, 0]);
        assert!(buffers.has_prefix(&prefix));
        prefix[LARGE / 2] ^= 1;
        assert!(!buffers.has_prefix(&prefix));
    }

    #[test]
    fn the_scratch_buffer_is_kept_until_a_trim_unless_its_message_is_given_up() {
        let mut buffers = SendBuffers::default();
        let (mut scratch, len) = (Scratch::new(&buffers), 2 * LARGE);
        let mut lend_and_recycle = |used| {
            let Ok(Room::Private(buffer)) = scratch.lend(len, len) else { panic!("no buffer") };
            scratch.recycle(buffer, used);
        };
        lend_and_recycle(Some(len));
        assert!(matches!(trim_now(&mut buffers), [before, 0] if before >= len));
        lend_and_recycle(Some(1));
        assert!(buffers.trim().is_some(), "a short message left the buffer with no timer");
        lend_and_recycle(Some(len));
        lend_and_recycle(None);
        assert!(!buffers.state().on_loan);
        assert_eq!(trim_now(&mut buffers), [0, 0]);
    }
}
