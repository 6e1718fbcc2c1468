//! The operating system. Everything that differs between platforms is below this module.

mod unix;

pub use unix::*;

/// What to wait for on a socket or pipe. Its end or failure also ends the wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Something to read.
    Read,
    /// Room to write.
    Write,
}
