//! Waiting on a bell.

use ipc_core::{Error, Result};
use tokio::io::Interest;

use super::{Watch, reactor_failed, watch};
use crate::bell::Bell;

/// A [`Bell`]'s socket in the reactor.
#[derive(Debug)]
pub struct BellWatch(Watch);

impl BellWatch {
    /// Registers `bell`.
    pub fn new(bell: &Bell) -> Result<Self> {
        // Nothing waits to write. That interest lets the peer's read stir this CPU before its
        // answer comes, as it does for a stream socket.
        watch(bell.input(), Interest::READABLE | Interest::WRITABLE).map(Self)
    }

    /// Like [`Bell::wait`]. Cancelling it costs at most a needless wake-up.
    pub async fn wait<T>(&self, bell: &Bell, mut poll: impl FnMut() -> Option<T>) -> Result<T> {
        let mut closed = false;
        loop {
            if let Some(answer) = poll() {
                return Ok(answer);
            }
            if closed {
                return Err(Error::disconnected());
            }
            bell.announce(true);
            if let Some(answer) = poll() {
                bell.announce(false);
                return Ok(answer);
            }
            let mut guard = self.0.readable().await.map_err(reactor_failed)?;
            bell.announce(false);
            let mut bytes = [0; 64];
            match self.0.get_ref().recv(&mut bytes, false) {
                Ok(Some(0)) | Err(Error::Disconnected { .. }) => closed = true,
                Ok(Some(read)) if read == bytes.len() => super::take_turns().await,
                Ok(_) => guard.clear_ready(),
                Err(other) => return Err(other),
            }
        }
    }
}
