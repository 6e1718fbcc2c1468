//! Sleeping in tokio's reactor on what `arm` names.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll};

use ipc_core::readiness::Descriptors;
use ipc_core::{Deadline, Error, Interest, Result};
use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};
use tokio::time::{Instant, Sleep};

/// Fails outside a runtime, where tokio itself would panic.
pub(crate) fn check_runtime() -> Result<()> {
    let missing = |_| Error::unsupported("no tokio runtime is running; call this inside one");
    tokio::runtime::Handle::try_current().map(drop).map_err(missing)
}

fn failed(cause: io::Error) -> Error {
    Error::io("use the tokio reactor", cause)
}

/// The descriptors of one wait, and its timer. They are registered when they are first needed.
///
/// Drop it before what owns the descriptors.
#[derive(Debug, Default)]
pub(crate) struct Registrations {
    descriptors: Vec<(AsyncFd<Descriptor>, Interest)>,
    timer: Option<Pin<Box<Sleep>>>,
}

#[derive(Debug)]
enum Descriptor {
    Borrowed(RawFd),
    /// The reactor takes each descriptor only once, and a socket serves both directions.
    Duplicate(OwnedFd),
}

impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        match self {
            Self::Borrowed(fd) => *fd,
            Self::Duplicate(fd) => fd.as_raw_fd(),
        }
    }
}

fn register(fd: BorrowedFd<'_>, interest: Interest) -> io::Result<AsyncFd<Descriptor>> {
    let wanted = match interest {
        Interest::Recv => tokio::io::Interest::READABLE,
        Interest::Send => tokio::io::Interest::WRITABLE,
    };
    // SAFETY: a duplicate is owned. `arm` promises that a borrowed descriptor stays open for as
    // long as its connection, and the registrations are dropped first.
    let register = |descriptor| unsafe { AsyncFd::register_with_interest(descriptor, wanted) };
    // Only epoll refuses a second registration. kqueue would replace the first.
    if cfg!(target_os = "linux") {
        match register(Descriptor::Borrowed(fd.as_raw_fd())).map_err(io::Error::from) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome,
        }
    }
    Ok(register(Descriptor::Duplicate(fd.try_clone_to_owned()?))?)
}

fn poll_ready<'a>(
    (fd, interest): &'a (AsyncFd<Descriptor>, Interest),
    context: &mut Context<'_>,
) -> Poll<Result<AsyncFdReadyGuard<'a, Descriptor>>> {
    match interest {
        Interest::Recv => fd.poll_read_ready(context).map_err(failed),
        Interest::Send => fd.poll_write_ready(context).map_err(failed),
    }
}

impl Registrations {
    /// Forgets the events so far. Call it before `arm`, so that no event falls in between.
    pub(crate) fn clear(&self, context: &mut Context<'_>) -> Result<()> {
        for descriptor in &self.descriptors {
            if let Poll::Ready(guard) = poll_ready(descriptor, context) {
                guard?.clear_ready();
            }
        }
        Ok(())
    }

    /// Is ready once one of `descriptors` has had an event since [`clear`](Self::clear), or
    /// `recheck_at` has passed.
    pub(crate) fn poll(
        &mut self,
        context: &mut Context<'_>,
        descriptors: Descriptors<'_>,
        recheck_at: Deadline,
    ) -> Poll<Result<()>> {
        for (fd, interest) in descriptors.into_iter().skip(self.descriptors.len()) {
            check_runtime()?;
            self.descriptors.push((register(fd, interest).map_err(failed)?, interest));
        }
        for descriptor in &self.descriptors {
            if poll_ready(descriptor, context)?.is_ready() {
                return Poll::Ready(Ok(()));
            }
        }
        let Some(left) = recheck_at.remaining() else { return Poll::Pending };
        if left.is_zero() {
            return Poll::Ready(Ok(()));
        }
        let at = Instant::now() + left;
        let timer = match &mut self.timer {
            Some(timer) => timer,
            none => {
                check_runtime().map(|()| none.insert(Box::pin(tokio::time::sleep_until(at))))?
            }
        };
        timer.as_mut().reset(at);
        timer.as_mut().poll(context).map(Ok)
    }
}
