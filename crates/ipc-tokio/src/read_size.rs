//! How much one read of a byte stream returns. It affects only speed.
//!
//! A reader such as hyper sizes its buffers by the reads that it gets. A body is quickest in one
//! buffer, so a read takes all that has come. But if a body needs several buffers anyway, small
//! ones are about twice as quick: glibc gives large ones back to the system after each body, and
//! every page then faults again.

use std::mem;

/// A longer body outgrows hyper's largest buffer.
const LONG_BODY: usize = 400 << 10;
/// One byte short of 64 KiB, because the reader would double a buffer that a read fills.
const SHORT_READ: usize = (64 << 10) - 1;

/// The bytes that are read between two writes stand for the length of a request or a reply.
#[derive(Debug, Default)]
pub(crate) struct ReadSize {
    this_body: usize,
    last_body: usize,
}

impl ReadSize {
    pub(crate) fn most(&self) -> usize {
        if self.this_body.max(self.last_body) > LONG_BODY { SHORT_READ } else { usize::MAX }
    }

    pub(crate) fn has_read(&mut self, count: usize) {
        self.this_body = self.this_body.saturating_add(count);
    }

    pub(crate) fn has_written(&mut self) {
        if self.this_body > 0 {
            self.last_body = mem::take(&mut self.this_body);
        }
    }
}
