//! Driving a blocking end from a task, through `arm` and the calls that do not wait.
#![allow(unsafe_code)]

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::task::{Context, Poll, ready};
use std::{fmt, ptr};

use crate::half::{Receives, RecvHalf, Sends};
use crate::readiness::{SendStep, Source};
use crate::{Deadline, Error, Loan, Result};

/// One direction's wait, as a runtime carries it out. Its state is here and not in a future, so a
/// wait can be cancelled and taken up again.
pub trait Waiting: Send {
    /// Returns `Pending` from time to time, so that a task that never has to wait still lets other
    /// tasks run.
    fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<()>;

    /// Yields if that is due, as `poll_turn` does, and waits until `source` is ready. `linger` runs
    /// before the first readiness check if the task has its thread to itself.
    fn poll_ready<S: Source>(
        &mut self,
        context: &mut Context<'_>,
        source: &mut S,
        linger: impl FnOnce(&mut S),
    ) -> Poll<Result<()>>;

    /// Whether a wait has begun and not ended.
    fn is_waiting(&self) -> bool;

    /// Notes a message of `len` bytes, and ends any wait that a cancelled call has left.
    fn moved(&mut self, len: usize);

    /// Notes a call that did some of its work, however much, and must be made again.
    fn unfinished(&mut self);
}

/// An end whose sends can be awaited.
pub trait AsyncSends: Send + Sized {
    /// The blocking end.
    type SendEnd: Sends + Source + Send;
    /// The runtime's wait.
    type SendWait: Waiting;

    /// The wait for room, and the end that it is for.
    fn sending(&mut self) -> (&mut Self::SendWait, &mut Self::SendEnd);
}

/// An end whose receives can be awaited.
pub trait AsyncReceives: Send + Sized {
    /// The blocking end.
    type RecvEnd: Receives + Source + Send;
    /// The runtime's wait.
    type RecvWait: Waiting;

    /// The wait for a message, and the end that it is for.
    fn receiving(&mut self) -> (&mut Self::RecvWait, &mut Self::RecvEnd);
}

/// Continues sending `messages`, and removes those that were sent from the front of the slice.
/// `step` keeps the progress from one poll to the next.
#[inline]
pub fn poll_send(
    (waiting, end): (&mut impl Waiting, &mut (impl Sends + Source)),
    context: &mut Context<'_>,
    messages: &mut &[&[u8]],
    step: &mut SendStep,
) -> Poll<Result<()>> {
    loop {
        if *step == SendStep::Continue && waiting.is_waiting() {
            ready!(waiting.poll_ready(context, end, |_| ()))?;
        } else {
            ready!(waiting.poll_turn(context));
        }
        let (sent, rest) = messages.split_at(end.send_step(messages, *step)?);
        sent.iter().for_each(|message| waiting.moved(message.len()));
        if rest.is_empty() {
            *step = SendStep::Start;
            return Poll::Ready(Ok(()));
        }
        // A step that found no room is followed by a wait, and one that only paused by a yield.
        (*messages, *step) = (rest, SendStep::Continue);
        ready!(waiting.poll_ready(context, end, |_| ()))?;
        waiting.unfinished();
    }
}

/// Sends `messages`. Cancelling it abandons those that have not gone.
#[inline]
pub async fn send(
    (waiting, end): (&mut impl Waiting, &mut (impl Sends + Source)),
    messages: &[&[u8]],
) -> Result<()> {
    let mut unsent = Unsent { end, messages, step: SendStep::Start };
    let Unsent { end, messages, step } = &mut unsent;
    poll_fn(|context| poll_send((waiting, &mut **end), context, messages, step)).await
}

/// One poll of a [`send`] that is then cancelled, for a caller that may come back with other bytes.
#[inline]
pub fn poll_send_once(
    (waiting, end): (&mut impl Waiting, &mut (impl Sends + Source)),
    context: &mut Context<'_>,
    messages: &[&[u8]],
) -> Poll<Result<()>> {
    let Unsent { end, messages, step } = &mut Unsent { end, messages, step: SendStep::Start };
    poll_send((waiting, &mut **end), context, messages, step)
}

