//! Sending the bytes that the same connection has lent.

use std::ops::Range;

use ipc_sys::SharedBytes;
use ipc_transports::Error;

use crate::arguments::ipc_bytes;
use crate::status::Result;

/// The message that a connection last lent. A send may overwrite or free it, so it is copied first.
#[derive(Default)]
pub(crate) struct Lent {
    addresses: Range<usize>,
    /// The addresses that a failed send was given, and the bytes that were there.
    unsent: Vec<(usize, Vec<u8>)>,
    /// The message, if it lies in memory that no send changes.
    kept: Vec<u8>,
}

impl Lent {
    #[inline(always)]
    pub(crate) fn record(&mut self, message: &[u8]) {
        self.addresses = message.as_ptr().addr()..message.as_ptr().addr() + message.len();
        if !self.unsent.is_empty() || !self.kept.is_empty() {
            (self.unsent, self.kept) = Default::default();
        }
    }

    /// Lends a `message` that is in memory of its own.
    pub(crate) fn keep(&mut self, message: Vec<u8>) -> &[u8] {
        *self = Self { kept: message, ..Self::default() };
        &self.kept
    }

    /// Call it where the buffer may be freed: the caller could then get its addresses for other bytes.
    #[inline]
    pub(crate) fn forget(&mut self) {
        self.record(&[]);
    }

    #[inline(always)]
    pub(crate) fn contains(&self, bytes: ipc_bytes) -> bool {
        self.addresses.contains(&bytes.data.addr())
    }

    fn copy_of(&self, bytes: ipc_bytes) -> Option<&[u8]> {
        self.unsent.iter().find_map(|(start, copy)| {
            copy.get(bytes.data.addr().checked_sub(*start)?..)?.get(..bytes.size)
        })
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
        for &part in parts {
            Error::check_size(part.size, limit)?;
            if self.contains(part) && self.copy_of(part).is_none() {
                let mut copy = Vec::new();
                // SAFETY: no call has ended the loan.
                SharedBytes::from(unsafe { part.read() }?).copy_into(&mut copy)?;
                self.unsent.push((part.data.addr(), copy));
            }
        }
        // SAFETY: a part that has no copy is not lent.
        let read = |&part| self.copy_of(part).map_or_else(|| unsafe { part.read() }, Ok);
        send(&parts.iter().map(read).collect::<Result<Vec<_>>>()?)?;
        if parts.iter().any(|&part| self.contains(part)) {
            self.unsent.clear();
        }
        Ok(())
    }
}
