//! The classic shared-memory channel: raw_sync busy events, and a reply that overwrites its
//! request. `ipc-transport-shared-memory` and `ipc-transport-mmap` are built on it. **Not a stable
//! API.**
//!
//! A connection has five buffers, each of which holds one message and is held by one side at a
//! time.
//!
//! - The *shuttle* stays with whoever last received a message in it, and that side's next message
//!   goes back in it. When the sides take turns, this is the only buffer in use, and each of its
//!   cache lines crosses between the cores once for each message.
//! - Each direction has *two buffers of its own*, used in turn by a sender that does not have the
//!   shuttle and handed back by the receiver. So neither direction needs the other to be read, and
//!   a message that `recv` has lent leaves room for the next.
//!
//! A sequence number puts the shuttle's message in order with the others. A message longer than a
//! buffer travels in [pieces](ipc_link::fragment), and [`ipc_link::bell`] handles sleeping and
//! wake-ups.

mod buffer;
mod event;
mod receiver;
mod sender;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ipc_core::half::{RecvHalf, Room, SendHalf, Ticket};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Readiness, Receiver, Result, Sender};
use ipc_link::bell::Bells;
use ipc_link::rendezvous::{Arrival, Detail, Role, Session};
use ipc_link::trim::SendBuffers;
use ipc_link::{Halves, SentPrefix, UNSEALED};
use ipc_sys as sys;

use crate::buffer::{Buffers, Layout};
pub use crate::buffer::{CAPACITY, Memory};
use crate::receiver::BufferReceiver;
use crate::sender::BufferSender;

/// The exception to the delivery contract that every transport built on this crate declares.
pub const EXCEPTION: (u8, &str) = if cfg!(windows) {
    (7, "A client trusts its listener to name only handles that the listener has given it.")
} else {
    UNSEALED
};

/// An open connection. As a [`SendHalf`], it sends in the shuttle buffer whenever this side holds
/// it.
#[derive(Debug)]
pub struct Classic {
    sender: BufferSender,
    receiver: BufferReceiver,
}

impl Classic {
    /// The transport-specific bytes of each side's handshake message.
    pub const DETAIL: Detail = Bells::DETAIL;

    /// Creates the memory, and passes it to the client.
    pub fn host<M: Memory>(arrival: Arrival) -> Result<Self> {
        let limit = arrival.max_message();
        let layout = Layout::for_limit(limit);
        let (memory, handle) = M::create(&arrival, layout.size())?;
        let buffers = layout.buffers(Arc::new(memory), Role::Host)?;
        let bells = Bells::host(arrival, Self::DETAIL, &[sys::borrow(&handle)])?;
        Ok(Self::new(buffers, bells, limit))
    }

    /// The client's side of [`Classic::host`].
    pub fn join<M: Memory>(mut session: Session) -> Result<Self> {
        let limit = session.max_message;
        let layout = Layout::for_limit(limit);
        let memory = M::open(&mut session, layout.size())?;
        let buffers = layout.buffers(Arc::new(memory), Role::Guest)?;
        Ok(Self::new(buffers, Bells::join(session)?, limit))
    }

    fn new(Buffers { shuttle, outward, inward }: Buffers, bells: Bells, limit: usize) -> Self {
        let send_buffers = SendBuffers::default();
        Self {
            sender: BufferSender::new(outward, bells.send, &send_buffers, limit),
            receiver: BufferReceiver::new(shuttle, inward, bells.recv, send_buffers, limit),
        }
    }
}

impl Halves for Classic {
    #[inline(always)]
    fn send_half(&mut self) -> &mut impl SendHalf {
        self
    }

    #[inline(always)]
    fn recv_half(&mut self) -> &mut impl RecvHalf {
        &mut self.receiver
    }

    fn split(mut self) -> Result<(Sender, Receiver)> {
        self.receiver.end_loan();
        Ok((Sender::new(self.sender), Receiver::new(self.receiver)))
    }
}

impl SendHalf for Classic {
    #[inline]
    fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    #[inline(always)]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.sender.send(self.receiver.end_loan(), message, deadline)
    }

    #[inline(always)]
    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        self.sender.reserve(self.receiver.end_loan(), len, deadline)
    }

    #[inline(always)]
    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        self.sender.publish(self.receiver.held_shuttle(), ticket.len, used)
    }

    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.sender.recycle(buffer, used);
    }

    #[inline]
    fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        let call = (messages, step, self.max_message());
        let send = |whole: &mut Self, message: &[u8]| whole.send_by(message, Deadline::NOW);
        SentPrefix::send_step(self, |whole| whole.sender.prefix(), call, send)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.receiver.end_loan();
        self.sender.arm()
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        self.sender.ready_hint()
    }
}
