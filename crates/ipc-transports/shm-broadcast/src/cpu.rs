//! Finding out who shares a CPU. A side that does must yield, since spinning would hold the other
//! up. Nothing here affects what is delivered.

use ipc_core::readiness::Hint;
use ipc_link::atomic::AtomicU32;
use ipc_link::atomic::Ordering::Relaxed;
use ipc_sys as sys;

use crate::layout::{Page, Ring};

/// This thread's CPU plus 1, as the shared words have it.
#[inline]
fn here() -> Option<u32> {
    Some(sys::current_cpu()?.wrapping_add(1))
}

/// Stores only a change, so that the readers keep the cache line.
#[inline]
fn update(word: &AtomicU32, value: u32) {
    if word.load(Relaxed) != value {
        word.store(value, Relaxed);
    }
}

/// For the publisher: stores its own CPU, and marks each subscriber that waits on the same CPU as
/// another.
pub(crate) fn announce<'a>(ring: Ring<'_>, pages: impl Iterator<Item = &'a Page> + Clone) {
    update(&ring.header.hints.0.cpu, here().unwrap_or(0));
    let bit =
        |page: &Page| page.cpu.0.load(Relaxed).checked_sub(1).map_or(0, |cpu| 1u128 << (cpu % 128));
    let (_, twice) =
        pages.clone().map(bit).fold((0, 0), |(once, twice), bit| (once | bit, twice | once & bit));
    pages.for_each(|page| update(&page.crowded.0, u32::from(twice & bit(page) != 0)));
}

/// For the publisher: whether the subscriber with this `page` last waited on this CPU.
#[inline]
pub(crate) fn is_here(page: &Page) -> Option<bool> {
    Some(page.cpu.0.load(Relaxed) == here()?)
}

/// For a subscriber: notes its CPU, and says whether the publisher or another subscriber uses it.
#[inline]
pub(crate) fn is_shared(ring: Ring<'_>, page: &Page) -> Option<bool> {
    let here = here()?;
    update(&page.cpu.0, here);
    Some(ring.header.hints.0.cpu.load(Relaxed) == here || page.crowded.0.load(Relaxed) != 0)
}

/// The hint for a side that is not ready.
#[inline]
pub(crate) fn hint(shares_cpu: Option<bool>) -> Hint {
    if shares_cpu == Some(true) { Hint::PeerSharesCpu } else { Hint::NotYet }
}
