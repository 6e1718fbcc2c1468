//! A long message that this process writes or reads, outside any turn.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use ipc_core::Result;

use crate::blocks::{Block, MOST_WARM, class_for};
use crate::layout::node::{BACKED, START};
use crate::layout::{UNIT, WARM};
use crate::shared::Shared;
use crate::turn::Turn;

/// The first bytes of a block that is listed under this process. Dropping it frees the block.
#[derive(Debug)]
pub(crate) struct Held {
    /// 0 once the block has been appended to the queue.
    block: Block,
    bytes: NonNull<[u8]>,
    shared: Arc<Shared>,
}

// SAFETY: it stands for a `Box<[u8]>`: no other thread or process touches a held block.
unsafe impl Send for Held {}
// SAFETY: as above.
unsafe impl Sync for Held {}

impl Held {
    /// Holds `block`, which is in no list, and commits the turn. End the turn before dropping this.
    pub(crate) fn commit(
        turn: &mut Turn<'_>,
        shared: &Arc<Shared>,
        block: Block,
        len: usize,
    ) -> Result<Self> {
        let bytes = shared.space.bytes(turn.get(block + START)?, len)?;
        turn.hold(block, shared.process)?;
        turn.commit();
        Ok(Self { block, bytes, shared: Arc::clone(shared) })
    }

    /// Takes a block to write `len` bytes in.
    pub(crate) fn allocate(shared: &Arc<Shared>, len: usize) -> Result<Self> {
        let (class, mut turn) = (class_for(len), shared.turn()?);
        if turn.header(WARM + 8 * class) == 0 {
            shared.sweep(&mut turn)?;
        }
        let block = turn.allocate(class)?;
        let (start, backed) = (turn.get(block + START)?, turn.get(block + BACKED)?);
        let needed = (len as u64).next_multiple_of(4096).min(UNIT << class);
        // Record the size before allocating, so that the memory is released if this process dies.
        turn.set(block + BACKED, backed.max(needed))?;
        let held = Self::commit(&mut turn, shared, block, len)?;
        drop(turn);
        if needed <= backed {
            return Ok(held);
        }
        if let Err(error) = shared.space.populate(start + backed, (needed - backed) as usize) {
            // The block must not stay warm, since it has less memory than was noted.
            drop(held);
            return shared.trim(shared.turn()?, 0, 0).and(Err(error));
        }
        Ok(held)
    }

    /// Appends the block's first `len` bytes to the queue as a message. `len` must exceed `SHORT`.
    /// Commit the turn next.
    pub(crate) fn append(&mut self, turn: &mut Turn<'_>, len: usize) -> Result<()> {
        turn.let_go(self.block)?;
        turn.append_long(self.block, len)?;
        self.block = 0;
        Ok(())
    }

    /// False in a forked child, where the block is still the parent's.
    pub(crate) fn is_here(&self) -> bool {
        self.shared.space.is_here()
    }

    pub(crate) fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: `shared` keeps them mapped, and the block is this value's alone.
        unsafe { self.bytes.as_mut() }
    }

    fn free(&self) -> Result<()> {
        let mut turn = self.shared.turn()?;
        turn.let_go(self.block)?;
        turn.free(self.block)?;
        turn.commit();
        let class = turn.class_of(self.block)?;
        self.shared.trim(turn, MOST_WARM, class)
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: as in `as_mut`.
        unsafe { self.bytes.as_ref() }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // After an error, it is freed when this process ends.
        if self.block != 0 && self.is_here() {
            let _ = self.free();
        }
    }
}
