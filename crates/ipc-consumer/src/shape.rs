//! The shape of a round's traffic: its workload, its sizes and its [`Pattern`].
//!
//! How each pattern is measured:
//! - `--window`: one thread fills the [window](crate::window::Window), then receives a reply and
//!   sends again. While a reply is due, a send does not wait for room, so the time includes giving
//!   a send up and resuming it. The percentiles run from a request's first try.
//! - `--think`: the consumer spins on the clock for a time that is uniform from 0 to twice the
//!   mean.
//! - `--split`: each side drives both halves from one thread. `iceoryx2` then uses its thread-safe
//!   ports.
//! - `--receive copy`, `--receive pieces` and `--batch`: no transport has its messages written in
//!   place. Each gets finished messages, and copies them.
//! - `--multi-thread` and `--timer`: see [`executor`](crate::executor).
//!
//! Lengths and think times are [drawn beforehand](crate::draws), so every transport gets the same
//! series.

use serde::{Deserialize, Serialize};

use crate::Fault;

/// The longest message that is measured: the transports' default limit. It also bounds the bytes
/// of one batch.
pub const MAX_SIZE: usize = 64 << 20;
/// The most requests in flight, and the most messages in a batch.
pub const MAX_AT_ONCE: u32 = 4096;
/// The longest mean time for which a consumer works on a message.
pub const MAX_THINK_NS: u32 = 1_000_000_000;
/// The shortest of the lengths that vary.
pub const SHORTEST_VARIED: usize = 8;

/// An end of the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Sends first, and does the timing.
    Producer,
    /// Answers.
    Consumer,
}

/// The kind of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Workload {
    /// A request, then its reply.
    PingPong,
    /// Messages one way, then one acknowledgement.
    Stream,
    /// Ping-pong with messages that are serialised and parsed as JSON.
    Json,
    /// Messages one way, from one publisher to each of --clients subscribers.
    Broadcast,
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

/// The call with which both sides receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Receive {
    /// With recv, which lends the bytes.
    Lent,
    /// With recv_into, which copies them out.
    Copy,
    /// With recv_pieces, which may show them while the sender still writes.
    Pieces,
    /// With recv_owned, which hands the message over.
    Owned,
}

/// How traffic departs from the plain kind: one message at a time, all of one length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    /// Bytes in a reply, unless they are those of the request.
    pub reply_size: Option<usize>,
    /// The most requests in flight.
    pub window: u32,
    /// The mean time for which the consumer works on a message.
    pub think_ns: u32,
    /// Whether each length is drawn at random, up to its size.
    pub vary: bool,
    /// Whether both sides use split halves.
    pub split: bool,
    /// How both sides receive.
    pub receive: Receive,
    /// Messages in each call of `send_batch`, or 1 for single sends.
    pub batch: u32,
    /// Whether both async sides are unpinned tasks of tokio's multi-thread runtime.
    pub multi_thread: bool,
    /// Whether a timer ticks beside the async producer.
    pub timer: bool,
}

impl Pattern {
    /// The plain pattern: one message at a time, all of one length, with no options.
    pub const PLAIN: Self = Self {
        reply_size: None,
        window: 1,
        think_ns: 0,
        vary: false,
        split: false,
        receive: Receive::Lent,
        batch: 1,
        multi_thread: false,
        timer: false,
    };
}

/// What the messages of a round are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// The kind of traffic.
    pub workload: Workload,
    /// How much of a message is touched.
    pub touch: Touch,
    /// Bytes in a request.
    pub size: usize,
    /// How the traffic departs from the plain kind.
    pub pattern: Pattern,
}

impl Shape {
    /// Traffic with the plain pattern.
    pub const fn plain(workload: Workload, touch: Touch, size: usize) -> Self {
        Self { workload, touch, size, pattern: Pattern::PLAIN }
    }

    /// Bytes in a reply, or in a stream's acknowledgement.
    pub fn reply_size(&self) -> usize {
        match self.workload {
            Workload::Stream => 0,
            _ => self.pattern.reply_size.unwrap_or(self.size),
        }
    }

    /// The most bytes that one call sends.
    pub fn bytes_per_call(&self) -> usize {
        self.size.saturating_mul(self.pattern.batch as usize).max(self.reply_size())
    }

    /// Whether a transport that lends its memory gets `send_with`. A transport can overlap the
    /// receiver's reading with the sender's copy only if it makes that copy itself, so `Copy` and
    /// `Pieces` get `send`.
    #[inline(always)]
    pub(crate) fn writes_in_place(&self) -> bool {
        matches!(self.pattern.receive, Receive::Lent | Receive::Owned)
    }

    /// Checks the messages against a connection's `max_message`.
    ///
    /// # Errors
    /// Gives [`Unsupported`](ipc_core::Error::Unsupported) if one is longer.
    pub fn check_fits(&self, max_message: usize) -> ipc_core::Result<()> {
        if self.size.max(self.reply_size()) <= max_message {
            return Ok(());
        }
        Err(ipc_core::Error::unsupported(format_args!(
            "its messages have at most {max_message} bytes"
        )))
    }

    /// Refuses a shape that is past the limits, before anything is allocated for it.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        let Pattern { window, think_ns, batch, .. } = self.pattern;
        let at_once = 1..=MAX_AT_ONCE;
        if !at_once.contains(&window) || !at_once.contains(&batch) || think_ns > MAX_THINK_NS {
            return Err(Fault::Wrong(format!("{:?} is past the limits", self.pattern)));
        }
        Ok(ipc_core::Error::check_size(self.bytes_per_call(), MAX_SIZE)?)
    }
}
