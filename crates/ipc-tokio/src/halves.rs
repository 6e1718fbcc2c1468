//! The two halves of an async connection, which have the same types for every transport.

use std::fmt;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::{Context, Poll};

use ipc_core::half::Controls;
use ipc_core::readiness::SendStep;
use ipc_core::{
    AsyncReceiver, AsyncSender, Credentials, Message, Receiver, Result, Sender, ShutdownHandle,
};

use crate::half::Half;
use crate::receiving;
use crate::sending::{self, Sending, Unsent};
use crate::waiting::Waiting;

/// The sending half of an [`Async`](crate::Async). See [`AsyncSender`] for its methods.
pub struct AsyncSendHalf {
    sending: Sending,
    half: Half<Sender>,
    controls: Controls,
}

/// The receiving half of an [`Async`](crate::Async). See [`AsyncReceiver`] for its methods.
pub struct AsyncRecvHalf {
    waiting: Waiting,
    half: Half<Receiver>,
    controls: Controls,
}

pub(crate) fn join(
    sending: Sending,
    waiting: Waiting,
    halves: Result<(Sender, Receiver)>,
    controls: Controls,
) -> (AsyncSendHalf, AsyncRecvHalf) {
    let (sender, receiver) = Half::pair(halves);
    let sender = AsyncSendHalf { sending, half: sender, controls: controls.clone() };
    (sender, AsyncRecvHalf { waiting, half: receiver, controls })
}

impl AsyncSendHalf {
    pub(crate) fn into_blocking(self) -> Option<Sender> {
        drop(self.sending);
        self.half.into_inner()
    }

    /// Goes on sending `message`, which must stay the same until this is ready.
    pub(crate) fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        message: &[u8],
        step: &mut SendStep,
    ) -> Poll<Result<()>> {
        let (waiting, sender) = (&mut self.sending.waiting, &mut self.half);
        sending::poll_send(waiting, context, sender, &mut &[message][..], step)
    }

    /// The same for a caller that may come back with other bytes.
    pub(crate) fn poll_send_anew(
        &mut self,
        context: &mut Context<'_>,
        message: &[u8],
    ) -> Poll<Result<()>> {
        let messages = &[message];
        let mut unsent = Unsent { sender: &mut self.half, messages, step: SendStep::Start };
        let Unsent { sender, messages, step } = &mut unsent;
        sending::poll_send(&mut self.sending.waiting, context, *sender, messages, step)
    }
}

impl AsyncSender for AsyncSendHalf {
    fn max_message(&self) -> usize {
        self.sending.limit
    }

    async fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_batch(&[message]).await
    }

    async fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) + Send) -> Result<()> {
        self.sending.send_with(&mut self.half, len, fill).await
    }

    async fn send_with_fds(&mut self, message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()> {
        sending::send_with_fds(&mut self.sending.waiting, &mut self.half, message, fds).await
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.controls.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.controls.shutdown_handle()
    }

    async fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        sending::send(&mut self.sending.waiting, &mut self.half, messages).await
    }
}

impl AsyncRecvHalf {
    pub(crate) fn into_blocking(self) -> Option<Receiver> {
        drop(self.waiting);
        self.half.into_inner()
    }

    pub(crate) fn poll_recv_into(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut Vec<u8>,
    ) -> Poll<Result<()>> {
        receiving::poll_recv_into(&mut self.waiting, context, &mut self.half, buffer)
    }
}

impl AsyncReceiver for AsyncRecvHalf {
    async fn recv(&mut self) -> Result<&[u8]> {
        receiving::recv(&mut self.waiting, &mut self.half).await
    }

    async fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        receiving::recv_into(&mut self.waiting, &mut self.half, buffer).await
    }

    async fn recv_owned(&mut self) -> Result<Message> {
        receiving::recv_owned(&mut self.waiting, &mut self.half).await
    }

    async fn recv_with_fds(&mut self, fds: &mut Vec<OwnedFd>) -> Result<&[u8]> {
        receiving::recv_with_fds(&mut self.waiting, &mut self.half, fds).await
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.controls.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.controls.shutdown_handle()
    }

    async fn recv_pieces(&mut self, each: impl FnMut(usize, &[u8]) + Send) -> Result<usize> {
        receiving::recv_pieces(&mut self.waiting, &mut self.half, each).await
    }
}

impl fmt::Debug for AsyncSendHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncSendHalf").finish_non_exhaustive()
    }
}

impl fmt::Debug for AsyncRecvHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncRecvHalf").finish_non_exhaustive()
    }
}
