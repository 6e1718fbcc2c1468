//! A bell that always sleeps, with the real sleep flag and a model of the socket.

use std::sync::Arc;

use ipc_core::{Deadline, Error, Result};
use loom::sync::{Condvar, Mutex};

use crate::flag::SleepFlag;

/// What one end can read: whether a byte has come, and whether the other end has closed.
#[derive(Debug, Default)]
struct End {
    flag: SleepFlag,
    input: Mutex<(bool, bool)>,
    changed: Condvar,
}

impl End {
    fn deliver(&self, change: fn(&mut (bool, bool))) {
        change(&mut self.input.lock().unwrap());
        self.changed.notify_one();
    }

    fn read(&self) -> Result<()> {
        let mut input = self.input.lock().unwrap();
        while *input == (false, false) {
            input = self.changed.wait(input).unwrap();
        }
        if std::mem::take(&mut input.0) { Ok(()) } else { Err(Error::disconnected()) }
    }
}

#[derive(Debug)]
pub(crate) struct Bell {
    own: Arc<End>,
    peer: Arc<End>,
}

impl Bell {
    pub(crate) fn pair() -> (Self, Self) {
        let (one, other) = (Arc::<End>::default(), Arc::<End>::default());
        (Self { own: one.clone(), peer: other.clone() }, Self { own: other, peer: one })
    }

    pub(crate) fn fence_and_ring(&self) {
        self.ring();
    }

    pub(crate) fn ring(&self) {
        if self.peer.flag.take() {
            self.peer.deliver(|input| input.0 = true);
        }
    }

    pub(crate) fn saw_size(&mut self, _size: usize) {}

    pub(crate) fn will_spin(&self, _: Deadline) -> bool {
        false
    }

    pub(crate) fn spin<T>(&mut self, _: Deadline, _: impl FnMut() -> Option<T>) -> Option<T> {
        None
    }

    pub(crate) fn wait<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        self.wait_long(deadline, waiting_for, poll)
    }

    pub(crate) fn wait_long<T>(
        &mut self,
        _: Deadline,
        _: &'static str,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        loop {
            if let Some(answer) = self.own.flag.sleep(&mut poll, || self.own.read())? {
                return Ok(answer);
            }
        }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.peer.deliver(|input| input.1 = true);
        }
    }
}
