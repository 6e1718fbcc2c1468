//! Waking a task at an exact moment. tokio's own timer rounds up to a millisecond.

use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The most descriptors that a process spends on this. The waits that get none just sleep.
const MOST: u32 = 32;
static IN_USE: AtomicU32 = AtomicU32::new(0);

/// A timer of the kernel's, in the reactor.
#[derive(Debug)]
pub(crate) struct ExactTimer(AsyncFd<OwnedFd>);

impl ExactTimer {
    /// `None` if none can be had. Call it inside a runtime.
    pub(crate) fn new() -> Option<Self> {
        if IN_USE.load(Relaxed) >= MOST {
            return None;
        }
        let timer = ipc_sys::timer::create()?;
        // SAFETY: the registration owns the descriptor, which therefore stays open.
        #[allow(unsafe_code)]
        let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }.ok()?;
        IN_USE.fetch_add(1, Relaxed);
        Some(Self(timer))
    }

    /// Sets the timer to wake the task after `nap`, replacing any earlier setting.
    pub(crate) fn set(&self, context: &mut Context<'_>, nap: Duration) {
        while let Poll::Ready(Ok(mut guard)) = self.0.poll_read_ready(context) {
            guard.clear_ready();
        }
        ipc_sys::timer::set(self.0.get_ref(), nap);
    }
}

impl Drop for ExactTimer {
    fn drop(&mut self) {
        IN_USE.fetch_sub(1, Relaxed);
    }
}
