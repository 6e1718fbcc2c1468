//! Waiting on a bell.

use ipc_core::{Error, Result};
use tokio::io::Interest;

use super::{Watch, reactor_failed, watch};
use crate::bell::Bell;

/// Wake-ups between two reads of the socket. The reactor reports each byte as it comes, so the
/// bytes need reading only before they fill the socket, which takes some hundreds.
const READ_EVERY: u32 = 16;

/// A [`Bell`]'s socket in the reactor.
#[derive(Debug)]
pub struct BellWatch {
    watch: Watch,
    unread: u32,
}

impl BellWatch {
    /// Registers `bell`.
    pub fn new(bell: &Bell) -> Result<Self> {
        Ok(Self { watch: watch(bell.input(), Interest::READABLE)?, unread: 0 })
    }

    /// Like [`Bell::wait`]. Cancelling it costs at most a needless wake-up.
    pub async fn wait<T>(&mut self, bell: &Bell, mut poll: impl FnMut() -> Option<T>) -> Result<T> {
        let mut closed = false;
        loop {
            if let Some(answer) = poll() {
                return Ok(answer);
            }
            if closed {
                return Err(Error::disconnected());
            }
            // Each announcement brings at most one byte, whether or not this task then sleeps.
            self.unread += 1;
            if self.unread > READ_EVERY {
                self.unread = 1;
                let _ = self.watch.get_ref().recv(&mut [0; 256], false);
            }
            bell.announce(true);
            if let Some(answer) = poll() {
                bell.announce(false);
                return Ok(answer);
            }
            let mut guard = self.watch.readable().await.map_err(reactor_failed)?;
            closed = guard.ready().is_read_closed();
            guard.clear_ready();
            bell.announce(false);
        }
    }
}
