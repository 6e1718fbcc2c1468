//! Sleeping in tokio's reactor on what `arm` names.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, mem};

use ipc_core::readiness::Descriptors;
use ipc_core::{Deadline, Error, Interest, Result};
use ipc_sys::fork::Owner;
use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};
use tokio::runtime::{self, Handle};

use crate::nap::ExactTimer;
use crate::timer::{Timer, check_runtime};

/// How often a wait polls while it cannot duplicate a descriptor because the process has run out of
/// them.
const WITHOUT_DESCRIPTOR: Duration = Duration::from_millis(2);
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

fn failed(cause: io::Error) -> Error {
    Error::io("use the tokio reactor", cause)
}

/// The descriptors of one wait, and its timer. They are registered when they are first needed.
///
/// Drop it before what owns the descriptors.
#[derive(Debug, Default)]
pub(crate) struct Registrations {
    descriptors: Vec<(AsyncFd<RawFd>, Interest)>,
    /// The reactor takes each descriptor only once, and a socket serves both directions.
    duplicates: Vec<OwnedFd>,
    timer: Timer,
    /// Only while messages are forecast.
    exact_timer: Option<ExactTimer>,
    runtime: Option<runtime::Id>,
    owner: Owner,
}

fn poll_ready<'a>(
    (fd, interest): &'a (AsyncFd<RawFd>, Interest),
    context: &mut Context<'_>,
) -> Poll<Result<AsyncFdReadyGuard<'a, RawFd>>> {
    match interest {
        Interest::Recv => fd.poll_read_ready(context).map_err(failed),
        Interest::Send => fd.poll_write_ready(context).map_err(failed),
    }
}

impl Registrations {
    /// Drops the registrations if the current runtime is not the one they were made in, which may
    /// have ended or be idle.
    pub(crate) fn follow_runtime(&mut self) {
        let Ok(current) = Handle::try_current().map(|handle| handle.id()) else { return };
        if self.runtime != Some(current) {
            *self = Self::default();
            self.runtime = Some(current);
        }
        self.owner.claim();
    }

    /// Forgets the events so far. Call it before `arm`, so that no event falls in between.
    pub(crate) fn clear(&mut self, context: &mut Context<'_>) -> Result<()> {
        self.follow_runtime();
        for descriptor in &self.descriptors {
            if let Poll::Ready(guard) = poll_ready(descriptor, context) {
                guard?.clear_ready();
            }
        }
        Ok(())
    }

    /// Returns `Ready` once one of `descriptors` has had an event since [`clear`](Self::clear), or
    /// `recheck_at` has passed.
    pub(crate) fn poll(
        &mut self,
        context: &mut Context<'_>,
        descriptors: Descriptors<'_>,
        mut recheck_at: Deadline,
    ) -> Poll<Result<()>> {
        for (fd, interest) in descriptors.into_iter().skip(self.descriptors.len()) {
            check_runtime()?;
            match self.register(fd, interest) {
                Ok(registered) => self.descriptors.push((registered, interest)),
                Err(cause) if matches!(cause.raw_os_error(), Some(ENFILE | EMFILE)) => {
                    recheck_at = recheck_at.within(WITHOUT_DESCRIPTOR);
                    break;
                }
                Err(cause) => return Poll::Ready(Err(failed(cause))),
            }
        }
        for descriptor in &self.descriptors {
            if poll_ready(descriptor, context)?.is_ready() {
                return Poll::Ready(Ok(()));
            }
        }
        self.timer.poll(context, recheck_at)
    }

    /// After a [`poll`](Self::poll) that is pending: also wakes the task after `nap`, if it can.
    pub(crate) fn wake_after(&mut self, context: &mut Context<'_>, nap: Option<Duration>) {
        let timer = self.exact_timer.take();
        let Some(nap) = nap.filter(|_| check_runtime().is_ok()) else { return };
        self.exact_timer = timer.or_else(ExactTimer::new).inspect(|timer| timer.set(context, nap));
    }

    fn register(&mut self, fd: BorrowedFd<'_>, interest: Interest) -> io::Result<AsyncFd<RawFd>> {
        let wanted = match interest {
            Interest::Recv => tokio::io::Interest::READABLE,
            Interest::Send => tokio::io::Interest::WRITABLE,
        };
        // SAFETY: a duplicate is dropped after its registration. `arm` promises that a borrowed
        // descriptor stays open for as long as its connection, and the registrations are dropped
        // first.
        let register = |fd: RawFd| unsafe { AsyncFd::register_with_interest(fd, wanted) };
        // Only epoll refuses a second registration. kqueue would replace the first.
        if cfg!(target_os = "linux") {
            match register(fd.as_raw_fd()).map_err(io::Error::from) {
                Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
                outcome => return outcome,
            }
        }
        let duplicate = fd.try_clone_to_owned()?;
        let registered = register(duplicate.as_raw_fd())?;
        self.duplicates.push(duplicate);
        Ok(registered)
    }
}

impl Drop for Registrations {
    /// A forked child shares the reactor's kernel object with its parent, and has none of the
    /// runtime's threads, which may have held its locks. So it leaves the runtime alone.
    fn drop(&mut self) {
        if !self.owner.is_here() {
            mem::forget((mem::take(&mut self.descriptors), mem::take(&mut self.timer)));
            mem::forget(self.exact_timer.take());
        }
    }
}
