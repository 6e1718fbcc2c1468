//! Ringing a bell without owning it, and the wake-ups that the system has refused.

use std::io::IoSlice;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ipc_core::{Error, Result};
use ipc_sys::Socket;

use super::flags_page::FlagPair;
use super::input::WAKE_UP;

/// Wakes a bell's other end. It does not keep the connection open.
#[derive(Clone, Debug)]
pub struct Ringer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    flags: FlagPair,
    output: Weak<Socket>,
    /// Whether the system refused the last wake-up.
    owed: AtomicBool,
}

impl Ringer {
    pub(super) fn new(flags: FlagPair, output: &Arc<Socket>) -> Self {
        Self(Arc::new(Shared { flags, output: Arc::downgrade(output), owed: false.into() }))
    }

    /// Wakes the other end if it sleeps.
    pub fn ring(&self) {
        // The connection's next long wait tries again, and reports a refusal.
        let _ = self.try_ring();
    }

    fn try_ring(&self) -> Result<()> {
        if !self.0.flags.peer().take() {
            return Ok(());
        }
        match self.write() {
            // The next wait finds the end, after all that the peer left.
            Err(Error::Disconnected { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    /// Wakes the other end, for a caller that has taken the flag. A refusal leaves the wake-up
    /// owed.
    pub(super) fn write(&self) -> Result<()> {
        let wake_up: &[u8] = match self.0.flags.wake_dozer() {
            Some(true) => return Ok(()),
            // The peer was about to doze, or has died. An empty write fails only if it has died.
            Some(false) => &[],
            None => &[WAKE_UP],
        };
        let Some(output) = self.0.output.upgrade() else { return Ok(()) };
        // A write that would block leaves a full socket, which wakes the peer as well.
        match output.send(&[IoSlice::new(wake_up)], false) {
            Err(error) if wake_up.is_empty() && !matches!(error, Error::Disconnected { .. }) => {
                Ok(())
            }
            Err(error) if self.0.flags.peer().put_back() => {
                self.0.owed.store(!matches!(error, Error::Disconnected { .. }), Relaxed);
                Err(error)
            }
            // A flag that cannot be put back shows that the peer has woken by itself.
            _ => Ok(()),
        }
    }

    /// Tries a wake-up again if one is owed.
    pub(super) fn retry(&self) -> Result<()> {
        let owed = self.0.owed.load(Relaxed) && self.0.owed.swap(false, Relaxed);
        if owed { self.try_ring() } else { Ok(()) }
    }
}
