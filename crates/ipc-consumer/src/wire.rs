//! The timed loop. It is compiled for each transport, and all else reaches it through [`Wire`].

use ipc_core::typed::{Json, Typed};
use ipc_core::{Deadline, Result, Transport};

use crate::pattern::Pattern;
use crate::traffic::{Touch, Traffic, Workload};
use crate::{Fault, json};

/// What a side does, over and over, in one call of [`Wire::run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Sends a message.
    Send,
    /// Receives a message.
    Receive,
    /// Receives a message, then sends one.
    Answer,
}

/// A connection with its type erased. The dynamic call is outside the loop.
pub trait Wire {
    /// Sends a control message.
    fn tell(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;

    /// Receives a control message.
    fn hear(&mut self, deadline: Deadline) -> Result<Vec<u8>>;

    /// Takes `step` `count` times.
    fn run(&mut self, step: Step, traffic: &mut Traffic, count: u64) -> Result<(), Fault>;
}

/// What the timed loop needs of a transport or of a rival queue.
pub trait Channel {
    /// Whether [`put_with`](Self::put_with) lends the memory that the peer reads.
    const IN_PLACE: bool;

    /// Sends finished bytes.
    fn put(&mut self, message: &[u8]) -> Result<()>;

    /// Sends `len` bytes that `fill` writes.
    fn put_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()>;

    /// Lends the next message. A queue whose messages carry no length lends `len` bytes.
    fn take(&mut self, len: usize) -> Result<&[u8]>;
}

impl<T: Transport> Channel for T {
    const IN_PLACE: bool = T::INFO.in_place;

    #[inline(always)]
    fn put(&mut self, message: &[u8]) -> Result<()> {
        self.send(message)
    }

    #[inline(always)]
    fn put_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        self.send_with(len, fill)
    }

    #[inline(always)]
    fn take(&mut self, _: usize) -> Result<&[u8]> {
        self.recv()
    }
}

/// The [`Wire`] of a blocking connection.
#[derive(Debug)]
pub struct Blocking<T>(Typed<T, Json>);

impl<T: Transport + 'static> Blocking<T> {
    /// Wraps a connection.
    pub fn boxed(connection: T) -> Box<dyn Wire> {
        Box::new(Self(Typed::new(connection, Json)))
    }
}

impl<T: Transport> Wire for Blocking<T> {
    fn tell(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.get_mut().send_by(message, deadline)
    }

    fn hear(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        self.0.get_mut().recv_by(deadline).map(<[u8]>::to_vec)
    }

    fn run(&mut self, step: Step, traffic: &mut Traffic, count: u64) -> Result<(), Fault> {
        match traffic.shape.workload {
            Workload::Json => json::run(&mut self.0, step, traffic.side, count),
            _ => run(self.0.get_mut(), step, traffic, count),
        }
    }
}

/// Takes `step` `count` times with messages of plain bytes.
pub fn run<C: Channel>(
    channel: &mut C,
    step: Step,
    traffic: &mut Traffic,
    count: u64,
) -> Result<(), Fault> {
    let repeat = match (step, traffic.shape.touch) {
        (Step::Send, Touch::Full | Touch::Write) => repeat::<C, SKIP, TOUCH>,
        (Step::Send, Touch::None) => repeat::<C, SKIP, HAND_OVER>,
        (Step::Receive, Touch::Full) => repeat::<C, TOUCH, SKIP>,
        (Step::Receive, Touch::Write | Touch::None) => repeat::<C, HAND_OVER, SKIP>,
        (Step::Answer, Touch::Full) => repeat::<C, TOUCH, TOUCH>,
        (Step::Answer, Touch::Write) => repeat::<C, HAND_OVER, TOUCH>,
        (Step::Answer, Touch::None) => repeat::<C, HAND_OVER, HAND_OVER>,
    };
    repeat(channel, &mut traffic.incoming, &mut traffic.outgoing, count)
}

/// No message moves in this direction.
const SKIP: u8 = 0;
/// A message moves, and its bytes are left alone.
const HAND_OVER: u8 = 1;
/// A message moves, and every byte is written or checked.
const TOUCH: u8 = 2;

#[inline(never)]
fn repeat<C: Channel, const IN: u8, const OUT: u8>(
    channel: &mut C,
    incoming: &mut Pattern,
    outgoing: &mut Pattern,
    count: u64,
) -> Result<(), Fault> {
    let (due, size) = (incoming.size(), outgoing.size());
    for _ in 0..count {
        if IN != SKIP {
            let message = channel.take(due)?;
            let good = if IN == TOUCH { incoming.matches(message) } else { message.len() == due };
            if !good {
                return Err(incoming.complaint(message));
            }
        }
        // Every transport pays for one write of the bytes: ours into shared memory, or its own
        // copy of a finished message.
        if OUT != SKIP && C::IN_PLACE {
            channel.put_with(
                size,
                #[inline(always)]
                |bytes| {
                    if OUT == TOUCH {
                        outgoing.write(bytes);
                    }
                },
            )?;
        } else if OUT != SKIP {
            channel.put(if OUT == TOUCH { outgoing.stamped() } else { outgoing.unstamped() })?;
        }
    }
    Ok(())
}
