//! The two halves together, where a receive that waits also trims the sender's shared memory.

use iceoryx2::prelude::Service;
use iceoryx2::service::{ipc, ipc_threadsafe};
use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Readiness, Receiver, Result, Sender};
use ipc_link::Halves;
use ipc_link::trim::Trim;
use ipc_sys::SharedBytes;

use crate::receiver::SampleReceiver;
use crate::sender::SampleSender;

/// An open connection.
#[derive(Debug)]
pub struct SampleHalves<S: Service + 'static> {
    pub(crate) sender: SampleSender<S>,
    pub(crate) receiver: SampleReceiver<S>,
}

/// A kind of port, which decides whether the halves can go to different threads.
pub trait Splits: Service + 'static {
    /// See [`Halves::split`].
    fn split(halves: SampleHalves<Self>) -> Result<(Sender, Receiver)>;
}

impl Splits for ipc_threadsafe::Service {
    fn split(halves: SampleHalves<Self>) -> Result<(Sender, Receiver)> {
        Ok((Sender::new(halves.sender), Receiver::new(halves.receiver)))
    }
}

impl Splits for ipc::Service {
    fn split(_: SampleHalves<Self>) -> Result<(Sender, Receiver)> {
        Err(Error::unsupported("`LocalIceoryx2` cannot be split; use `Iceoryx2`"))
    }
}

impl<S: Splits> Halves for SampleHalves<S> {
    #[inline(always)]
    fn send_half(&mut self) -> &mut impl SendHalf {
        &mut self.sender
    }

    #[inline(always)]
    fn recv_half(&mut self) -> &mut impl RecvHalf {
        self
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        S::split(self)
    }
}

impl<S: Service + 'static> RecvHalf for SampleHalves<S> {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.receiver.next_message(&mut self.sender, deadline).map(SharedBytes::lend)
    }

    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.receiver.copy_message(buffer, &mut self.sender, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Ok(self.receiver.arm()?.recheck_in(self.sender.trim()))
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.receiver.ready_hint()
    }
}
