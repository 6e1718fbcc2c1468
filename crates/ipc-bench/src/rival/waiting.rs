//! How a rival's side waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ipc_core::{Deadline, Error, Result, Wait};

/// How a side waits.
pub(super) struct Waiting {
    pub(super) wait: Wait,
    pub(super) shared_cpu: bool,
    pub(super) peer_gone: Arc<AtomicBool>,
}

impl Waiting {
    /// What goes between two polls.
    #[inline(always)]
    pub(super) fn pause(&self) -> Result<()> {
        self.check_peer()?;
        if !self.shared_cpu {
            std::hint::spin_loop();
        }
        Ok(())
    }

    /// What goes between two polls that need no pause: fails if the peer has gone, and lets it run
    /// if it shares this CPU.
    #[inline(always)]
    pub(super) fn check_peer(&self) -> Result<()> {
        if self.peer_gone.load(Ordering::Acquire) {
            return Err(Error::disconnected());
        }
        if self.shared_cpu {
            std::thread::yield_now();
        }
        Ok(())
    }
}

/// Gives a send up that has found no room, if it may not wait.
#[inline(always)]
pub(super) fn may_wait_for_room(deadline: Deadline) -> Result<()> {
    if deadline == Deadline::NOW { Err(Error::timed_out("room to send")) } else { Ok(()) }
}
