//! A message that is being written.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::half::{Room, SendHalf, Sends, Ticket};
use crate::{Deadline, Error, Result};

/// A buffer for a message that has not been sent yet. `reserve` returns it, and it dereferences to
/// the buffer's bytes.
///
/// [`commit`](Self::commit) sends the message. Dropping the loan sends nothing, and does not affect
/// later sends.
///
/// After a `fork`, the loan still belongs to the parent, and the child may drop its copy. The
/// child's `commit` fails if the loan is in shared memory that the parent's drop would release.
///
/// # Examples
/// ```
/// use std::io::{self, Read};
///
/// fn send_a_block(mut file: impl Read, peer: &mut impl ipc_core::Transport) -> io::Result<()> {
///     let mut loan = peer.reserve(64 << 10)?;
///     let used = file.read(&mut loan)?;
///     Ok(loan.commit(used)?)
/// }
/// ```
#[must_use = "dropping a loan sends nothing; call `commit`"]
pub struct Loan<'a, E: Sends> {
    /// A raw pointer, because `bytes` may borrow from the end. It is not dereferenced while `bytes`
    /// is in use.
    end: NonNull<E>,
    bytes: NonNull<[u8]>,
    place: Place,
    borrow: PhantomData<&'a mut E>,
}

/// For an in-place loan, the `place` of [`Room::InPlace`]. For a private buffer, the top bit is
/// set, and the rest encodes the buffer's length and the offset of the message in it.
///
/// It is one word, and every function of a loan that is not inlined takes the fields by value. So a
/// loan stays in registers, which matters because stores to memory limit the rate of short
/// messages.
#[derive(Clone, Copy)]
struct Place(u64);

impl Place {
    const PRIVATE: u64 = 1 << 63;
    const SLACK: u64 = Room::SLACK as u64;

    #[inline(always)]
    fn is_private(self) -> bool {
        self.0 >= Self::PRIVATE
    }
}

/// Leaks `buffer`, and returns an aligned pointer into it and the `Place` from which [`give_back`]
/// rebuilds the `Vec`.
fn lend(buffer: Vec<u8>, len: usize) -> (NonNull<u8>, Place) {
    let size = buffer.len();
    assert!(size.checked_sub(Room::SLACK) >= Some(len), "the half has lent too short a buffer");
    let buffer = NonNull::from(Box::leak(buffer.into_boxed_slice())).cast::<u8>();
    let start = buffer.addr().get().wrapping_neg() % Room::SLACK;
    // SAFETY: `start` is less than the slack, so `len` bytes from there are in the buffer.
    let bytes = unsafe { buffer.add(start) };
    (bytes, Place(Place::PRIVATE | (size as u64 * Place::SLACK + start as u64)))
}

/// Returns a loan's memory to its half: cancels an in-place loan, or recycles a private buffer.
/// `used` is the length of the private buffer's message, or `None` if it was not sent.
///
/// # Safety
/// The arguments are the fields of a loan that is not used again.
#[inline(never)]
unsafe fn give_back<E: Sends>(
    mut end: NonNull<E>,
    bytes: NonNull<[u8]>,
    place: Place,
    used: Option<usize>,
) {
    // SAFETY: with the loan gone, nothing borrows from the end.
    let half = unsafe { end.as_mut() }.send_half();
    if !place.is_private() {
        return half.cancel(Ticket { place: place.0 as usize, len: bytes.len() });
    }
    let (size, start) = ((place.0 - Place::PRIVATE) / Place::SLACK, place.0 % Place::SLACK);
    // SAFETY: this undoes `lend`.
    let buffer = unsafe {
        let first = bytes.cast::<u8>().sub(start as usize);
        Box::from_raw(NonNull::slice_from_raw_parts(first, size as usize).as_ptr())
    };
    half.recycle(buffer.into_vec(), used);
}

// SAFETY: it stands for a `&mut E` and a `&mut [u8]`.
unsafe impl<E: Sends + Send> Send for Loan<'_, E> {}
// SAFETY: a shared reference leads only to the bytes.
unsafe impl<E: Sends> Sync for Loan<'_, E> {}

