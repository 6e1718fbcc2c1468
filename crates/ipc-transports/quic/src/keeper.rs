//! A link together with its background thread, the *keeper*: starting the thread, restarting it in
//! a forked child, and closing the link.

use std::mem;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error, Result};
use ipc_link::stream::UNFINISHED;
use ipc_sys::fork::{self, Owner};
use ipc_sys::{self as sys, linger};
use ipc_wait::{Policy, Waiter};

use crate::baton::superseded;
use crate::link::Link;

/// How long a drop waits for the peer to acknowledge the last messages, before a thread does.
const DROP_LINGER: Duration = Duration::from_millis(250);

/// The link of both halves, which closes when the second is dropped.
#[derive(Debug)]
pub(crate) struct KeptLink {
    link: Arc<Link>,
    keeper: Mutex<Option<JoinHandle<()>>>,
    /// The process in which the keeper runs.
    owner: Owner,
}

impl KeptLink {
    pub(crate) fn new(link: Link) -> Result<Self> {
        let link = Arc::new(link);
        Ok(Self { keeper: Mutex::new(Some(start(&link)?)), link, owner: Owner::new() })
    }

    /// The link. In a forked child, the first call takes it over.
    #[inline]
    pub(crate) fn link(&self) -> Result<&Link> {
        if !self.owner.is_here() {
            self.take_over()?;
        }
        Ok(&self.link)
    }

    #[cold]
    fn take_over(&self) -> Result<()> {
        let mut keeper = self.keeper.lock().unwrap_or_else(PoisonError::into_inner);
        if self.owner.is_here() {
            return Ok(());
        }
        let wire = &self.link.wire;
        // This takes the socket over, unless the child has let go of what it inherited.
        let _ = sys::fd(wire.input());
        if !wire.input().is_owned() || !wire.baton.is_ours() {
            return Err(superseded());
        }
        self.link.forget_threads()?;
        mem::forget(keeper.replace(start(&self.link)?));
        self.owner.claim();
        Ok(())
    }

    /// Ends the stream in this direction, unless this is a forked child's unused copy.
    pub(crate) fn finish(&self, abruptly: bool) {
        if self.owner.is_here() {
            let machine = &mut self.link.lock().machine;
            if abruptly {
                let _ = machine.say(UNFINISHED);
            }
            machine.finish(|datagram| self.link.wire.send(datagram));
        }
    }

    /// Waits until the peer has acknowledged the end of the stream, or has left.
    pub(crate) fn linger(&self, most: Duration) -> Result<()> {
        self.finish(false);
        if self.owner.is_here() { await_delivery(&self.link, most) } else { Ok(()) }
    }
}

impl Drop for KeptLink {
    fn drop(&mut self) {
        let keeper = self.keeper.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        if !self.owner.is_here() {
            // The id of a parent's thread may be another thread's by now.
            return mem::forget(keeper);
        }
        let ending = Ending { link: Arc::clone(&self.link), keeper };
        if !ending.is_over_within(DROP_LINGER) {
            let since = Instant::now();
            // With no thread it closes now, and a peer that lacks something sees an abrupt end.
            let _ = linger::spawn("ipc-quic-close", move || {
                while !ending.is_over_within(DROP_LINGER) && !linger::gives_up(since) {}
            });
        }
    }
}

/// A link whose stream has been finished. Dropping this closes it.
struct Ending {
    link: Arc<Link>,
    keeper: Option<JoinHandle<()>>,
}

impl Ending {
    fn is_over_within(&self, time: Duration) -> bool {
        !matches!(await_delivery(&self.link, time), Err(Error::TimedOut { .. }))
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.link.lock().machine.close(None, |datagram| self.link.wire.send(datagram));
        if let Some(keeper) = self.keeper.take() {
            self.link.stop(keeper.thread());
            // A panic there has been printed, and a drop must not raise another.
            let _ = keeper.join();
        }
    }
}

fn start(link: &Arc<Link>) -> Result<JoinHandle<()>> {
    let (link, forks) = (Arc::clone(link), *fork::hold_off());
    thread::Builder::new()
        .name("ipc-quic".into())
        .spawn(move || link.keep(forks))
        .map_err(|cause| Error::io("start a thread for QUIC", cause))
}

fn await_delivery(link: &Link, most: Duration) -> Result<()> {
    let (waiter, deadline) = (&mut Waiter::for_kernel(Policy::BLOCK), Deadline::after(most));
    link.wait(waiter, deadline, "the peer to take the last messages", |state| {
        Ok((state.machine.is_delivered() || state.check().is_err()).then_some(()))
    })
}
