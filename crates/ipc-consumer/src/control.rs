//! What a producer and a consumer say to each other around the measured traffic.
//!
//! A round goes `Order`, `Ready`, the traffic, `Done`, `Spent`. The sides take strict turns: two
//! messages in a row would stall on Nagle's algorithm.

use ipc_core::{Deadline, Wait};
use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::cpu::Usage;
use crate::shape::Shape;
use crate::wire::Wire;

/// Changes whenever the two sides of different versions would not understand each other.
pub(crate) const VERSION: u32 = 1;

/// One round of traffic.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Order {
    /// What the messages are.
    pub shape: Shape,
    /// The sequence number of the first message.
    pub sequence: u32,
    /// Untimed exchanges, which come first.
    pub warm: u64,
    /// Exchanges that are timed as a whole, and whose cost the consumer reports.
    pub timed: u64,
    /// Exchanges that are timed one by one, which come last.
    pub singles: u64,
}

/// Which form of a transport both sides use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// The blocking form, waiting in this way.
    Blocking(#[serde(with = "wait_name")] Wait),
    /// The async form, on tokio, which sleeps at once. The first release knows no other.
    Async,
    /// The async form, waiting in another way.
    AsyncWaiting(#[serde(with = "wait_name")] Wait),
}

impl Mode {
    /// The async form, waiting in this way.
    pub fn asynchronous(wait: Wait) -> Self {
        if wait == Wait::Block { Self::Async } else { Self::AsyncWaiting(wait) }
    }

    /// How a side in this mode waits.
    pub fn wait(self) -> Wait {
        match self {
            Self::Blocking(wait) | Self::AsyncWaiting(wait) => wait,
            Self::Async => Wait::Block,
        }
    }
}

/// A message that is not measured.
#[derive(Debug, Serialize, Deserialize)]
pub enum Control {
    /// A producer greets a consumer that listens.
    Hello {
        /// The producer's version of this protocol.
        version: u32,
        /// The mode that it wants.
        mode: Mode,
        /// Whether it will connect again after this connection.
        more: bool,
        /// Whether it wants split halves.
        #[serde(default)]
        split: bool,
    },
    /// The consumer is in that mode.
    Welcome {
        /// Whether the consumer is a debug build.
        debug: bool,
        /// Whether it heeds `split` and a shape's pattern. One that does not would ignore them.
        #[serde(default)]
        patterns: bool,
    },
    /// The consumer is about to listen again, in that mode.
    CallAgain,
    /// The producer starts a round.
    Order(Order),
    /// The consumer has built its messages.
    Ready,
    /// The producer has stopped its clock.
    Done,
    /// What the timed exchanges cost the consumer.
    Spent(Usage),
    /// The consumer gives up, for this reason.
    Failed(String),
}

impl Control {
    /// Sends this message.
    pub fn send(&self, wire: &mut dyn Wire) -> Result<(), Fault> {
        self.send_by(wire, Deadline::NEVER)
    }

    /// Sends this message, waiting for room until `deadline`.
    pub(crate) fn send_by(&self, wire: &mut dyn Wire, deadline: Deadline) -> Result<(), Fault> {
        let json = serde_json::to_vec(self).map_err(|error| Fault::Wrong(error.to_string()))?;
        Ok(wire.send_control(&json, deadline)?)
    }

    /// Waits for the next message. [`Control::Failed`] comes back as an error.
    pub fn receive(wire: &mut dyn Wire, deadline: Deadline) -> Result<Self, Fault> {
        match Self::decode(&wire.recv_control(deadline)?)? {
            Self::Failed(reason) => Err(Fault::Reported(reason)),
            other => Ok(other),
        }
    }

    /// The error for a message that came out of turn.
    pub fn unexpected(&self) -> Fault {
        Fault::Wrong(format!("the peer said {self:?} out of turn"))
    }

    fn decode(message: &[u8]) -> Result<Self, Fault> {
        serde_json::from_slice(message).map_err(|error| {
            Fault::Wrong(format!(
                "the peer sent no control message where one was due ({error}); \
                 use ipc-bench and ipc-consumer of the same version"
            ))
        })
    }
}

mod wait_name {
    use ipc_core::Wait;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(wait: &Wait, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(wait.name())
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Wait, D::Error> {
        let name = String::deserialize(from)?;
        let wait = Wait::ALL.iter().find(|wait| wait.name() == name);
        wait.copied().ok_or_else(|| de::Error::custom(format_args!("no wait is called {name:?}")))
    }
}
