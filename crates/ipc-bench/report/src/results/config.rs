//! The keys of a row that say what it measures.

use serde::{Deserialize, Deserializer, Serialize};

use super::pattern::Pattern;

/// What a row measures. No two rows of a run have the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    /// The transport's name, or a rival's.
    pub transport: String,
    /// The traffic.
    pub workload: Workload,
    /// `spin`, `block` or `adaptive`.
    #[serde(deserialize_with = "wait")]
    pub wait: String,
    /// `full`, `write` or `none`.
    #[serde(deserialize_with = "touch")]
    pub touch: String,
    /// Bytes in a message, or in a request if the reply has another size.
    pub size: u64,
    /// Measured through the tokio interface.
    #[serde(default, rename = "async")]
    pub asynchronous: bool,
    /// Messages a second from each pair or client on a schedule, or `None` for back to back.
    #[serde(default)]
    pub rate: Option<f64>,
    /// How the senders kept that rate. Without one it is the default.
    #[serde(default)]
    pub arrivals: Arrivals,
    /// Pairs of producer and consumer that ran at once.
    #[serde(default = "one")]
    pub pairs: u32,
    /// The consumer was started by the user (`--connect`). There is then no floor, and its address
    /// is not recorded.
    #[serde(default)]
    pub external: bool,
    /// How the traffic departs from one message at a time, all of one length.
    #[serde(flatten)]
    pub pattern: Pattern,
}

impl Config {
    /// The producers or clients that ran at once.
    pub fn senders(&self) -> f64 {
        match self.workload {
            Workload::Broadcast => 1.0,
            _ => f64::from(self.pairs) * f64::from(self.pattern.clients),
        }
    }

    /// Bytes in a reply.
    pub fn reply_size(&self) -> u64 {
        self.pattern.reply_size.unwrap_or(self.size)
    }
}

pub(crate) const WAITS: [&str; 3] = ["spin", "adaptive", "block"];
pub(crate) const TOUCHES: [&str; 3] = ["full", "write", "none"];

fn wait<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    one_of(String::deserialize(input)?, &WAITS)
}

fn touch<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    one_of(String::deserialize(input)?, &TOUCHES)
}

fn one_of<E: serde::de::Error>(name: String, known: &'static [&str]) -> Result<String, E> {
    if known.contains(&&*name) { Ok(name) } else { Err(E::unknown_variant(&name, known)) }
}

fn one() -> u32 {
    1
}

/// How a sender keeps its rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arrivals {
    /// It spins up to each moment.
    #[default]
    Exact,
    /// It sleeps until each moment, and so has the jitter of a real program.
    Sleep,
    /// It sleeps until random moments.
    Poisson,
}

impl Arrivals {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Exact, Self::Sleep, Self::Poisson];

    /// The name in files and on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::Sleep => "sleep",
            Self::Poisson => "poisson",
        }
    }
}

/// The traffic of a measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// A request, then its reply.
    PingPong,
    /// Messages one way, with no replies.
    Stream,
    /// Ping-pong with messages that are serialised and parsed as JSON.
    Json,
    /// Messages one way, from one publisher to each of its subscribers.
    Broadcast,
}

impl Workload {
    /// The name in files and on the command line.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::PingPong => "ping-pong",
            Self::Stream => "stream",
            Self::Json => "json",
            Self::Broadcast => "broadcast",
        }
    }

    /// Whether its figures are per message, and not per round trip.
    pub(crate) const fn is_one_way(self) -> bool {
        matches!(self, Self::Stream | Self::Broadcast)
    }
}
