//! What a producer and a consumer say to each other around the measured traffic.
//!
//! A round goes `Order`, `Ready`, the traffic, `Done`, `Spent`, and then any stamps. The sides take
//! strict turns: two messages in a row would stall on Nagle's algorithm.

use ipc_core::{Deadline, Wait};
use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::cpu::Usage;
use crate::shape::Shape;
use crate::wire::Wire;

/// Changes whenever the two sides of different versions would not understand each other. A
/// listening consumer refuses a producer that has another version.
pub(crate) const VERSION: u32 = 3;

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
    /// Whether the consumer [notes](crate::stamps) when it has checked each of the `timed` ones.
    pub stamped: bool,
}

/// Which form of a transport both sides use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// The blocking form, waiting in this way.
    Blocking(#[serde(with = "wait_name")] Wait),
    /// The async form, on tokio, waiting in this way.
    Async(#[serde(with = "wait_name")] Wait),
}

impl Mode {
    /// How a side in this mode waits.
    pub fn wait(self) -> Wait {
        let (Self::Blocking(wait) | Self::Async(wait)) = self;
        wait
    }
}

/// What is settled when a connection is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Form {
    /// Blocking or async.
    pub mode: Mode,
    /// Whether the connection is split into halves.
    pub split: bool,
    /// Whether the async form runs on tokio's multi-thread runtime.
    pub multi_thread: bool,
}

impl Form {
    /// A whole connection, on one thread.
    pub const fn plain(mode: Mode) -> Self {
        Self { mode, split: false, multi_thread: false }
    }
}

/// A message that is not measured.
#[derive(Debug, Serialize, Deserialize)]
pub enum Control {
    /// A producer greets a consumer that listens.
    Hello {
        /// The producer's version of this protocol.
        version: u32,
        /// The form that it wants.
        form: Form,
        /// Whether it will connect again after this connection.
        more: bool,
    },
    /// The consumer accepts the greeting: it is in the form that the producer wants.
    Welcome {
        /// Whether the consumer is a debug build.
        debug: bool,
    },
    /// The consumer is about to listen again in the form that the producer wants, so reconnect.
    CallAgain,
    /// The producer starts a round.
    Order(Order),
    /// The consumer has built its messages.
    Ready,
    /// The producer has stopped its clock.
    Done,
    /// What the timed exchanges cost the consumer.
    Spent(Usage),
    /// The producer asks for the next batch of [timestamps](crate::stamps).
    More,
    /// A batch of timestamps: when the consumer had checked each message.
    Checked(Vec<u64>),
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
            Fault::Wrong(format!("the peer sent no control message where one was due ({error})"))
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
