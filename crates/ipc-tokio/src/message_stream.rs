//! A connection as `Stream` and `Sink`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use futures_sink::Sink;
use ipc_core::driving::{self, AsyncSends};
use ipc_core::readiness::SendStep;
use ipc_core::{AsyncSender, AsyncTransport, Error, Result};
use ipc_sys::fork::Owner;

use crate::end::{AsyncRecvHalf, AsyncSendHalf};
use crate::last_message;

/// A connection as a `Stream` and a `Sink` of messages.
///
/// The stream ends when the peer closes. If the end is [abrupt](Error::Disconnected), its last item
/// is that error. The sink holds one message, which goes out when the sink is next polled or
/// flushed. Closing the sink ends the sending direction, and the stream goes on.
///
/// # Cancel safety
/// Dropping a future of the stream loses nothing. A message that the sink has taken stays in the
/// sink until it has been sent. If the sink is dropped first and the message finds no room, a
/// thread sends it, and the process's exit waits up to 30 s for that.
#[derive(Debug)]
pub struct MessageStream {
    /// `None` once it is closed.
    sender: Option<AsyncSendHalf>,
    /// `None` once it has reported an abrupt end.
    receiver: Option<AsyncRecvHalf>,
    /// The message that is being sent, and the process that queued it, so that a forked child does
    /// not send it a second time.
    outgoing: Option<(Vec<u8>, SendStep, Owner)>,
}

impl MessageStream {
    /// Wraps an async connection.
    pub fn new(
        connection: impl AsyncTransport<Sender = AsyncSendHalf, Receiver = AsyncRecvHalf>,
    ) -> Self {
        let (sender, receiver) = connection.split();
        Self { sender: Some(sender), receiver: Some(receiver), outgoing: None }
    }
}

impl Drop for MessageStream {
    fn drop(&mut self) {
        let outgoing = self.outgoing.take().filter(|(.., owner)| owner.is_here());
        let Some((message, step, _)) = outgoing else { return };
        let Some(sender) = self.sender.take().map(AsyncSendHalf::into_inner) else {
            return;
        };
        let receiver = self.receiver.take().map(AsyncRecvHalf::into_inner);
        last_message::deliver(sender, receiver, message, step);
    }
}

/// The error for sending after this side has closed.
pub(crate) fn closed() -> Error {
    Error::io("send after closing", std::io::ErrorKind::WriteZero)
}

impl Stream for MessageStream {
    type Item = Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(receiver) = &mut self.receiver else { return Poll::Ready(None) };
        let mut message = Vec::new();
        Poll::Ready(match ready!(driving::poll_recv_into(receiver, context, &mut message)) {
            Err(Error::Disconnected { abrupt: false, .. }) => None,
            // Report it only once, or a loop that skips errors would never end.
            Err(error @ Error::Disconnected { .. }) => {
                self.receiver = None;
                Some(Err(error))
            }
            outcome => Some(outcome.map(|()| message)),
        })
    }
}

impl Sink<Vec<u8>> for MessageStream {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_flush(context)
    }

    fn start_send(self: Pin<&mut Self>, message: Vec<u8>) -> Result<()> {
        let this = self.get_mut();
        Error::check_size(message.len(), this.sender.as_ref().ok_or_else(closed)?.max_message())?;
        assert!(this.outgoing.is_none(), "`start_send` was called without `poll_ready`");
        this.outgoing = Some((message, SendStep::Start, Owner::new()));
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { sender, outgoing, .. } = self.get_mut();
        let (Some(sender), Some((message, step, _))) = (sender, &mut *outgoing) else {
            return Poll::Ready(Ok(()));
        };
        let mut messages = &[message.as_slice()][..];
        let outcome = ready!(driving::poll_send(sender.sending(), context, &mut messages, step));
        *outgoing = None;
        Poll::Ready(outcome)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let outcome = ready!(self.as_mut().poll_flush(context));
        self.sender = None;
        Poll::Ready(outcome)
    }
}
