//! An *outlet*: a publisher's writer together with its memory, which it replaces to grow the ring
//! or to shrink.
//!
//! Linux cannot free parts of write-sealed memory, so the writer *moves*: it copies the messages
//! that are still kept to a new file, and hands that to its subscribers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipc_core::{Error, Result};
use ipc_sys::{SharedBytesMut, coarse_now};

use crate::desk::Desk;
use crate::memory::{Files, WritableMemory, pool_start};
use crate::peer::Peer;
use crate::roster::Link;
use crate::settings::Limits;
use crate::writer::Writer;

/// Less memory than this is not worth a move.
pub(crate) const LARGE: usize = 2 << 20;

#[derive(Debug)]
pub(crate) struct Outlet {
    pub(crate) writer: Writer<Arc<Peer>>,
    pub(crate) memory: WritableMemory,
    /// The end of the furthest bytes of the pool that were used since the last trim.
    reach: usize,
    /// The number of the next message at the last trim.
    trimmed_before: u64,
    /// Before this time of the coarse clock, a longer ring is not tried again.
    grow_after: Duration,
}

impl Outlet {
    pub(crate) fn new(memory: WritableMemory, limits: Limits, desk: &Desk) -> Self {
        let start = pool_start(memory.ring().slots.len());
        let writer = Writer::new(limits, start, Arc::clone(&desk.roster));
        Self { writer, memory, reach: 0, trimmed_before: 0, grow_after: Duration::ZERO }
    }

    /// The `len` bytes at `offset` of the pool, where the writer has found space.
    #[inline]
    pub(crate) fn bytes_mut(&mut self, offset: usize, len: usize) -> Result<SharedBytesMut<'_>> {
        self.reach = self.reach.max(offset + len);
        self.memory.bytes_mut(offset, len)
    }

    /// Whether a subscriber's window needs a longer ring.
    #[inline]
    pub(crate) fn should_grow(&self) -> bool {
        self.writer.wanted_slots() > self.memory.ring().slots.len()
            && coarse_now() >= self.grow_after
    }

    /// Moves to a longer ring. Until it can, the subscriber's window is as long as the ring allows.
    #[cold]
    pub(crate) fn grow(&mut self, desk: &mut Desk) {
        if self.move_on(desk).is_err() {
            self.grow_after = coarse_now() + Duration::from_secs(1);
        }
    }

    /// Moves to smaller memory, if half of the current size would have been enough since the last
    /// call. Returns true if further calls can gain nothing before the next send.
    pub(crate) fn trim(&mut self, desk: &mut Desk) -> bool {
        self.writer.follow_roster();
        if self.should_grow() {
            self.grow(desk);
        }
        let (has_callers, is_caught_up) = (desk.has_callers(), desk.is_caught_up());
        if !has_callers {
            self.writer.release_newcomers();
        }
        self.writer.reclaim(self.memory.ring());
        let start = pool_start(self.memory.ring().slots.len());
        let pool = std::mem::take(&mut self.reach).saturating_sub(start);
        let needed = pool_start(self.writer.least_slots()) + pool.max(self.writer.kept_bytes());
        let is_idle =
            std::mem::replace(&mut self.trimmed_before, self.writer.next()) == self.writer.next();
        if needed > self.memory.size() / 2 {
            return is_idle && is_caught_up && !has_callers;
        }
        // After a failure the memory stays as it is, until the next call.
        let _ = desk.would_free_memory().then(|| self.move_on(desk));
        false
    }

    fn move_on(&mut self, desk: &mut Desk) -> Result<()> {
        let (new, for_desk) = copy_kept(&mut self.writer, &self.memory, Files::map)?;
        desk.move_to(new.files().clone(), for_desk);
        (self.memory, self.reach) = (new, 0);
        Ok(())
    }
}

/// Makes new memory, has `prepare` do what may fail with it, and only then moves `writer` there.
pub(crate) fn copy_kept<T>(
    writer: &mut Writer<impl Link>,
    old: &WritableMemory,
    prepare: impl FnOnce(&Files) -> Result<T>,
) -> Result<(WritableMemory, T)> {
    let (facts, slots) = (&old.ring().header.facts.0, writer.least_slots());
    let mut new = WritableMemory::create(facts.id.load(Relaxed), slots, writer.kept_bytes())?;
    if !new.files().can_replace(old.files()) {
        return Err(Error::unsupported(
            "new memory cannot be made read-only without /proc; mount it",
        ));
    }
    let prepared = prepare(new.files())?;
    new.ring().header.facts.0.takeovers.store(facts.takeovers.load(Relaxed), Relaxed);
    for (bytes, offset) in writer.move_to(old.ring(), new.ring(), pool_start(slots)) {
        let place = new.bytes_mut(offset, bytes.len()).expect("it has room for the kept bytes");
        place.copy_from(old.bytes(bytes).lend());
    }
    Ok((new, prepared))
}
