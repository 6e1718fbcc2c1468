//! One process's view of a queue, and the upkeep that any member does for all.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::{Error, Result, unless_timed_out};
use ipc_sys as sys;
use rustix::event::{EventfdFlags, eventfd};

use crate::blocks::MOST_WARM;
use crate::layout::node::{BACKED, START};
use crate::layout::*;
use crate::limits::Limits;
use crate::lock;
use crate::process::Process;
use crate::space::{Space, create_file};
use crate::turn::Turn;

/// How often the holders of blocks are checked at most, in milliseconds.
const SWEEP_EVERY: u64 = 20;
/// After so many milliseconds with no message, free blocks lose their memory.
const KEEP_FOR: u64 = 1000;

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) space: Space,
    /// An eventfd. Once it is watched, it is readable while a receive would not wait.
    pub(crate) bell: Arc<OwnedFd>,
    pub(crate) limits: Limits,
    pub(crate) process: Process,
}

fn milliseconds() -> u64 {
    sys::coarse_now().as_millis() as u64
}

impl Shared {
    pub(crate) fn create(limits: Limits) -> Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .and_then(sys::move_above)
            .map_err(|errno| Error::io("create a queue", errno))?;
        let space = Space::open(create_file()?.into())?;
        space.populate(0, FIRST_NODE as usize)?;
        lock::create(&space)?;
        let settings = [
            (MAGIC, VERSION),
            (MOST_MESSAGES, limits.messages),
            (MOST_BYTES, limits.bytes),
            (LONGEST, limits.longest),
            (END, UNIT),
            (NEXT_NODE, FIRST_NODE),
        ];
        settings.into_iter().for_each(|(word, value)| space.header(word).store(value, Relaxed));
        Ok(Self { space, bell: bell.into(), limits, process: Process::this() })
    }

    pub(crate) fn open(file: Arc<OwnedFd>, bell: Arc<OwnedFd>) -> Result<Self> {
        sys::check_sealed(&file)?;
        let space = Space::open(file)?;
        let [magic, messages, bytes, longest] = [MAGIC, MOST_MESSAGES, MOST_BYTES, LONGEST]
            .map(|word| space.header(word).load(Relaxed));
        if magic != VERSION || longest > Limits::NONE.longest {
            return Err(Error::protocol(
                "the descriptors are not those of a queue of this version and C library",
            ));
        }
        let limits = Limits { messages, bytes, longest };
        Ok(Self { space, bell, limits, process: Process::this() })
    }

    #[inline]
    pub(crate) fn turn(&self) -> Result<Turn<'_>> {
        let turn = Turn::take(&self.space)?;
        if turn.header(RUNG) > 1 {
            self.set_bell(&turn);
        }
        Ok(turn)
    }

    /// A turn for a call that has no deadline, however long a stopped member has the lock.
    pub(crate) fn patient_turn(&self) -> Result<Turn<'_>> {
        loop {
            if let Some(turn) = unless_timed_out(self.turn())? {
                return Ok(turn);
            }
        }
    }

    /// Reads a word of the header without the lock. It may show a change that will be undone.
    #[inline]
    pub(crate) fn glance(&self, word: u64) -> u64 {
        self.space.header(word).load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.glance(FINISHED) != 0
    }

    /// Whether a receive would not wait. It is exact only during a turn.
    #[inline]
    pub(crate) fn can_receive(&self) -> bool {
        self.glance(SENT) != self.glance(TAKEN) || self.is_finished()
    }

    /// Whether a send would not wait. It is exact only during a turn.
    #[inline]
    pub(crate) fn can_send(&self) -> bool {
        let count = self.glance(SENT).saturating_sub(self.glance(TAKEN));
        count < self.limits.messages && self.glance(BYTES) < self.limits.bytes || self.is_finished()
    }

    /// Frees what dead members held, unless that was done a moment ago.
    pub(crate) fn sweep(&self, turn: &mut Turn<'_>) -> Result<()> {
        let now = milliseconds();
        if now.abs_diff(turn.header(SWEPT)) < SWEEP_EVERY {
            return Ok(());
        }
        turn.scribble(SWEPT, now)?;
        turn.sweep(self.process)
    }

    /// Gives memory back until at most `most` bytes are warm. That takes long, so it is done
    /// between turns.
    pub(crate) fn trim<'a>(&'a self, mut turn: Turn<'a>, most: u64, in_use: u64) -> Result<()> {
        while let Some(block) = turn.take_surplus(most, in_use)? {
            let (start, backed) = (turn.get(block + START)?, turn.get(block + BACKED)?);
            turn.hold(block, self.process)?;
            turn.commit();
            drop(turn);
            self.space.discard(start, backed.next_multiple_of(UNIT));
            turn = self.turn()?;
            turn.let_go(block)?;
            turn.set(block + BACKED, 0)?;
            turn.free(block)?;
            turn.commit();
        }
        Ok(())
    }

    /// Housekeeping after a wait that found nothing: frees dead members' blocks, and releases spare
    /// memory.
    pub(crate) fn tidy<'a>(&'a self, mut turn: Turn<'a>) -> Result<()> {
        self.sweep(&mut turn)?;
        let now = milliseconds();
        if turn.header(QUIET_AT) != turn.header(SENT) {
            turn.scribble(QUIET_AT, turn.header(SENT))?;
            turn.scribble(QUIET_SINCE, now)?;
        }
        let is_quiet = now.abs_diff(turn.header(QUIET_SINCE)) >= KEEP_FOR;
        self.trim(turn, if is_quiet { 0 } else { MOST_WARM }, 0)
    }

    /// Gives back all that is not in use, since the memory may last long after this process has
    /// left.
    pub(crate) fn leave(&self) -> Result<()> {
        let mut turn = self.turn()?;
        turn.sweep(self.process)?;
        self.trim(turn, 0, 0)
    }
}
