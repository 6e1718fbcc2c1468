//! Which descriptors the kernel watches, and for whom.
//!
//! The kernel knows a registration by its descriptor's number. But a connection that the set has
//! lent can be replaced, and the set learns of it only when it next arms that member. By then the
//! old number may be closed, or may belong to another member. So one watch at a time *holds* a
//! number, only the holder unregisters it, and any other watch that needs it uses a duplicate.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ipc_core::readiness::Descriptors;
use ipc_core::{Deadline, Interest, Result};
use ipc_sys::fork::{self, Owner};
use ipc_sys::{self as sys, cannot_select};
use mio::{Events, Poll, Registry};

use super::key::Watch;

/// One of a watch's descriptors in the kernel's set.
#[derive(Debug)]
pub(super) struct Registered {
    fd: RawFd,
    /// The close counter of `fd` ([`fork::closes`]) at registration, if that counter tracks this
    /// descriptor.
    closes: Option<u32>,
    duplicate: Option<OwnedFd>,
}

impl Registered {
    fn in_kernel(&self) -> RawFd {
        self.duplicate.as_ref().map_or(self.fd, AsRawFd::as_raw_fd)
    }
}

/// The kernel's set.
pub(super) struct Kernel {
    poll: Poll,
    holders: BTreeMap<RawFd, Watch>,
    /// A forked child shares the set with its parent, and changes it only once it waits or adds.
    owner: Owner,
}

impl Kernel {
    pub(super) fn new() -> Result<Self> {
        let poll = sys::above_standard_streams(Poll::new).map_err(cannot_select)?;
        Ok(Self { poll, holders: BTreeMap::new(), owner: Owner::new() })
    }

    pub(super) fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Takes the events, waiting for the first for `timeout`, which is rounded up to a millisecond
    /// unless it must be `exact`.
    pub(super) fn poll(
        &mut self,
        events: &mut Events,
        mut timeout: Option<Duration>,
        exact: bool,
    ) -> io::Result<()> {
        self.owner.claim();
        if let Some(time) =
            timeout.filter(|time| cfg!(target_os = "linux") && exact && !time.is_zero())
        {
            timeout = Some(Duration::ZERO);
            if !sys::wait_for(self.poll.registry(), Interest::Recv, Deadline::after(time))? {
                events.clear();
                return Ok(());
            }
        }
        self.poll.poll(events, timeout)
    }

    /// Makes sure that the kernel watches `descriptors` for `watch`, which has `registered` so far.
    /// If its member `is_lent`, the same numbers may have come to mean other descriptors.
    pub(super) fn register(
        &mut self,
        watch: Watch,
        registered: &mut Vec<Registered>,
        descriptors: Descriptors<'_>,
        is_lent: bool,
    ) -> Result<()> {
        let wanted = descriptors.into_iter().map(|(fd, _)| fd.as_raw_fd());
        if wanted.eq(registered.iter().map(|it| it.fd)) {
            let mut pairs = registered.iter().zip(descriptors);
            if !is_lent || pairs.all(|(it, (_, interest))| self.is_current(watch, it, interest)) {
                return Ok(());
            }
        }
        self.owner.claim();
        self.unregister(watch, registered);
        for (fd, interest) in descriptors {
            registered.push(self.add(watch, fd, interest).map_err(cannot_select)?);
        }
        Ok(())
    }

    /// Whether the number still means the descriptor that was registered. That takes a system call
    /// only for a descriptor that another library closes.
    fn is_current(&self, watch: Watch, registered: &Registered, interest: Interest) -> bool {
        match *registered {
            Registered { fd, closes: Some(closes), .. } => fork::closes(fd).load(Relaxed) == closes,
            Registered { fd, duplicate: None, .. } if self.holders.get(&fd) == Some(&watch) => {
                let again = sys::register(self.registry(), fd, interest, watch.token());
                again.is_err_and(|cause| cause.kind() == io::ErrorKind::AlreadyExists)
            }
            _ => false,
        }
    }

    fn add(
        &mut self,
        watch: Watch,
        fd: BorrowedFd<'_>,
        interest: Interest,
    ) -> io::Result<Registered> {
        let number = fd.as_raw_fd();
        let duplicate = self.holders.contains_key(&number).then(|| fd.try_clone_to_owned());
        let closes = fork::is_descriptor(number).then(|| fork::closes(number).load(Relaxed));
        let registered = Registered { fd: number, closes, duplicate: duplicate.transpose()? };
        let register =
            || sys::register(self.registry(), registered.in_kernel(), interest, watch.token());
        register().or_else(|cause| match cause.kind() {
            // It was removed in a forked child that had not yet taken the set over.
            io::ErrorKind::AlreadyExists => {
                sys::unregister(self.registry(), registered.in_kernel());
                register()
            }
            _ => Err(cause),
        })?;
        // A new duplicate's number was free, so any watch that still holds it has lost it.
        self.holders.insert(registered.in_kernel(), watch);
        Ok(registered)
    }

    pub(super) fn unregister(&mut self, watch: Watch, registered: &mut Vec<Registered>) {
        for registered in registered.drain(..) {
            let number = registered.in_kernel();
            if self.holders.get(&number) == Some(&watch) {
                self.holders.remove(&number);
                if self.owner.is_here() {
                    sys::unregister(self.registry(), number);
                }
            }
        }
    }
}
