//! The buffers for long messages, which pass between the two sides.
//!
//! A buffer is free or has one holder. The side that it belongs to takes it by setting its bit.
//! A message in it passes it to the receiver, who either answers in it or clears the bit. So a
//! buffer that goes back and forth costs no bookkeeping, and each of its cache lines crosses
//! between the cores once for each message.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};
use ipc_sys::{SharedBytes, SharedBytesMut};

use crate::layout::{BUFFERS, MEDIUM, MEDIUM_BUFFERS};
use crate::memory::Claim;
use crate::region::Region;
use crate::word::BufferId;

/// A message longer than this fits no core's cache, so cycling through the buffers gains nothing.
const UNCACHED: usize = 16 << 20;

/// A buffer that this side holds. Dropping it frees it, unless it was [passed on](Self::pass_on).
/// If it is the peer's, the peer may be waiting for it and must then be woken.
#[derive(Debug)]
pub(crate) struct Buffer {
    claim: Claim,
}

/// This process's claim on a buffer that it has passed to the peer. Keeping it saves claiming the
/// buffer again when an answer comes in it. Until it is dropped, this process cannot claim that
/// buffer in any other way.
#[derive(Debug)]
pub(crate) struct CachedClaim(Claim);

impl CachedClaim {
    #[inline(always)]
    pub(crate) fn id(&self) -> BufferId {
        self.0.id()
    }
}

impl Buffer {
    /// Takes one of the sender's free buffers that is meant for `len` bytes: the first, unless
    /// `last` is still held, and then the next free one after `last`.
    ///
    /// So occasional messages reuse one buffer, and a stream cycles through them all. A buffer has
    /// then left the receiver's cache before it is reused, which makes it far quicker to write to.
    #[inline]
    pub(crate) fn take(region: &Region, len: usize, last: Option<BufferId>) -> Option<Self> {
        let home = region.side();
        let medium = (1 << MEDIUM_BUFFERS) - 1;
        let fitting: u32 = if len <= MEDIUM { medium } else { ((1 << BUFFERS) - 1) & !medium };
        let in_use = region.in_use(home).load(Relaxed);
        let still_out = last.filter(|last| in_use & last.bit() != 0 && len <= UNCACHED);
        let later = still_out.map_or(0, |last| !0 << last.index());
        let mut free = fitting & !in_use;
        while free != 0 {
            let choice = if free & later != 0 { free & later } else { free };
            let id = BufferId::new(home, choice.trailing_zeros() as usize);
            if let Some(buffer) = Self::try_take(region, id) {
                return Some(buffer);
            }
            free &= !id.bit();
        }
        None
    }

    /// Takes the buffer `id`, of either side, if it is free.
    #[inline]
    pub(crate) fn try_take(region: &Region, id: BufferId) -> Option<Self> {
        let claim = region.claim(id)?;
        let was_free = claim.in_use().fetch_or(id.bit(), Acquire) & id.bit() == 0;
        was_free.then(|| Self { claim })
    }

    /// Takes over a buffer in which the peer has sent `len` bytes. An error leaves it as it was.
    pub(crate) fn receive(region: &Region, id: BufferId, len: usize) -> Result<Self> {
        look_at(region, id, len).map(|claim| Self { claim })
    }

    /// Takes over a buffer in which the peer has sent `len` bytes, if `cached_claim` is for that
    /// buffer and already maps that many.
    #[inline(always)]
    pub(crate) fn take_back(
        cached_claim: &mut Option<CachedClaim>,
        id: BufferId,
        len: usize,
    ) -> Option<Self> {
        let CachedClaim(claim) = cached_claim
            .take_if(|cached_claim| cached_claim.id() == id && cached_claim.0.reaches(len))?;
        Some(Self { claim })
    }

    /// Lets go of the buffer without freeing it. The caller must now send the peer its id.
    #[inline(always)]
    #[must_use]
    #[allow(unsafe_code)]
    pub(crate) fn pass_on(self) -> CachedClaim {
        let this = ManuallyDrop::new(self);
        // SAFETY: `this` is never used or dropped again, so the claim is moved and not copied.
        let mut claim = unsafe { std::ptr::read(&this.claim) };
        claim.forget_growth();
        CachedClaim(claim)
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> BufferId {
        self.claim.id()
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        self.claim.address()
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, range: Range<usize>) -> SharedBytes<'_> {
        self.claim.bytes(range)
    }