impl<'a, E: Sends> Loan<'a, E> {
    /// What `reserve_by` does.
    #[doc(hidden)]
    #[inline(always)]
    pub fn new(end: &'a mut E, len: usize, deadline: Deadline) -> Result<Self> {
        let mut end = NonNull::from(end);
        // SAFETY: it came from a reference that is exclusive for `'a`.
        let (bytes, place) = match unsafe { end.as_mut() }.send_half().reserve_by(len, deadline)? {
            Room::InPlace { bytes, place } => (bytes.into(), Place(place as u64 % Place::PRIVATE)),
            Room::Private(buffer) => {
                let (start, place) = lend(buffer, len);
                (NonNull::slice_from_raw_parts(start, len), place)
            }
        };
        Ok(Self { end, bytes, place, borrow: PhantomData })
    }

    /// Whether the transport has set room aside, so that [`commit`](Self::commit) does not wait.
    /// If not, these bytes are a private buffer, which `commit` sends as `send` would.
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        !self.place.is_private()
    }

    /// Sends the first `used` bytes as one message.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if `used` exceeds the reserved length, and the errors of `send`. Nothing
    /// is sent then.
    #[inline(always)]
    pub fn commit(self, used: usize) -> Result<()> {
        self.commit_by(used, Deadline::NEVER)
    }

    /// Like [`commit`](Self::commit), waiting for room until `deadline`.
    #[inline(always)]
    pub fn commit_by(self, used: usize, deadline: Deadline) -> Result<()> {
        let Self { mut end, bytes, place, .. } = *ManuallyDrop::new(self);
        if place.is_private() || used > bytes.len() {
            return Self::commit_slowly(end, bytes, place, used, deadline);
        }
        let ticket = Ticket { place: place.0 as usize, len: bytes.len() };
        // SAFETY: with the loan gone, nothing borrows from the end.
        unsafe { end.as_mut() }.send_half().commit(ticket, used)
    }

    #[inline(never)]
    fn commit_slowly(
        end: NonNull<E>,
        bytes: NonNull<[u8]>,
        place: Place,
        used: usize,
        deadline: Deadline,
    ) -> Result<()> {
        let mut loan = Self { end, bytes, place, borrow: PhantomData };
        let (end, message) = loan.private_message(used)?;
        let outcome = end.send_by(message, deadline);
        loan.recycle(used);
        outcome
    }

    /// Returns the end and the message to send through it. Call it only if the loan is private, or
    /// if `used` exceeds its length, which is an error.
    pub(crate) fn private_message(&mut self, used: usize) -> Result<(&mut E, &[u8])> {
        Error::check_size(used, self.bytes.len())?;
        assert!(self.place.is_private());
        // SAFETY: the bytes are in the loan's own buffer, so they do not borrow from the end.
        Ok(unsafe { (self.end.as_mut(), &self.bytes.as_ref()[..used]) })
    }

    /// Recycles a private buffer after its message of `used` bytes has been passed to a send.
    pub(crate) fn recycle(self, used: usize) {
        let Self { end, bytes, place, .. } = *ManuallyDrop::new(self);
        // SAFETY: the loan is gone.
        unsafe { give_back(end, bytes, place, Some(used)) }
    }
}

impl<E: Sends> Deref for Loan<'_, E> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: they are in the loan's buffer, or are borrowed from the end, which is not in use.
        unsafe { self.bytes.as_ref() }
    }
}

impl<E: Sends> DerefMut for Loan<'_, E> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the borrow of the loan is exclusive.
        unsafe { self.bytes.as_mut() }
    }
}

impl<E: Sends> Drop for Loan<'_, E> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the loan is not used again.
        unsafe { give_back(self.end, self.bytes, self.place, None) }
    }
}

impl<E: Sends> fmt::Debug for Loan<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loan({} bytes)", self.len())
    }
}

/// The length of the message that `parts` make.
#[doc(hidden)]
#[inline]
pub fn total_len(parts: &[&[u8]]) -> usize {
    parts.iter().fold(0, |sum, part| sum.saturating_add(part.len()))
}

/// Copies `parts` to `bytes`, one after the other.
#[doc(hidden)]
#[inline]
pub fn gather(parts: &[&[u8]], mut bytes: &mut [u8]) {
    for part in parts {
        let (place, rest) = bytes.split_at_mut(part.len());
        place.copy_from_slice(part);
        bytes = rest;
    }
}
