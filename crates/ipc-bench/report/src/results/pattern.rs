//! The keys of a row that say how its traffic departs from the plain kind.

use serde::{Deserialize, Serialize};

/// The shortest of the lengths that vary.
pub const SHORTEST_VARIED: usize = 8;

/// How traffic departs from one message at a time, all of one length. The default is no departure,
/// which is what a file without these keys means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Pattern {
    /// Both sides used split halves.
    pub split: bool,
    /// Each length was drawn from 8 bytes up to its size.
    pub vary: bool,
    /// The call with which both sides received.
    pub receive: Receive,
    /// Bytes in a reply. `None` stands for the row's `size`.
    pub reply_size: Option<u64>,
    /// The mean time for which the consumer worked on a message.
    pub think_ns: u64,
    /// The most requests in flight.
    pub window: u32,
    /// Messages in each call of `send_batch`, or 1 for single sends.
    pub batch: u32,
    /// The processes that shared one single-threaded server.
    pub clients: u32,
    /// That server's further clients, which sent nothing. `None` if none were asked for.
    pub idle_clients: Option<u32>,
    /// The publishers that shared a broadcast's messages. `None` if it was no topic.
    pub publishers: Option<u32>,
    /// Both sides were tasks of tokio's multi-thread runtime.
    pub multi_thread: bool,
    /// A timer ticked beside the producer.
    pub timer: bool,
}

impl Default for Pattern {
    fn default() -> Self {
        Self {
            split: false,
            vary: false,
            receive: Receive::Lent,
            reply_size: None,
            think_ns: 0,
            window: 1,
            batch: 1,
            clients: 1,
            idle_clients: None,
            publishers: None,
            multi_thread: false,
            timer: false,
        }
    }
}

/// A call that receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Receive {
    /// `recv`.
    Lent,
    /// `recv_into`.
    Copy,
    /// `recv_pieces`.
    Pieces,
    /// `recv_owned`.
    Owned,
}

impl Receive {
    /// The name in files and on the command line.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Lent => "lent",
            Self::Copy => "copy",
            Self::Pieces => "pieces",
            Self::Owned => "owned",
        }
    }
}