/// The rest of a send, which dropping abandons.
struct Unsent<'a, E: Sends> {
    end: &'a mut E,
    messages: &'a [&'a [u8]],
    step: SendStep,
}

impl<E: Sends> Drop for Unsent<'_, E> {
    #[inline]
    fn drop(&mut self) {
        if self.step == SendStep::Continue {
            // This step sends nothing, so its error can be ignored: if it fails, a later send just
            // starts the message from the beginning.
            let _ = self.end.send_step(self.messages, SendStep::Abandon);
        }
    }
}

/// Repeats `attempt` to send `len` bytes until it does not time out.
pub async fn retry_send<E: Source>(
    (waiting, end): (&mut impl Waiting, &mut E),
    len: usize,
    mut attempt: impl FnMut(&mut E) -> Result<()>,
) -> Result<()> {
    poll_fn(|context| poll_retry_send((waiting, end), context, len, &mut attempt)).await
}

/// One poll of [`retry_send`].
#[inline]
pub fn poll_retry_send<E: Source>(
    (waiting, end): (&mut impl Waiting, &mut E),
    context: &mut Context<'_>,
    len: usize,
    mut attempt: impl FnMut(&mut E) -> Result<()>,
) -> Poll<Result<()>> {
    ready!(waiting.poll_turn(context));
    loop {
        match attempt(end) {
            Err(Error::TimedOut { .. }) => {}
            outcome => return Poll::Ready(outcome.map(|()| waiting.moved(len))),
        }
        ready!(waiting.poll_ready(context, end, |_| ()))?;
        waiting.unfinished();
        ready!(waiting.poll_turn(context));
    }
}

/// A buffer for a message that has not been sent yet: a [`Loan`] whose `commit` is awaited.
#[must_use = "dropping a loan sends nothing; call `commit`"]
pub struct AsyncLoan<'a, A: AsyncSends> {
    waiting: &'a mut A::SendWait,
    loan: Loan<'a, A::SendEnd>,
}

impl<'a, A: AsyncSends> AsyncLoan<'a, A> {
    /// What `reserve` does.
    #[doc(hidden)]
    #[inline]
    pub async fn new(sender: &'a mut A, len: usize) -> Result<Self> {
        let (waiting, end) = sender.sending();
        poll_fn(|context| waiting.poll_turn(context)).await;
        loop {
            // SAFETY: this borrow either is returned, which ends the function, or ends before `end`
            // is used again. The borrow checker cannot yet tell the two paths apart.
            match unsafe { &mut *ptr::from_mut(end) }.reserve_by(len, Deadline::NOW) {
                Err(Error::TimedOut { .. }) => {}
                outcome => return Ok(Self { waiting, loan: outcome? }),
            }
            poll_fn(|context| waiting.poll_ready(context, end, |_| ())).await?;
        }
    }

    /// Sends the first `used` bytes as one message, as [`Loan::commit`] does.
    ///
    /// # Cancel safety
    /// If this is cancelled, the message is never delivered.
    #[inline]
    pub async fn commit(mut self, used: usize) -> Result<()> {
        if self.loan.is_in_place() {
            return self.loan.commit(used).map(|()| self.waiting.moved(used));
        }
        let (end, message) = self.loan.private_message(used)?;
        let outcome = send((self.waiting, end), &[message]).await;
        self.loan.recycle(used);
        outcome
    }
}

