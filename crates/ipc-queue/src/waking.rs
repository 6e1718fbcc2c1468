//! Sleeping until the queue changes, and waking the members that sleep.
//!
//! A member can die after its change and before its wake-up, or after it was woken. So no sleep is
//! longer than a [`NAP`].
//!
//! Blocking calls sleep on a futex. Event loops sleep on the *bell*, an eventfd that is readable
//! while a receive would not block.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipc_core::{Deadline, Result};
use rustix::io::{Errno, read, write};
use rustix::thread::futex;

use crate::layout::{RUNG, WATCHED};
use crate::shared::Shared;
use crate::turn::Turn;

pub(crate) const NAP: Duration = Duration::from_millis(100);
/// For [`Shared::wake`].
pub(crate) const ALL: u32 = i32::MAX as u32;

impl Shared {
    /// The futex at `place`, and a count that is at least that of its sleepers. A turn guards both.
    #[inline]
    fn sleepers(&self, place: u64) -> [&AtomicU32; 2] {
        // SAFETY: the words are aligned and mapped, and are only ever used as 32 bits.
        [place, place + 8]
            .map(|it| unsafe { AtomicU32::from_ptr(self.space.header(it).as_ptr().cast()) })
    }

    /// Ends a committed `turn`, and wakes up to `count` of those who sleep at `place`.
    #[inline]
    pub(crate) fn wake(&self, turn: Turn<'_>, place: u64, count: u32) {
        self.set_bell(&turn);
        let [word, sleepers] = self.sleepers(place);
        let asleep = sleepers.load(Relaxed);
        if asleep > 0 {
            sleepers.store(asleep.saturating_sub(count), Relaxed);
            word.fetch_add(1, Relaxed);
            drop(turn);
            // It fails only for a bad address.
            let _ = futex::wake(word, futex::Flags::empty(), count);
        }
    }

    /// Says whether `is_ready` holds during a turn. If not, it sleeps once at `place`, and asks
    /// again.
    pub(crate) fn sleep(
        &self,
        place: u64,
        until: Deadline,
        is_ready: impl Fn(&Self) -> bool,
    ) -> Result<bool> {
        let (turn, [word, sleepers]) = (self.turn()?, self.sleepers(place));
        if is_ready(self) {
            return Ok(true);
        }
        if until.has_passed() {
            return self.tidy(turn).map(|()| false);
        }
        let seen = word.load(Relaxed);
        sleepers.fetch_add(1, Relaxed);
        drop(turn);
        let time = until.remaining().unwrap_or(NAP).min(NAP).try_into().ok();
        let outcome = futex::wait(word, futex::Flags::empty(), seen, time.as_ref());
        let turn = self.turn()?;
        // If any wake-up happened, leave the count alone. It may still include this sleep, which
        // costs one needless wake-up.
        if word.load(Relaxed) == seen {
            sleepers.fetch_sub(1, Relaxed);
        }
        let is_ready = is_ready(self);
        if !is_ready && outcome == Err(Errno::TIMEDOUT) {
            self.tidy(turn)?;
        }
        Ok(is_ready)
    }

    /// Keeps the bell in step with the queue from here on, at the cost of a system call at each
    /// change. Returns whether a receive would complete without waiting.
    pub(crate) fn watch(&self) -> Result<bool> {
        let turn = self.turn()?;
        turn.scribble(WATCHED, 1)?;
        self.set_bell(&turn);
        if self.can_receive() { Ok(true) } else { self.tidy(turn).map(|()| false) }
    }

    /// Makes the bell agree with a committed `turn`.
    #[inline]
    pub(crate) fn set_bell(&self, turn: &Turn<'_>) {
        let wanted = u64::from(turn.header(WATCHED) != 0 && self.can_receive());
        if turn.header(RUNG) != wanted {
            // The read fails, harmlessly, if the eventfd is already clear.
            let _ = match wanted {
                0 => read(&*self.bell, &mut [0; 8]),
                _ => write(&*self.bell, &1u64.to_ne_bytes()),
            };
            self.space.header(RUNG).store(wanted, Relaxed);
        }
    }
}
