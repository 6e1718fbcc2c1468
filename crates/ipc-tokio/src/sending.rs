//! Sending on a connection or on its half.

use std::future::poll_fn;
use std::os::fd::BorrowedFd;
use std::task::{Context, Poll, ready};

use ipc_core::readiness::{SendStep, Source};
use ipc_core::{Deadline, Error, Info, Interest, Result, Sender, Transport, Wait};
use ipc_link::Scratch;
use ipc_link::trim::SendBuffers;

use crate::half::Half;
use crate::waiting::Waiting;

/// The calls that send without waiting.
pub(crate) trait SendNow: Source {
    fn step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize>;
    fn write(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> Option<usize>) -> Result<()>;
    fn pass(&mut self, message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()>;
}

macro_rules! send_now {
    ($($get:ident)?) => {
        #[inline]
        fn step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
            self$(.$get()?)?.send_step(messages, step)
        }

        #[inline]
        fn write(
            &mut self,
            len: usize,
            fill: impl FnOnce(&mut [u8]) -> Option<usize>,
        ) -> Result<()> {
            self$(.$get()?)?.send_up_to_by(len, Deadline::NOW, fill)
        }

        fn pass(&mut self, message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()> {
            self$(.$get()?)?.send_with_fds_by(message, fds, Deadline::NOW)
        }
    };
}

impl<T: Transport> SendNow for T {
    send_now!();
}

impl SendNow for Half<Sender> {
    send_now!(get);
}

/// The state of the sending direction.
#[derive(Debug)]
pub(crate) struct Sending {
    pub(crate) waiting: Waiting,
    pub(crate) limit: usize,
    in_place_limit: Option<usize>,
    scratch: Scratch,
}

impl Sending {
    /// The receiving direction trims `buffers` while it waits.
    pub(crate) fn new(info: &Info, limit: usize, mode: Wait, buffers: &SendBuffers) -> Self {
        Self {
            waiting: Waiting::for_transport(info, Interest::Send, mode),
            limit,
            in_place_limit: info.in_place.then_some(info.in_place_limit),
            scratch: Scratch::new(buffers),
        }
    }

    #[inline]
    pub(crate) async fn send_with(
        &mut self,
        sender: &mut impl SendNow,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let mut fill = Some(fill);
        let mut whole = |bytes: &mut [u8]| fill.take().map(|fill| fill(bytes)).map(|()| len);
        if self.in_place_limit.is_none_or(|limit| len > limit) {
            // The transport's own buffer would not keep the message while this waits for room.
            let message = self.scratch.fill(len, self.limit, whole)?;
            return send(&mut self.waiting, sender, &[message.as_deref().unwrap_or_default()])
                .await;
        }
        self.waiting.turn().await;
        let mut filled = false;
        loop {
            let outcome = sender.write(len, |bytes| {
                filled = true;
                whole(bytes)
            });
            match outcome {
                Err(Error::TimedOut { .. }) if !filled => self.waiting.ready(sender).await?,
                outcome => return outcome.map(|()| self.waiting.moved(len)),
            }
        }
    }
}

/// Goes on sending `messages`, and takes those that have gone off the front. `step` keeps the
/// progress from one poll to the next.
#[inline]
pub(crate) fn poll_send(
    waiting: &mut Waiting,
    context: &mut Context<'_>,
    sender: &mut impl SendNow,
    messages: &mut &[&[u8]],
    step: &mut SendStep,
) -> Poll<Result<()>> {
    loop {
        match step {
            SendStep::Continue if !waiting.is_idle() => {
                ready!(waiting.poll_ready(context, sender))?
            }
            _ => ready!(waiting.poll_turn(context)),
        }
        let (sent, rest) = messages.split_at(sender.step(messages, *step)?);
        sent.iter().for_each(|message| waiting.moved(message.len()));
        if rest.is_empty() {
            waiting.give_up();
            *step = SendStep::Start;
            return Poll::Ready(Ok(()));
        }
        // A step that found no room is followed by a wait, and one that only paused by a yield.
        (*messages, *step) = (rest, SendStep::Continue);
        ready!(waiting.poll_ready(context, sender))?;
        waiting.unfinished();
    }
}

/// Sends `messages`. Cancelling it abandons those that have not gone.
#[inline]
pub(crate) async fn send<S: SendNow>(
    waiting: &mut Waiting,
    sender: &mut S,
    messages: &[&[u8]],
) -> Result<()> {
    let mut unsent = Unsent { sender, messages, step: SendStep::Start };
    let Unsent { sender, messages, step } = &mut unsent;
    poll_fn(|context| poll_send(waiting, context, *sender, messages, step)).await
}

/// Each attempt carries on where the last one found no room.
pub(crate) async fn send_with_fds(
    waiting: &mut Waiting,
    sender: &mut impl SendNow,
    message: &[u8],
    fds: &[BorrowedFd<'_>],
) -> Result<()> {
    waiting.turn().await;
    loop {
        match sender.pass(message, fds) {
            Err(Error::TimedOut { .. }) => waiting.ready(sender).await?,
            outcome => return outcome.map(|()| waiting.moved(message.len())),
        }
        waiting.unfinished();
    }
}

/// The rest of a send, which dropping abandons.
pub(crate) struct Unsent<'a, S: SendNow> {
    pub(crate) sender: &'a mut S,
    pub(crate) messages: &'a [&'a [u8]],
    pub(crate) step: SendStep,
}

impl<S: SendNow> Drop for Unsent<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if self.step == SendStep::Continue {
            // This step sends nothing. Without it, a later send only starts the message afresh.
            let _ = self.sender.step(self.messages, SendStep::Abandon);
        }
    }
}
