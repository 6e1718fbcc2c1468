//! Sleeping by the system's clock, in which a connection's deadlines are given.
//!
//! tokio's timer serves while its clock runs. A paused clock would jump to each deadline at once,
//! again and again, so a thread does the waking then.

use std::pin::Pin;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Error, Result};
use tokio::runtime::Handle;
use tokio::time::{Instant, Sleep};

/// Fails outside a runtime, where tokio itself would panic.
pub(crate) fn check_runtime() -> Result<()> {
    let missing = |_| Error::unsupported("no tokio runtime is running; call this inside one");
    Handle::try_current().map(drop).map_err(missing)
}

#[derive(Debug, Default)]
pub(crate) enum Timer {
    #[default]
    Unused,
    Tokio(Pin<Box<Sleep>>),
    /// The thread ends with this channel.
    Thread(mpsc::Sender<(Deadline, Waker)>),
}

impl Timer {
    /// Returns `Ready` once `deadline` has passed.
    pub(crate) fn poll(
        &mut self,
        context: &mut Context<'_>,
        deadline: Deadline,
    ) -> Poll<Result<()>> {
        let Some(left) = deadline.remaining() else { return Poll::Pending };
        if left.is_zero() {
            return Poll::Ready(Ok(()));
        }
        let now = running_clock();
        loop {
            match (&mut *self, now) {
                (Self::Tokio(sleep), Some(now)) => {
                    sleep.as_mut().reset(now + left);
                    return sleep.as_mut().poll(context).map(Ok);
                }
                (Self::Thread(alarms), None) => {
                    // The thread receives for as long as this sender lives.
                    let _ = alarms.send((deadline, context.waker().clone()));
                    return Poll::Pending;
                }
                (_, Some(now)) => {
                    check_runtime()?;
                    *self = Self::Tokio(Box::pin(tokio::time::sleep_until(now + left)));
                }
                (_, None) => *self = Self::Thread(start_thread()?),
            }
        }
    }
}

/// The time on tokio's clock, unless that stands still while the system's moves.
fn running_clock() -> Option<Instant> {
    let before = Instant::now();
    if Instant::now() == before {
        let start = std::time::Instant::now();
        while start.elapsed().is_zero() {}
        return Some(Instant::now()).filter(|&now| now != before);
    }
    Some(before)
}

/// Starts a thread that wakes the last waker that it was sent, at that one's deadline.
fn start_thread() -> Result<mpsc::Sender<(Deadline, Waker)>> {
    let (sender, alarms) = mpsc::channel::<(Deadline, Waker)>();
    let ring = move || {
        let mut alarm: Option<(Deadline, Waker)> = None;
        loop {
            let left = alarm.as_ref().and_then(|(deadline, _)| deadline.remaining());
            match alarms.recv_timeout(left.unwrap_or(Duration::MAX)) {
                Ok(next) => alarm = Some(next),
                Err(RecvTimeoutError::Timeout) => {
                    alarm.take().into_iter().for_each(|(_, waker)| waker.wake());
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    };
    let started = thread::Builder::new().name("ipc-timer".into()).spawn(ring);
    started.map(|_| sender).map_err(|cause| Error::io("start a timer's thread", cause))
}
