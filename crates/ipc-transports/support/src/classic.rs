//! The classic shared-memory channel: raw_sync busy events, and a reply that overwrites its request.
//!
//! A connection has five buffers, each of which holds one message and is with one side at a time.
//!
//! - The *shuttle* stays with whoever last received a message in it, and that side's next message
//!   goes back in it. When the sides take turns, this is the only buffer in use, and each of its
//!   cache lines crosses between the cores once for each message.
//! - Each direction has *two buffers of its own*, used in turn by a sender that does not have the
//!   shuttle and handed back by the receiver. So neither direction needs the other to be read, and
//!   a message that `recv` has lent leaves room for the next.
//!
//! A sequence number puts the shuttle's message in order with the others. A message longer than a
//! buffer travels in [pieces](crate::fragment), and [bells](crate::bell) do the sleeping.

mod buffer;
mod event;
mod inbox;
mod outbox;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Receiver, Result, Sender};

pub use self::buffer::Memory;
use self::buffer::{Buffers, Layout};
use self::inbox::Inbox;
use self::outbox::Outbox;
use crate::bell::Bells;
use crate::rendezvous::{Arrival, Detail, Role, Session};
use crate::{UNSEALED, sys};

/// Where a transport that is made of this falls short of the contract.
pub const EXCEPTIONS: &[(u8, &str)] = &[if cfg!(windows) {
    (7, "A client trusts its listener to name only handles that the listener has given it.")
} else {
    UNSEALED
}];

/// A connection, with the methods that [`forward_transport!`](crate::forward_transport) calls.
#[derive(Debug)]
pub struct Classic {
    outbox: Outbox,
    inbox: Inbox,
}

impl Classic {
    /// Creates the memory, and passes it to the client.
    pub fn host<M: Memory>(arrival: Arrival) -> Result<Self> {
        let limit = arrival.max_message();
        let layout = Layout::for_limit(limit);
        let (memory, handle) = M::create(&arrival, layout.size())?;
        let buffers = layout.buffers(Arc::new(memory), Role::Host)?;
        let bells = Bells::host(arrival, Detail::default(), &[sys::borrow(&handle)])?;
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
        Self {
            outbox: Outbox::new(outward, bells.send, limit),
            inbox: Inbox::new(shuttle, inward, bells.recv, limit),
        }
    }
}

#[allow(missing_docs, reason = "these are the methods of `Transport`")]
impl Classic {
    #[inline]
    pub fn max_message(&self) -> usize {
        self.outbox.max_message()
    }

    #[inline(always)]
    pub fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.outbox.send(self.inbox.end_loan(), message, deadline)
    }

    #[inline(always)]
    pub fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        self.outbox.write(self.inbox.end_loan(), capacity, deadline, fill)
    }

    #[inline(always)]
    pub fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.inbox.recv_by(deadline)
    }

    pub fn split(mut self) -> Result<(Sender, Receiver)> {
        self.inbox.end_loan();
        Ok((Sender::new(self.outbox), Receiver::new(self.inbox)))
    }
}
