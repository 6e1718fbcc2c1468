//! A private buffer to lend to `send_with`.

use std::fmt;

use ipc_core::{Error, Result};

/// The alignment of the lent bytes: a cache line, so that the kernel copies from it at full speed.
const ALIGN: usize = 64;

/// A reusable, aligned buffer for transports that cannot lend their own memory.
#[derive(Default)]
pub struct Scratch(Vec<u8>);

impl Scratch {
    /// Lends `capacity` bytes to `fill`, and returns the message that it wrote, if any.
    #[inline]
    pub fn fill(
        &mut self,
        capacity: usize,
        limit: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<Option<&[u8]>> {
        Error::check_size(capacity, limit)?;
        if self.0.len() < capacity + ALIGN {
            self.0 = vec![0; capacity.next_power_of_two().min(limit) + ALIGN];
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % ALIGN;
        let bytes = &mut self.0[start..start + capacity];
        let Some(len) = fill(bytes) else { return Ok(None) };
        Error::check_size(len, capacity)?;
        Ok(Some(&bytes[..len]))
    }
}

impl fmt::Debug for Scratch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scratch({} bytes)", self.0.len())
    }
}
