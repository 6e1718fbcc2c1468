//! Who sends what, and when.

use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::pattern::Pattern;
use crate::wire::{Step, Wire};

/// The longest message that is measured: the transports' default limit.
pub const MAX_SIZE: usize = 64 << 20;

/// The kind of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Workload {
    /// A request, then a reply of the same size.
    PingPong,
    /// Messages one way, then one acknowledgement.
    Stream,
    /// Ping-pong with a small record that is serialised and parsed as JSON.
    Json,
}

/// How much of a message the two sides touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Touch {
    /// The sender writes every byte, and the receiver checks every byte.
    Full,
    /// The sender writes every byte, and the receiver checks only the length.
    Write,
    /// A buffer is only handed over.
    None,
}

impl Touch {
    /// The name in files and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Write => "write",
            Self::None => "none",
        }
    }
}

/// What the messages of a round are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The kind of traffic.
    pub workload: Workload,
    /// How much of a message is touched.
    pub touch: Touch,
    /// Bytes in a message.
    pub size: usize,
}

/// An end of the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Sends first, and holds the clock.
    Producer,
    /// Answers.
    Consumer,
}

/// One side's messages, and how far it has got.
#[derive(Debug)]
pub struct Traffic {
    pub(crate) side: Side,
    pub(crate) shape: Shape,
    pub(crate) outgoing: Pattern,
    pub(crate) incoming: Pattern,
}

impl Traffic {
    /// Builds the messages of `side`.
    pub fn new(side: Side, shape: Shape) -> Self {
        let requests = Pattern::requests(shape.size);
        let is_stream = shape.workload == Workload::Stream;
        let responses = Pattern::responses(if is_stream { 0 } else { shape.size });
        let (outgoing, incoming) = match side {
            Side::Producer => (requests, responses),
            Side::Consumer => (responses, requests),
        };
        Self { side, shape, outgoing, incoming }
    }

    /// The traffic for a round that starts at `sequence`. It reuses `last` if the shape is the same.
    pub fn prepare(last: &mut Option<Self>, side: Side, shape: Shape, sequence: u32) -> &mut Self {
        last.take_if(|last| last.shape != shape);
        let traffic = last.get_or_insert_with(|| Self::new(side, shape));
        traffic.outgoing.seek(sequence);
        traffic.incoming.seek(sequence);
        traffic
    }

    /// Plays this side's part in `count` round trips, or in a stream of `count` messages and its
    /// acknowledgement.
    #[inline]
    pub fn exchange(&mut self, wire: &mut dyn Wire, count: u64) -> Result<(), Fault> {
        match (self.side, self.shape.workload) {
            _ if count == 0 => Ok(()),
            (Side::Producer, Workload::Stream) => {
                wire.run(Step::Send, self, count)?;
                wire.run(Step::Receive, self, 1)
            }
            (Side::Consumer, Workload::Stream) => {
                wire.run(Step::Receive, self, count)?;
                wire.run(Step::Send, self, 1)
            }
            (Side::Producer, _) => {
                wire.run(Step::Send, self, 1)?;
                wire.run(Step::Answer, self, count - 1)?;
                wire.run(Step::Receive, self, 1)
            }
            (Side::Consumer, _) => wire.run(Step::Answer, self, count),
        }
    }

    /// The producer's [`exchange`](Self::exchange), with a call of `pause` before its last message.
    /// So the pause is over before the consumer goes on to whatever follows.
    pub fn exchange_with_pause(
        &mut self,
        wire: &mut dyn Wire,
        count: u64,
        pause: impl FnOnce(),
    ) -> Result<(), Fault> {
        let before = count.saturating_sub(1);
        match self.shape.workload {
            Workload::Stream => wire.run(Step::Send, self, before)?,
            _ => self.exchange(wire, before)?,
        }
        pause();
        self.exchange(wire, count - before)
    }
}
