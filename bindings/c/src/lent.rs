//! Sending the bytes that the same connection has lent.

use std::ffi::c_void;
use std::ops::Range;

use ipc_sys::SharedBytes;
use ipc_transports::Error;

use crate::arguments::ipc_bytes;
use crate::status::Result;

/// The message that a connection last lent. A send may overwrite or free it, so it is copied first.
#[derive(Default)]
pub(crate) struct Lent {
    addresses: Range<usize>,
    /// The lent bytes that a failed send was given.
    unsent: Option<Unsent>,
    /// The lent message, if it is a private copy, which no send can change.
    kept: Vec<u8>,
}

struct Unsent {
    /// A copy of the message from the first part to the last. `start` is the original's address.
    copy: Vec<u8>,
    start: usize,
    /// The address and size of each part, in order.
    parts: Vec<(usize, usize)>,
}

impl Lent {
    #[inline(always)]
    pub(crate) fn record(&mut self, message: &[u8]) {
        self.addresses = message.as_ptr().addr()..message.as_ptr().addr() + message.len();
        if self.unsent.is_some() || !self.kept.is_empty() {
            (self.unsent, self.kept) = Default::default();
        }
    }

    /// Lends a `message` that is in memory of its own.
    pub(crate) fn keep(&mut self, message: Vec<u8>) -> &[u8] {
        *self = Self { kept: message, ..Self::default() };
        &self.kept
    }

    /// Forgets the lent addresses. Call it wherever the buffer may be freed, because the allocator
    /// could then give the caller those addresses for other bytes.
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.record(&[]);
    }

    /// Forgets the lent addresses, but keeps the copy of a failed send, so that exactly those parts
    /// can be sent again. A wait set polls for messages while its user waits for room to retry.
    pub(crate) fn end_loan(&mut self) {
        self.addresses = 0..0;
    }

    #[inline(always)]
    pub(crate) fn contains(&self, bytes: ipc_bytes) -> bool {
        let part = (bytes.data.addr(), bytes.size);
        self.addresses.contains(&part.0)
            || self.unsent.as_ref().is_some_and(|it| it.parts.binary_search(&part).is_ok())
    }

    fn copy_of(&self, bytes: ipc_bytes) -> Option<&[u8]> {
        let Unsent { copy, start, .. } = self.unsent.as_ref().filter(|_| self.contains(bytes))?;
        copy.get(bytes.data.addr().checked_sub(*start)?..)?.get(..bytes.size)
    }

    /// Gives `send` the `parts`, of up to `limit` bytes each, with copies in place of the lent ones.
    /// Those are not read again if a failed send of them has already ended the loan.
    ///
    /// # Safety
    /// Each part is lent, or stays as it is during the call.
    #[inline(never)]
    pub(crate) unsafe fn send(
        &mut self,
        parts: &[ipc_bytes],
        limit: usize,
        send: impl FnOnce(&[&[u8]]) -> ipc_transports::Result<()>,
    ) -> Result<()> {
        parts.iter().try_for_each(|part| Error::check_size(part.size, limit))?;
        let lent = parts.iter().copied().filter(|&part| self.contains(part));
        let first = lent.clone().next();
        if let Some(first) = first.filter(|_| lent.clone().any(|it| self.copy_of(it).is_none())) {
            // SAFETY: they are all in the lent message, and no call has ended the loan.
            self.unsent = Some(unsafe { Unsent::copy(first.data, lent) }?);
        }
        // SAFETY: a part that has no copy is not lent.
        let read = |&part| self.copy_of(part).map_or_else(|| unsafe { part.read() }, Ok);
        send(&parts.iter().map(read).collect::<Result<Vec<_>>>()?)?;
        if first.is_some() {
            self.unsent = None;
        }
        Ok(())
    }
}

impl Unsent {
    /// # Safety
    /// The `lent` parts, of which there is at least one, are in the `message`, which can be read.
    unsafe fn copy(message: *const c_void, lent: impl Iterator<Item = ipc_bytes>) -> Result<Self> {
        let mut parts = Vec::from_iter(lent.map(|part| (part.data.addr(), part.size)));
        parts.sort_unstable();
        let start = parts[0].0;
        let size = parts.iter().fold(0, |most, (address, size)| most.max(address + size - start));
        let (all, mut copy) = (ipc_bytes { data: message.with_addr(start), size }, Vec::new());
        // SAFETY: what lies between parts of one message is in that message.
        SharedBytes::from(unsafe { all.read() }?).copy_into(&mut copy)?;
        Ok(Self { copy, start, parts })
    }
}
