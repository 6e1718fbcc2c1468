//! Resizing a large buffer so that the system gets the old pages back. An allocator would keep
//! many of them for itself: glibc's keeps blocks of up to 32 MiB.

use std::alloc::{Layout, alloc_zeroed};

use ipc_core::{Error, Result};

/// A block shorter than this is not worth a system call.
const LARGE: usize = 256 << 10;
/// A block longer than this has a mapping of its own, which the allocator moves with no copy.
const OWN_MAPPING: usize = 32 << 20;

/// Gives `buffer` room for `capacity` bytes in all.
#[cold]
pub fn grow(buffer: &mut Vec<u8>, capacity: usize) -> Result<()> {
    let failed = |_| Error::out_of_memory(capacity);
    if !(LARGE..=OWN_MAPPING).contains(&buffer.capacity()) {
        return buffer.try_reserve_exact(capacity - buffer.len()).map_err(failed);
    }
    let mut grown = Vec::new();
    grown.try_reserve_exact(capacity).map_err(failed)?;
    grown.extend_from_slice(buffer);
    shrink(&mut std::mem::replace(buffer, grown), 0);
    Ok(())
}

/// Makes sure that `buffer` can hold a message of `len` bytes in place of what it has.
#[inline(always)]
pub fn reserve(buffer: &mut Vec<u8>, len: usize) -> Result<()> {
    buffer.try_reserve(len.saturating_sub(buffer.len())).map_err(|_| Error::out_of_memory(len))
}

/// `vec![0; len]`, whose pages cost nothing until they are used, with an error in place of an
/// abort.
#[cold]
#[allow(unsafe_code)]
pub fn zeroed(len: usize) -> Result<Vec<u8>> {
    let layout = Layout::array::<u8>(len.max(1)).map_err(|_| Error::out_of_memory(len))?;
    // SAFETY: the layout's size is not 0.
    let start = unsafe { alloc_zeroed(layout) };
    if start.is_null() {
        return Err(Error::out_of_memory(len));
    }
    // SAFETY: the global allocator gave `start` for this many bytes, and all are initialised.
    Ok(unsafe { Vec::from_raw_parts(start, len, layout.size()) })
}

/// Lengthens `buffer` to `len` bytes with zeros. In a debug build, `resize` writes them one by one.
#[cold]
pub fn grow_zeroed(buffer: &mut Vec<u8>, len: usize) -> Result<()> {
    static ZEROS: [u8; 4096] = [0; 4096];
    grow(buffer, len)?;
    while buffer.len() < len {
        buffer.extend_from_slice(&ZEROS[..ZEROS.len().min(len - buffer.len())]);
    }
    Ok(())
}

/// Cuts `buffer` down to its first `len` bytes, and frees the rest.
#[cold]
pub fn shrink(buffer: &mut Vec<u8>, len: usize) {
    buffer.truncate(len);
    #[cfg(target_os = "linux")]
    if buffer.capacity() - buffer.len() > LARGE {
        discard(buffer.spare_capacity_mut());
    }
    buffer.shrink_to_fit();
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn discard(spare: &mut [std::mem::MaybeUninit<u8>]) {
    use rustix::mm::{Advice, madvise};

    let page = rustix::param::page_size();
    let lead = spare.as_ptr().addr().wrapping_neg() % page;
    let Some(pages) = spare.get_mut(lead..) else { return };
    let len = pages.len() - pages.len() % page;
    // SAFETY: these whole pages lie within `spare`, whose contents nobody relies on.
    // Locked memory refuses the call, and the pages are then the allocator's to give back.
    let _ = unsafe { madvise(pages.as_mut_ptr().cast(), len, Advice::LinuxDontNeed) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_that_are_kept_survive() {
        let bytes = Vec::from_iter((0..3 * LARGE).map(|at| (at % 251) as u8));
        let mut buffer = bytes.clone();
        grow(&mut buffer, 8 * LARGE).unwrap();
        assert!(buffer == bytes && buffer.capacity() == 8 * LARGE);
        shrink(&mut buffer, 5000);
        assert!(buffer == bytes[..5000] && buffer.capacity() == 5000);
    }
}
