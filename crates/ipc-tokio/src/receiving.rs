//! Receiving on a connection or on its half.

#![allow(unsafe_code)]

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::ptr;
use std::task::{Context, Poll, ready};

use ipc_core::readiness::Source;
use ipc_core::{Deadline, Error, Message, Receiver, Result, Transport};

use crate::half::Half;
use crate::waiting::Waiting;

/// The calls that receive without waiting.
pub(crate) trait RecvNow: Source {
    fn lend(&mut self) -> Result<&[u8]>;
    fn lend_with_fds(&mut self, fds: &mut Vec<OwnedFd>) -> Result<&[u8]>;
    fn keep(&mut self) -> Result<Message>;
    fn copy(&mut self, buffer: &mut Vec<u8>) -> Result<()>;
    fn pieces(&mut self, each: impl FnMut(usize, &[u8])) -> Result<usize>;
}

macro_rules! recv_now {
    ($($get:ident)?) => {
        #[inline]
        fn lend(&mut self) -> Result<&[u8]> {
            self$(.$get()?)?.recv_by(Deadline::NOW)
        }

        fn lend_with_fds(&mut self, fds: &mut Vec<OwnedFd>) -> Result<&[u8]> {
            self$(.$get()?)?.recv_with_fds_by(fds, Deadline::NOW)
        }

        fn keep(&mut self) -> Result<Message> {
            self$(.$get()?)?.recv_owned_by(Deadline::NOW)
        }

        #[inline]
        fn copy(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
            self$(.$get()?)?.recv_into_by(buffer, Deadline::NOW)
        }

        #[inline]
        fn pieces(&mut self, each: impl FnMut(usize, &[u8])) -> Result<usize> {
            self$(.$get()?)?.recv_pieces_by(Deadline::NOW, each)
        }
    };
}

impl<T: Transport> RecvNow for T {
    recv_now!();
}

impl RecvNow for Half<Receiver> {
    recv_now!(get);
}

/// Repeats `attempt`, which returns the length of the message that it took, until it has one.
#[inline]
pub(crate) fn poll_attempt<R: Source>(
    waiting: &mut Waiting,
    context: &mut Context<'_>,
    source: &mut R,
    mut attempt: impl FnMut(&mut R) -> Result<usize>,
) -> Poll<Result<usize>> {
    loop {
        ready!(waiting.poll_ready(context, source))?;
        match attempt(source) {
            Err(Error::TimedOut { .. }) => waiting.unfinished(),
            outcome => return Poll::Ready(outcome.inspect(|&len| waiting.moved(len))),
        }
    }
}

#[inline]
pub(crate) async fn recv<'a>(
    waiting: &mut Waiting,
    source: &'a mut impl RecvNow,
) -> Result<&'a [u8]> {
    loop {
        waiting.ready(source).await?;
        // SAFETY: this borrow either is returned, which ends the function, or ends before `source`
        // is used again. The borrow checker cannot yet tell the two paths apart.
        match unsafe { &mut *ptr::from_mut(source) }.lend() {
            Err(Error::TimedOut { .. }) => waiting.unfinished(),
            outcome => return outcome.inspect(|message| waiting.moved(message.len())),
        }
    }
}

/// It tries before it waits, so that a transport that passes no descriptors says so at once.
pub(crate) async fn recv_with_fds<'a>(
    waiting: &mut Waiting,
    source: &'a mut impl RecvNow,
    fds: &mut Vec<OwnedFd>,
) -> Result<&'a [u8]> {
    waiting.turn().await;
    loop {
        // SAFETY: as in `recv`.
        match unsafe { &mut *ptr::from_mut(source) }.lend_with_fds(fds) {
            Err(Error::TimedOut { .. }) => waiting.ready(source).await?,
            outcome => return outcome.inspect(|message| waiting.moved(message.len())),
        }
        waiting.unfinished();
    }
}

pub(crate) async fn recv_owned(
    waiting: &mut Waiting,
    source: &mut impl RecvNow,
) -> Result<Message> {
    loop {
        waiting.ready(source).await?;
        match source.keep() {
            Err(Error::TimedOut { .. }) => waiting.unfinished(),
            outcome => return outcome.inspect(|message| waiting.moved(message.len())),
        }
    }
}

#[inline]
pub(crate) fn poll_recv_into(
    waiting: &mut Waiting,
    context: &mut Context<'_>,
    source: &mut impl RecvNow,
    buffer: &mut Vec<u8>,
) -> Poll<Result<()>> {
    poll_attempt(waiting, context, source, |source| source.copy(buffer).map(|()| buffer.len()))
        .map_ok(drop)
}

#[inline]
pub(crate) async fn recv_into(
    waiting: &mut Waiting,
    source: &mut impl RecvNow,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    poll_fn(|context| poll_recv_into(waiting, context, source, buffer)).await
}

#[inline]
pub(crate) async fn recv_pieces<R: RecvNow>(
    waiting: &mut Waiting,
    source: &mut R,
    mut each: impl FnMut(usize, &[u8]),
) -> Result<usize> {
    let mut attempt = |source: &mut R| source.pieces(&mut each);
    poll_fn(|context| poll_attempt(waiting, context, source, &mut attempt)).await
}
