//! The two halves together, where a receive that waits also trims the sender's shared memory.

use iceoryx2::prelude::Service;
use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Interest, Readiness, Receiver, Result, Sender};
use ipc_link::trim::Trim;
use ipc_sys::SharedBytes;

use crate::receiver::SampleReceiver;
use crate::sender::SampleSender;

/// A connection, with the methods that `forward_transport!` calls.
#[derive(Debug)]
pub(crate) struct Connection<S: Service + 'static> {
    pub(crate) sender: SampleSender<S>,
    pub(crate) receiver: SampleReceiver<S>,
}

impl<S: Service + 'static> Connection<S> {
    #[inline]
    pub(crate) fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    #[inline]
    pub(crate) fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.sender.send_by(message, deadline)
    }

    #[inline]
    pub(crate) fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        self.sender.send_up_to_by(capacity, deadline, fill)
    }

    #[inline]
    pub(crate) fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.sender.send_batch(messages)
    }

    #[inline]
    fn next_message(&mut self, deadline: Deadline) -> Result<SharedBytes<'_>> {
        self.receiver.next_message(&mut self.sender, deadline)
    }

    #[inline]
    pub(crate) fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.next_message(deadline).map(SharedBytes::lend)
    }

    #[inline]
    pub(crate) fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.receiver.copy_message(buffer, &mut self.sender, deadline)
    }

    #[inline]
    pub(crate) fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        mut each: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        let message = self.recv_by(deadline)?;
        each(0, message);
        Ok(message.len())
    }

    #[inline]
    pub(crate) fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        self.sender.send_step(messages, step)
    }

    pub(crate) fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        if interest == Interest::Send {
            return self.sender.arm();
        }
        Ok(self.receiver.arm()?.recheck_in(self.sender.trim()))
    }

    #[inline]
    pub(crate) fn ready_hint(&mut self, interest: Interest) -> Hint {
        if interest == Interest::Send {
            self.sender.ready_hint()
        } else {
            self.receiver.ready_hint()
        }
    }

    pub(crate) fn split(self) -> Result<(Sender, Receiver)>
    where
        SampleSender<S>: Send + 'static,
        SampleReceiver<S>: Send + 'static,
    {
        Ok((Sender::new(self.sender), Receiver::new(self.receiver)))
    }
}
