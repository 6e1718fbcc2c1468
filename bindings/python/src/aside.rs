//! A pipe's long messages. They travel through a shared-memory queue that the sender owns, so that
//! their memory is reused.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{process, thread};

use ipc_transports::queue::{Limits, Queue};
use ipc_transports::{Deadline, Error, Interest, Message, Options, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::Outcome;

/// A reader that has had a message's packet for this long without taking the message is assumed to
/// have been killed.
const GRACE: Duration = Duration::from_millis(250);

struct Outgoing {
    queue: Queue,
    /// The process that made the queue. Each process needs its own.
    pid: u32,
    sent: u64,
}

struct Incoming {
    queue: Queue,
    inode: u64,
}

/// The queues of one end. A call takes one out while it uses it, so they are locked only with the GIL.
#[derive(Default)]
pub(crate) struct Aside {
    outgoing: Mutex<Option<Outgoing>>,
    /// The queue of the most recent sender.
    incoming: Mutex<Option<Incoming>>,
}

impl Aside {
    /// Queues a message, and has `announce` tell the reader its number and the queue's descriptors.
    pub(crate) fn put(
        &self,
        py: Python<'_>,
        parts: &[&[u8]],
        announce: impl FnOnce(u64, &[BorrowedFd<'_>]) -> Outcome<()>,
    ) -> Outcome<()> {
        let (pid, kept) = (process::id(), self.outgoing.lock().take());
        let Outgoing { mut queue, sent, .. } = match kept {
            Some(kept) if kept.pid == pid => kept,
            _ => Outgoing {
                queue: Queue::with_limits(Limits::NONE, &Options::default())?,
                pid,
                sent: 0,
            },
        };
        py.detach(|| queue.send_gathered_by(parts, Deadline::NEVER))?;
        // After an error the queue is dropped, since nobody will ask for its last message.
        announce(sent, &queue.fds())?;
        *self.outgoing.lock() = Some(Outgoing { queue, pid, sent: sent + 1 });
        Ok(())
    }

    /// Takes an announced message. Returns `None` if another reader has dropped it after [`GRACE`].
    pub(crate) fn take(
        &self,
        py: Python<'_>,
        number: u64,
        fds: Vec<OwnedFd>,
    ) -> Result<Option<Message>> {
        const ACTION: &str = "receive a message";
        let file = fds.first().ok_or_else(|| ipc_sys::too_many_open(ACTION))?;
        let inode = rustix::fs::fstat(file).map_err(|errno| Error::io(ACTION, errno))?.st_ino;
        let kept = self.incoming.lock().take();
        let mut queue = match kept {
            Some(kept) if kept.inode == inode => kept.queue,
            // The other end can already run code here by sending a pickle, so trusting it adds no
            // risk.
            _ => Queue::from_fds(fds, &Options::default().trust_peer(true))?,
        };
        let message = match queue.try_recv_numbered(number)? {
            None => py.detach(|| take_after_others(&mut queue, number))?,
            message => message,
        };
        *self.incoming.lock() = Some(Incoming { queue, inode });
        Ok(message)
    }

    /// Lets the queues release idle memory, which they do when a wait finds nothing.
    pub(crate) fn tidy(&self, _attached: Python<'_>) {
        let look = |queue: &mut Queue| drop(queue.wait_by(Interest::Recv, Deadline::NOW));
        self.outgoing.lock().iter_mut().for_each(|it| look(&mut it.queue));
        self.incoming.lock().iter_mut().for_each(|it| look(&mut it.queue));
    }

    pub(crate) fn clear(&self) {
        (*self.outgoing.lock(), *self.incoming.lock()) = (None, None);
    }
}

/// Waits for other readers to take the older messages, and drops those that they do not.
fn take_after_others(queue: &mut Queue, number: u64) -> Result<Option<Message>> {
    let grace = Deadline::after(GRACE);
    loop {
        match queue.next_number()? {
            next if next > number || queue.waiting()? == 0 => return Ok(None),
            next if next < number && !grace.has_passed() => thread::sleep(GRACE / 1000),
            next => {
                if let Some(message) = queue.try_recv_numbered(next)?.filter(|_| next == number) {
                    return Ok(Some(message));
                }
            }
        }
    }
}