/// What `send_up_to` does. It does not call [`AsyncLoan::new`], because a loan that is returned by
/// one future to another goes through memory, which costs a short round trip a tenth of its time.
#[inline]
pub async fn send_up_to<A: AsyncSends, E: From<Error>>(
    sender: &mut A,
    capacity: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<usize, E>,
) -> Result<(), E> {
    let (waiting, end) = sender.sending();
    poll_fn(|context| waiting.poll_turn(context)).await;
    let (loan, used) = loop {
        // SAFETY: as in `AsyncLoan::new`.
        match unsafe { &mut *ptr::from_mut(end) }.reserve_by(capacity, Deadline::NOW) {
            Ok(mut loan) => {
                let used = fill(&mut loan)?;
                if !loan.is_in_place() {
                    break (loan, used);
                }
                loan.commit(used)?;
                waiting.moved(used);
                return Ok(());
            }
            Err(Error::TimedOut { .. }) => {}
            Err(other) => return Err(other.into()),
        }
        poll_fn(|context| waiting.poll_ready(context, end, |_| ())).await?;
    };
    Ok(AsyncLoan::<A> { waiting, loan }.commit(used).await?)
}

impl<A: AsyncSends> Deref for AsyncLoan<'_, A> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.loan
    }
}

impl<A: AsyncSends> DerefMut for AsyncLoan<'_, A> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.loan
    }
}

impl<A: AsyncSends> fmt::Debug for AsyncLoan<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.loan.fmt(f)
    }
}

#[inline(always)]
fn linger(end: &mut impl Receives) {
    end.recv_half().linger_for_reply();
}

/// Repeats `attempt` until it receives a message. `attempt` returns the message's length and the
/// value for this function to return.
#[inline]
pub fn poll_take<E: Receives + Source, T>(
    (waiting, end): (&mut impl Waiting, &mut E),
    context: &mut Context<'_>,
    mut attempt: impl FnMut(&mut E) -> Result<(usize, T)>,
) -> Poll<Result<T>> {
    loop {
        ready!(waiting.poll_ready(context, end, linger))?;
        match attempt(end) {
            Err(Error::TimedOut { .. }) => waiting.unfinished(),
            outcome => {
                let (len, taken) = outcome?;
                waiting.moved(len);
                return Poll::Ready(Ok(taken));
            }
        }
    }
}

/// [`poll_take`] for a copy in `buffer`.
#[inline]
pub fn poll_recv_into(
    receiver: &mut impl AsyncReceives,
    context: &mut Context<'_>,
    buffer: &mut Vec<u8>,
) -> Poll<Result<()>> {
    poll_take(receiver.receiving(), context, |end| {
        end.recv_into_by(buffer, Deadline::NOW).map(|()| (buffer.len(), ()))
    })
}

/// Repeats `attempt` until it lends a message.
#[inline]
pub async fn lend<'a, E: Receives + Source>(
    (waiting, end): (&mut impl Waiting, &'a mut E),
    mut attempt: impl FnMut(&mut E) -> Result<&[u8]>,
) -> Result<&'a [u8]> {
    loop {
        poll_fn(|context| waiting.poll_ready(context, end, linger)).await?;
        // SAFETY: as in `AsyncLoan::new`. `attempt` takes any lifetime, and so cannot keep this
        // one.
        match attempt(unsafe { &mut *ptr::from_mut(end) }) {
            Err(Error::TimedOut { .. }) => waiting.unfinished(),
            outcome => return outcome.inspect(|message| waiting.moved(message.len())),
        }
    }
}

/// What `recv_with_fds` does. It tries before it waits, so that an end that passes no descriptors
/// says so at once.
#[cfg(unix)]
pub async fn recv_with_fds<'a>(
    (waiting, end): (&mut impl Waiting, &'a mut (impl Receives + Source)),
    fds: &mut Vec<std::os::fd::OwnedFd>,
) -> Result<&'a [u8]> {
    poll_fn(|context| waiting.poll_turn(context)).await;
    // SAFETY: as in `AsyncLoan::new`.
    match unsafe { &mut *ptr::from_mut(end) }.recv_with_fds_by(fds, Deadline::NOW) {
        Err(Error::TimedOut { .. }) => {}
        outcome => return outcome.inspect(|message| waiting.moved(message.len())),
    }
    lend((waiting, end), |end| end.recv_with_fds_by(fds, Deadline::NOW)).await
}
