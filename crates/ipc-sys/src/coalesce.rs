//! Copies the parts of a small vectored write into one buffer.

#![allow(unsafe_code)]

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::slice;

/// A page and its framing. Up to here, a copy costs less than the kernel takes to go through a
/// list of parts.
const MOST: usize = 4096 + 64;

/// The most to copy at once. Above this, glibc uses `rep movsb`, which on AMD Zen takes 25 times
/// as long if the copy lands 1 to 31 bytes further into its page, as a header can make it do.
const STEP: usize = 2048;

#[repr(align(64))]
struct Room([MaybeUninit<u8>; MOST]);

/// Calls `write` with the bytes of `parts` as one slice, or with `None` if they are too long to
/// be worth copying.
#[inline]
pub fn coalesce<T>(parts: &[IoSlice<'_>], write: impl FnOnce(Option<&[u8]>) -> T) -> T {
    let mut room = Room([MaybeUninit::uninit(); MOST]);
    write(match parts {
        [only] => Some(only),
        _ if parts.iter().map(|part| part.len()).sum::<usize>() > MOST => None,
        _ => Some(room.join(parts)),
    })
}

impl Room {
    #[inline]
    fn join(&mut self, parts: &[IoSlice<'_>]) -> &[u8] {
        let mut len = 0;
        for part in parts.iter().flat_map(|part| part.chunks(STEP)) {
            let place = self.0[len..len + part.len()].as_mut_ptr().cast::<u8>();
            // SAFETY: `place` has room for the part, and `&mut self` keeps the two apart.
            unsafe { place.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            len += part.len();
        }
        // SAFETY: the first `len` bytes have just been written.
        unsafe { slice::from_raw_parts(self.0.as_ptr().cast(), len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_joined_up_to_the_limit() {
        let joined = |parts: [&[u8]; 3]| {
            coalesce(&parts.map(IoSlice::new), |whole| whole.map(<[u8]>::to_vec))
        };
        let body: Vec<u8> = (0..=250).cycle().take(MOST - 4).collect();
        let longest: [&[u8]; 3] = [b"head", &[], &body];
        assert_eq!(joined(longest), Some(longest.concat()));
        assert_eq!(joined([b"head", b"!", &[7; MOST - 4]]), None);
    }
}
