//! Sending the bytes that the same connection has lent.

use std::ops::Range;

use ipc_sys::SharedBytes;
use ipc_transports::{Deadline, Error, half};

use crate::status::Result;

/// The message that a connection last lent. A send may overwrite or free it, so it is copied first.
#[derive(Default)]
pub(crate) struct Lent {
    addresses: Range<usize>,
    /// The address that a failed send was given, and the bytes that were there.
    unsent: Option<(usize, Vec<u8>)>,
}

impl Lent {
    #[inline(always)]
    pub(crate) fn record(&mut self, message: &[u8]) {
        self.addresses = message.as_ptr().addr()..message.as_ptr().addr() + message.len();
        if self.unsent.is_some() {
            self.unsent = None;
        }
    }

    /// Call it where the buffer may be freed: the caller could then get its addresses for other bytes.
    pub(crate) fn forget(&mut self) {
        *self = Self::default();
    }

    #[inline(always)]
    pub(crate) fn contains(&self, address: usize) -> bool {
        self.addresses.contains(&address)
    }

    /// Sends the `size` lent bytes at `address`. `read` gives them, and is not called when a failed
    /// send of them has already ended the loan.
    #[inline(never)]
    pub(crate) fn send<'a>(
        &mut self,
        connection: &mut impl half::Sends,
        (address, size): (usize, usize),
        read: impl FnOnce() -> Result<&'a [u8]>,
        deadline: Deadline,
    ) -> Result<()> {
        Error::check_size(size, connection.max_message())?;
        let covers = |(start, copy): &mut (usize, Vec<u8>)| {
            *start <= address && address + size <= *start + copy.len()
        };
        let (start, copy) = match self.unsent.take_if(covers) {
            Some(unsent) => unsent,
            None => {
                let mut copy = Vec::new();
                SharedBytes::from(read()?).copy_into(&mut copy)?;
                (address, copy)
            }
        };
        let outcome = connection.send_by(&copy[address - start..][..size], deadline);
        Ok(outcome.inspect_err(|_| self.unsent = Some((start, copy)))?)
    }
}
