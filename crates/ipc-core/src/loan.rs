//! A message that is being written.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::half::{Room, SendHalf, Sends, Ticket};
use crate::{Deadline, Error, Result};

/// The bytes of a message that has yet to be sent. `reserve` returns it, and it dereferences to them.
///
/// [`commit`](Self::commit) sends the message. Dropping the loan sends nothing, and the end that it
/// came from still works.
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
    /// A pointer, because the bytes borrow from it. It is not used while they are.
    end: NonNull<E>,
    bytes: NonNull<[u8]>,
    backing: Backing,
    borrow: PhantomData<&'a mut E>,
}

enum Backing {
    /// The half's `place`.
    InPlace(usize),
    /// The buffer, and the length of its message once that is committed.
    Private(ManuallyDrop<Vec<u8>>, Option<usize>),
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
        let (bytes, backing) =
            match unsafe { end.as_mut() }.send_half().reserve_by(len, deadline)? {
                Room::InPlace { bytes, place } => (NonNull::from(bytes), Backing::InPlace(place)),
                Room::Private(mut buffer) => {
                    let start = buffer.as_ptr().addr().wrapping_neg() % Room::SLACK;
                    let bytes = NonNull::from(&mut buffer[start..][..len]);
                    (bytes, Backing::Private(ManuallyDrop::new(buffer), None))
                }
            };
        Ok(Self { end, bytes, backing, borrow: PhantomData })
    }

    /// Whether the transport has set room aside, so that [`commit`](Self::commit) does not wait.
    /// If not, these bytes are a private buffer, which `commit` sends as `send` would.
    #[inline(always)]
    pub fn is_in_place(&self) -> bool {
        matches!(self.backing, Backing::InPlace(_))
    }

    /// Sends the first `used` bytes as one message.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if fewer were reserved, and those of `send`. Nothing is sent then.
    #[inline(always)]
    pub fn commit(self, used: usize) -> Result<()> {
        self.commit_by(used, Deadline::NEVER)
    }

    /// Like [`commit`](Self::commit), waiting for room until `deadline`.
    #[inline(always)]
    pub fn commit_by(mut self, used: usize, deadline: Deadline) -> Result<()> {
        if let Some((end, message)) = self.private_message(used)? {
            return end.send_half().send_by(message, deadline);
        }
        let Backing::InPlace(place) = self.backing else { return Ok(()) };
        let (mut end, ticket) = (self.end, Ticket { place, len: self.bytes.len() });
        mem::forget(self);
        // SAFETY: with the loan gone, nothing borrows from the end.
        unsafe { end.as_mut() }.send_half().commit(ticket, used)
    }

    /// The end, and the message that is to be sent through it, unless the loan is in place.
    #[inline(always)]
    pub(crate) fn private_message(&mut self, used: usize) -> Result<Option<(&mut E, &[u8])>> {
        Error::check_size(used, self.bytes.len())?;
        let Backing::Private(_, committed) = &mut self.backing else { return Ok(None) };
        *committed = Some(used);
        // SAFETY: the bytes are in the loan's own buffer, so they do not borrow from the end.
        Ok(Some(unsafe { (self.end.as_mut(), &self.bytes.as_ref()[..used]) }))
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
        // SAFETY: the bytes are not used again.
        let half = unsafe { self.end.as_mut() }.send_half();
        match &mut self.backing {
            &mut Backing::InPlace(place) => half.cancel(Ticket { place, len: self.bytes.len() }),
            Backing::Private(buffer, used) => half.recycle(mem::take(buffer), *used),
        }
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
