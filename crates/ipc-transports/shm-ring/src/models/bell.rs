//! A bell that always sleeps, with the real sleep flag and a model of the socket.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::bell::SleepFlag;
use loom::sync::{Condvar, Mutex};

/// What one end can read: whether a byte has come, and whether the other end has closed.
#[derive(Debug, Default)]
struct End {
    flag: SleepFlag,
    input: Mutex<(bool, bool)>,
    changed: Condvar,
    /// Whether anything has come since an edge-triggered loop last woke. `input` guards it.
    edge: std::sync::atomic::AtomicBool,
}

impl End {
    fn deliver(&self, change: fn(&mut (bool, bool))) {
        let mut input = self.input.lock().unwrap();
        change(&mut input);
        self.edge.store(true, Relaxed);
        drop(input);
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
pub(crate) struct Ringer(Arc<End>);

impl Ringer {
    pub(crate) fn ring(&self) {
        if self.0.flag.take() {
            self.0.deliver(|input| input.0 = true);
        }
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

    pub(crate) fn ring(&mut self, _position: impl FnOnce() -> u32) -> Result<()> {
        self.ring_or_owe();
        Ok(())
    }

    pub(crate) fn fence_and_ring(&mut self, position: impl FnOnce() -> u32) -> Result<()> {
        self.ring(position)
    }

    pub(crate) fn ring_or_owe(&mut self) {
        self.ringer().ring();
    }

    pub(crate) fn ringer(&self) -> Ringer {
        Ringer(Arc::clone(&self.peer))
    }

    /// Descriptors travel through the kernel, which the models leave out.
    pub(crate) fn check_fds(&self, _count: usize) -> Result<()> {
        Ok(())
    }

    pub(crate) fn send_fds(&mut self, _: &[BorrowedFd<'_>], _: Deadline) -> Result<()> {
        Ok(())
    }

    pub(crate) fn fetch_fds(&mut self, _wanted: bool) -> Result<()> {
        Ok(())
    }

    pub(crate) fn take_fds(&mut self, _: Option<&mut Vec<OwnedFd>>) -> Result<()> {
        Ok(())
    }

    pub(crate) fn lacks_room_for_fds(&self) -> bool {
        false
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.peer.flag.is_closed()
    }

    pub(crate) fn needs_no_check(&mut self) -> bool {
        self.is_open()
    }

    pub(crate) fn check_peer(&mut self) -> Result<()> {
        if self.is_open() { Ok(()) } else { Err(Error::disconnected()) }
    }

    pub(crate) fn check_answering_peer(&mut self) -> Result<()> {
        self.check_peer()
    }

    pub(crate) fn arm(&mut self, mut poll: impl FnMut() -> bool) -> Result<Readiness<'_>> {
        let drain = || match &mut *self.own.input.lock().unwrap() {
            (_, true) => Err(()),
            (byte, false) => {
                *byte = false;
                Ok(true)
            }
        };
        let sleeps = !poll() && self.own.flag.arm(drain, poll) == Ok(true);
        Ok(if sleeps { Readiness::wait_until(Deadline::NEVER) } else { Readiness::Ready })
    }

    pub(crate) fn hint(&mut self, found: bool) -> Hint {
        if found { Hint::Ready } else { Hint::NotYet }
    }

    /// Sleeps as an edge-triggered loop does: until something new comes, without reading it.
    pub(crate) fn sleep_until_edge(&self) {
        let mut input = self.own.input.lock().unwrap();
        while !self.own.edge.swap(false, Relaxed) {
            input = self.own.changed.wait(input).unwrap();
        }
    }

    pub(crate) fn is_gone(&self) -> bool {
        false
    }

    pub(crate) fn has_ended(&self) -> bool {
        false
    }

    pub(crate) fn is_owned(&self) -> bool {
        true
    }

    pub(crate) fn note_use(&self) {}

    pub(crate) fn reached(&mut self, _position: u32) {}

    /// So the short cuts of a spinning side are taken, each for one look.
    pub(crate) fn will_spin(&self, _: Deadline) -> bool {
        true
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
        deadline: Deadline,
        waiting_for: &'static str,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        if deadline == Deadline::NOW {
            let ended = self.own.input.lock().unwrap().1;
            return poll().ok_or(if ended {
                Error::disconnected()
            } else {
                Error::timed_out(waiting_for)
            });
        }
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
            self.own.flag.close();
            self.peer.deliver(|input| input.1 = true);
        }
    }
}