    #[inline(always)]
    pub(crate) fn bytes_mut(&mut self, range: Range<usize>) -> SharedBytesMut<'_> {
        self.claim.bytes_mut(range)
    }

    /// See [`Claim::set_kept`].
    pub(crate) fn set_kept(&self, len: usize) {
        self.claim.set_kept(len);
    }

    /// Whether [`grow`](Self::grow) would have nothing to do.
    #[inline(always)]
    pub(crate) fn has_room(&self, len: usize) -> bool {
        self.claim.reaches(len) && len <= self.claim.extent().load(Relaxed) as usize
    }

    /// Makes sure that the first `len` bytes are mapped, and have memory behind them.
    #[inline(always)]
    pub(crate) fn grow(&mut self, len: usize) -> Result<()> {
        reach(&mut self.claim, len)?;
        let extent = self.claim.extent().load(Relaxed) as usize;
        if len > extent { self.populate(extent, len) } else { Ok(()) }
    }

    /// Backs the bytes `from..to` with memory. A shortage leaves the buffer with no memory, so that
    /// the next message asks again.
    #[cold]
    fn populate(&mut self, from: usize, to: usize) -> Result<()> {
        // Whole pages come anyway, and counting them saves a call for a slightly longer message.
        let extent = (self.address() + to).next_multiple_of(4096) - self.address();
        self.claim.extent().store(extent as u32, Relaxed);
        self.claim.populate(from..to).inspect_err(|_| self.empty())
    }

    /// Gives back its memory and its address space.
    #[cold]
    pub(crate) fn empty(&mut self) {
        self.claim.forget_growth();
        let extent = self.claim.extent().swap(0, Relaxed);
        self.claim.discard(extent as usize);
        // A mapping that cannot shrink only keeps address space.
        let _ = self.claim.remap(0);
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        // It grew for a send that was abandoned. The peer knows nothing of that memory, and so
        // would never give it back.
        if self.claim.has_grown() {
            self.empty();
        }
        self.claim.in_use().fetch_and(!self.id().bit(), Release);
    }
}

/// Access to the first `len` bytes of a buffer that the peer has named, and may still hold.
pub(crate) fn look_at(region: &Region, id: BufferId, len: usize) -> Result<Claim> {
    let Some(mut claim) = region.claim(id) else {
        return Err(Error::protocol("the peer names a buffer that this side holds"));
    };
    reach(&mut claim, len)?;
    Ok(claim)
}

#[inline]
fn reach(claim: &mut Claim, len: usize) -> Result<()> {
    if claim.reaches(len) { Ok(()) } else { claim.remap(len) }
}

fn buffers_of(sides_to_trim: &[usize]) -> impl Iterator<Item = BufferId> {
    sides_to_trim.iter().flat_map(|&home| (0..BUFFERS).map(move |index| BufferId::new(home, index)))
}

/// How much memory is behind the buffers of these sides.
pub(crate) fn backed_bytes(region: &Region, sides_to_trim: &[usize]) -> u64 {
    buffers_of(sides_to_trim).map(|id| u64::from(region.extent(id).load(Relaxed))).sum()
}

/// Gives back the memory behind the free buffers of these sides. Each is held meanwhile, so the
/// peer must be woken afterwards.
pub(crate) fn trim(region: &Region, sides_to_trim: &[usize], limit: usize) {
    for id in buffers_of(sides_to_trim).filter(|&id| region.extent(id).load(Relaxed) > 0) {
        let Some(mut buffer) = Buffer::try_take(region, id) else { continue };
        let extent = region.extent(id).load(Relaxed) as usize;
        // What this side has no address space for is left to the peer, who has it mapped.
        if reach(&mut buffer.claim, extent.min(id.capacity(limit))).is_ok() {
            buffer.empty();
        }
    }
}
