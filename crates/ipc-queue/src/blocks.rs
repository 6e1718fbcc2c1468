//! The memory for messages: blocks whose sizes are powers of two.
//!
//! A block is part of the queue of messages, or held by a process, or free. A free one is *warm*
//! while it has memory behind it, which makes it several times as quick to use again, and *cold*
//! after that was given back.

use ipc_core::{Error, Result};

use crate::layout::node::{self, BACKED, CLASS, NAMED_AT, NEXT, OWNER, START};
use crate::layout::{CLASSES, COLD, END, HELD, NEXT_NODE, UNIT, WARM, WARM_BYTES};
use crate::process::Process;
use crate::space::{damaged, extend, segment_around};
use crate::turn::Turn;

/// The most memory that stays behind free blocks.
pub(crate) const MOST_WARM: u64 = 64 << 20;

/// The offset of a block's node.
pub(crate) type Block = u64;

pub(crate) fn class_for(len: usize) -> u64 {
    (len as u64).div_ceil(UNIT).next_power_of_two().ilog2().into()
}

impl Turn<'_> {
    /// Takes `size` bytes that were never used, within one segment.
    fn carve(&mut self, size: u64) -> Result<u64> {
        let mut start = self.header(END);
        while segment_around(start).end.checked_sub(start).ok_or_else(damaged)? < size {
            start = segment_around(start).end;
        }
        if start >= UNIT << CLASSES {
            return Err(Error::out_of_memory(size as usize));
        }
        extend(&self.space().file, segment_around(start).end)?;
        self.set(END, start + size).map(|()| start)
    }

    /// A node of zeros.
    pub(crate) fn new_node(&mut self) -> Result<u64> {
        let mut at = self.header(NEXT_NODE);
        if at % UNIT == 0 {
            at = self.carve(UNIT)?;
            self.space().populate(at, UNIT as usize)?;
            // An undone turn may have used these bytes for something else.
            (at..at + UNIT).step_by(8).try_for_each(|word| self.scribble(word, 0))?;
        }
        self.set(NEXT_NODE, at + node::SIZE).map(|()| at)
    }

    fn push(&mut self, list: u64, block: Block) -> Result<()> {
        self.set(block + NEXT, self.get(list)?)?;
        self.set(list, block)
    }

    fn pop(&mut self, list: u64) -> Result<Option<Block>> {
        match self.get(list)? {
            0 => Ok(None),
            block => self.set(list, self.get(block + NEXT)?).map(|()| Some(block)),
        }
    }

    /// Takes the warm block of `class` that was freed last.
    pub(crate) fn take_warm(&mut self, class: u64) -> Result<Option<Block>> {
        let Some(block) = self.pop(WARM + 8 * class)? else { return Ok(None) };
        self.subtract(WARM_BYTES, self.get(block + BACKED)?).map(|()| Some(block))
    }

    /// Takes a block of `class`.
    pub(crate) fn allocate(&mut self, class: u64) -> Result<Block> {
        if let Some(block) = self.take_warm(class)? {
            return Ok(block);
        }
        if let Some(block) = self.pop(COLD + 8 * class)? {
            return Ok(block);
        }
        let (block, start) = (self.new_node()?, self.carve(UNIT << class)?);
        self.set(block + START, start)?;
        self.set(block + CLASS, class).map(|()| block)
    }

    pub(crate) fn class_of(&self, block: Block) -> Result<u64> {
        Some(self.get(block + CLASS)?).filter(|&class| class < CLASSES).ok_or_else(damaged)
    }

    pub(crate) fn free(&mut self, block: Block) -> Result<()> {
        let backed = self.get(block + BACKED)?;
        self.add(WARM_BYTES, backed)?;
        self.push(if backed > 0 { WARM } else { COLD } + 8 * self.class_of(block)?, block)
    }

    /// Takes a warm block to release, if more than `most` bytes are warm. It takes the largest
    /// class first, but leaves the class `in_use` for last unless one such block alone exceeds
    /// `most`.
    pub(crate) fn take_surplus(&mut self, most: u64, in_use: u64) -> Result<Option<Block>> {
        if self.header(WARM_BYTES) <= most {
            return Ok(None);
        }
        let is_spared = |class: &u64| *class == in_use && UNIT << class <= most;
        let mut classes = (0..CLASSES).rev().filter(|class| !is_spared(class)).chain([in_use]);
        match classes.find(|class| self.header(WARM + 8 * class) != 0) {
            Some(class) => self.take_warm(class),
            None => Err(damaged()),
        }
    }

    /// Lists `block` as held by `owner`.
    pub(crate) fn hold(&mut self, block: Block, owner: Process) -> Result<()> {
        if let first @ 1.. = self.header(HELD) {
            self.set(first + NAMED_AT, block + NEXT)?;
        }
        self.set(block + OWNER, owner.0)?;
        self.set(block + NAMED_AT, HELD)?;
        self.push(HELD, block)
    }

    /// Undoes [`hold`](Self::hold).
    pub(crate) fn let_go(&mut self, block: Block) -> Result<()> {
        let (named_at, next) = (self.get(block + NAMED_AT)?, self.get(block + NEXT)?);
        if next != 0 {
            self.set(next + NAMED_AT, named_at)?;
        }
        self.set(named_at, next)
    }

    /// Frees the blocks of the processes that `this` has outlived, and commits.
    pub(crate) fn sweep(&mut self, this: Process) -> Result<()> {
        let (mut block, mut last_alive) = (self.header(HELD), this);
        while block != 0 {
            let (next, owner) = (self.get(block + NEXT)?, Process(self.get(block + OWNER)?));
            if owner != last_alive && this.has_outlived(owner) {
                self.let_go(block)?;
                self.free(block)?;
                self.commit();
            } else {
                last_alive = owner;
            }
            block = next;
        }
        Ok(())
    }
}
