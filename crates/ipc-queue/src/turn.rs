//! Changes to a queue that happen whole or not at all.
//!
//! A word's old value goes into a log before the word changes, and a commit empties the log.
//! Whoever finds entries there on taking the lock puts the old values back. That covers errors and
//! deaths alike.

use std::sync::atomic::Ordering::{Relaxed, Release};

use ipc_core::Result;

use crate::layout::{FIRST_NODE, LOG, RUNG};
use crate::lock::{self, Guard};
use crate::space::{Space, damaged};

const MOST_CHANGES: u64 = (FIRST_NODE - LOG) / 16 - 1;

/// A transaction on the queue, which holds the lock. The next turn undoes any change that this one
/// has not committed.
pub(crate) struct Turn<'a> {
    guard: Guard<'a>,
    changes: u64,
}

fn entry(index: u64) -> u64 {
    LOG + 8 + 16 * index
}

impl<'a> Turn<'a> {
    #[inline]
    pub(crate) fn take(space: &'a Space) -> Result<Self> {
        let (guard, has_died) = lock::take(space)?;
        if has_died {
            space.header(RUNG).store(u64::MAX, Relaxed);
        }
        let mut turn = Self { guard, changes: space.header(LOG).load(Relaxed) };
        if turn.changes > 0 {
            turn.undo()?;
        }
        Ok(turn)
    }

    #[cold]
    fn undo(&mut self) -> Result<()> {
        if self.changes > MOST_CHANGES {
            return Err(damaged());
        }
        for at in (0..self.changes).rev().map(entry) {
            self.space().word(self.header(at))?.store(self.header(at + 8), Release);
        }
        self.commit();
        Ok(())
    }

    #[inline]
    pub(crate) fn space(&self) -> &'a Space {
        self.guard.space
    }

    /// Reads a word of the header.
    #[inline]
    pub(crate) fn header(&self, offset: u64) -> u64 {
        self.space().header(offset).load(Relaxed)
    }

    #[inline]
    pub(crate) fn get(&self, offset: u64) -> Result<u64> {
        Ok(self.space().word(offset)?.load(Relaxed))
    }

    /// Logs a word's old value, and then changes the word. Each store has release ordering, so that
    /// if this process dies partway, the next holder sees the stores in this order.
    #[inline]
    pub(crate) fn set(&mut self, offset: u64, value: u64) -> Result<()> {
        let (space, at) = (self.space(), entry(self.changes));
        let word = space.word(offset)?;
        assert!(self.changes < MOST_CHANGES, "a loop must commit each of its steps");
        space.header(at).store(offset, Release);
        space.header(at + 8).store(word.load(Relaxed), Release);
        self.changes += 1;
        space.header(LOG).store(self.changes, Release);
        word.store(value, Release);
        Ok(())
    }

    #[inline]
    pub(crate) fn add(&mut self, offset: u64, amount: u64) -> Result<()> {
        self.set(offset, self.get(offset)?.wrapping_add(amount))
    }

    #[inline]
    pub(crate) fn subtract(&mut self, offset: u64, amount: u64) -> Result<()> {
        self.add(offset, amount.wrapping_neg())
    }

    /// Writes a word without logging it. Use it for a word that needs no undoing, such as one that
    /// nothing refers to yet.
    #[inline]
    pub(crate) fn scribble(&self, offset: u64, value: u64) -> Result<()> {
        self.space().word(offset)?.store(value, Relaxed);
        Ok(())
    }

    /// Makes the changes so far permanent.
    #[inline]
    pub(crate) fn commit(&mut self) {
        self.changes = 0;
        self.space().header(LOG).store(0, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::{SENT, TAKEN};
    use crate::space::create_file;

    #[test]
    fn a_turn_whose_thread_ends_is_undone_back_to_its_last_commit() {
        let space = Space::open(create_file().unwrap().into()).unwrap();
        lock::create(&space).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut turn = Turn::take(&space).unwrap();
                turn.set(SENT, 1).unwrap();
                turn.commit();
                [SENT, TAKEN, SENT].into_iter().for_each(|word| turn.add(word, 5).unwrap());
                std::mem::forget(turn);
            });
        });
        let turn = Turn::take(&space).unwrap();
        assert_eq!((turn.header(SENT), turn.header(TAKEN)), (1, 0));
    }
}
