//! A descriptor that another thread can make readable.

use std::os::fd::{AsFd, BorrowedFd};

use ipc_core::{Error, Result};

use super::fork::Descriptor;

/// An eventfd, or where there is none, two sockets.
#[derive(Debug)]
pub struct Doorbell {
    input: Descriptor,
    output: Option<Descriptor>,
}

impl Doorbell {
    /// A descriptor that is not yet readable.
    pub fn new() -> Result<Self> {
        let (input, output) = open().map_err(|cause| Error::io("create a descriptor", cause))?;
        Ok(Self {
            input: Descriptor::new(input)?,
            output: output.map(Descriptor::new).transpose()?,
        })
    }

    /// Makes the descriptor readable.
    pub fn ring(&self) {
        // It fails only if it is full, and so readable already.
        let _ = rustix::io::write(self.output.as_ref().unwrap_or(&self.input), &1u64.to_ne_bytes());
    }

    /// Makes the descriptor unreadable again.
    pub fn clear(&self) {
        while matches!(rustix::io::read(&self.input, &mut [0; 256]), Ok(256)) {}
    }
}

impl AsFd for Doorbell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.input.as_fd()
    }
}

#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn open() -> std::io::Result<(super::Handle, Option<super::Handle>)> {
    use rustix::event::{EventfdFlags, eventfd};
    Ok((eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?, None))
}

#[cfg(any(not(target_os = "linux"), ipc_portable))]
fn open() -> std::io::Result<(super::Handle, Option<super::Handle>)> {
    let (input, output) = std::os::unix::net::UnixStream::pair()?;
    input.set_nonblocking(true).and(output.set_nonblocking(true))?;
    Ok((input.into(), Some(output.into())))
}
