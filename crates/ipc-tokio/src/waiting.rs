//! One direction's wait: spinning, then sleeping, and letting other tasks have their turn.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use ipc_core::readiness::{Hint, SendStep, Source};
use ipc_core::{Info, Interest, Readiness, Result, Wait};
use ipc_link::trim::{SendBuffers, Trim};
use tokio::task::{coop, yield_now};

use crate::reactor::Registrations;
use crate::spin::{Next, Spin};

/// How many calls on shared memory count as one in tokio's budget, which is sized for system calls.
const CHEAP_CALLS: u8 = 4;

/// Waits for one interest of one [`Source`]. Always give it the same source, and drop it first.
///
/// All its state is here and none in a future, so a wait can be cancelled and taken up again.
#[derive(Debug)]
pub struct Waiting {
    interest: Interest,
    spin: Spin,
    registrations: Registrations,
    /// The bytes that have been moved since this task last yielded.
    work: usize,
    /// How many calls follow each that is charged to tokio's budget, and how many of those are left.
    free_calls: u8,
    free_left: u8,
    /// What `send_with` has left for an idle connection to free.
    pub(crate) buffers: SendBuffers,
}

/// Wakes this task once the others, the timers and the I/O driver have run.
fn yield_to_runtime<T>(context: &mut Context<'_>) -> Poll<T> {
    // The first poll is always pending.
    let _ = pin!(yield_now()).poll(context);
    Poll::Pending
}

impl Waiting {
    /// A wait for `interest` that spins or sleeps as `mode` says.
    pub fn new(interest: Interest, mode: Wait) -> Self {
        let (registrations, buffers) = Default::default();
        Self {
            interest,
            spin: Spin::new(mode),
            registrations,
            work: 0,
            free_calls: 0,
            free_left: 0,
            buffers,
        }
    }

    /// The same for a connection of this kind.
    pub(crate) fn for_transport(info: &Info, interest: Interest, mode: Wait) -> Self {
        let free_calls = if info.in_place { CHEAP_CALLS - 1 } else { 0 };
        Self { free_calls, ..Self::new(interest, mode) }
    }

    /// Prepares for another source.
    pub(crate) fn reset(&mut self) {
        (self.spin, self.registrations) = (Spin::new(self.spin.mode()), Registrations::default());
    }

    /// Whether no wait is going on.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        self.spin.is_idle()
    }

    /// Ends a wait that a cancelled call has left.
    #[inline]
    pub(crate) fn give_up(&mut self) {
        self.spin.finish_at_once();
    }

    /// Notes a message of `len` bytes.
    #[inline]
    pub fn moved(&mut self, len: usize) {
        self.work = self.work.saturating_add(len);
        self.spin.size = len;
    }

    /// Notes a call that did some of its work, however much, and must be made again.
    #[inline]
    pub fn unfinished(&mut self) {
        self.work = SendStep::BYTES;
    }

    /// Call it before each attempt. It is pending now and then, so that a task that never has to
    /// wait still lets the others run. tokio's budget counts calls, so bytes are counted here.
    #[inline]
    pub fn poll_turn(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if self.work >= SendStep::BYTES {
            self.work = 0;
            return yield_to_runtime(context);
        }
        if self.free_left == 0 {
            ready!(coop::poll_proceed(context)).made_progress();
            self.free_left = self.free_calls;
        } else {
            self.free_left -= 1;
        }
        Poll::Ready(())
    }

    /// Takes its turn, and waits until `source` is ready.
    #[inline]
    pub fn poll_ready(
        &mut self,
        context: &mut Context<'_>,
        source: &mut impl Source,
    ) -> Poll<Result<()>> {
        if self.is_idle() {
            ready!(self.poll_turn(context));
        }
        let interest = self.interest;
        let begins = self.spin.is_idle();
        if begins && interest == Interest::Recv && self.spin.has_thread_to_itself() {
            source.linger_for_answer();
        }
        let hint = source.ready_hint(interest);
        let next = match hint {
            Hint::Ready => Next::Go,
            _ => self.spin.advance(hint, || source.ready_hint(interest)),
        };
        if next == Next::Go {
            self.spin.finish();
            return Poll::Ready(Ok(()));
        }
        let outcome = self.poll_slowly(context, source, next);
        match outcome {
            Poll::Pending => self.work = 0,
            // A peer on this CPU may have run as soon as it was woken.
            Poll::Ready(_) if begins => self.spin.finish_at_once(),
            Poll::Ready(_) => self.spin.finish(),
        }
        outcome
    }

    fn poll_slowly(
        &mut self,
        context: &mut Context<'_>,
        source: &mut impl Source,
        next: Next,
    ) -> Poll<Result<()>> {
        match next {
            Next::Yield => return yield_to_runtime(context),
            Next::Sleep => self.registrations.clear(context)?,
            _ => {}
        }
        let readiness = source.arm(self.interest)?.recheck_in(self.buffers.trim());
        let Readiness::Wait { descriptors, recheck_at, .. } = readiness else {
            return Poll::Ready(Ok(()));
        };
        if next == Next::Sleep && !recheck_at.has_passed() {
            ready!(self.registrations.poll(context, descriptors, recheck_at))?;
        }
        yield_to_runtime(context)
    }

    /// [`poll_ready`](Self::poll_ready) as a future.
    #[inline]
    pub async fn ready(&mut self, source: &mut impl Source) -> Result<()> {
        poll_fn(|context| self.poll_ready(context, source)).await
    }

    /// [`poll_turn`](Self::poll_turn) as a future.
    #[inline]
    pub async fn turn(&mut self) {
        poll_fn(|context| self.poll_turn(context)).await;
    }
}
