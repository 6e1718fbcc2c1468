//! Ringing a bell from a thread that does not own it.

use std::io::IoSlice;
use std::sync::{Arc, Weak};

use super::flags_page::FlagPair;
use super::input::WAKE_UP;
use crate::sys::Socket;

/// Wakes a bell's other end. It does not keep the connection open.
#[derive(Debug)]
pub struct Ringer {
    flags: FlagPair,
    output: Weak<Socket>,
}

impl Ringer {
    pub(super) fn new(flags: FlagPair, output: &Arc<Socket>) -> Self {
        Self { flags, output: Arc::downgrade(output) }
    }

    /// Wakes the other end if it sleeps. After a failure, the bell's own next ring tries again.
    pub fn ring(&self) {
        let Some(output) = self.flags.peer().take().then(|| self.output.upgrade()).flatten() else {
            return;
        };
        if output.send(&[IoSlice::new(&[WAKE_UP])], false).is_err() {
            self.flags.peer().put_back();
        }
    }
}
