//! The JSON workload: a record that is serialised and parsed for every message.

use std::time::{SystemTime, UNIX_EPOCH};

use ipc_core::Transport;
use ipc_core::typed::{Json, Typed};
use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::traffic::Side;
use crate::wire::Step;

const PRODUCER_ID: &str = "3f2b8c1e-7a54-4d09-9b6e-0c5d1a47e8f3";
const CONSUMER_ID: &str = "b61d0e97-25c3-4f8a-a1d4-6e93f7085c2b";

/// A ping or a pong.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record<'a> {
    sender_id: &'a str,
    receiver_id: &'a str,
    sent_at_ms: u64,
}

impl Record<'_> {
    /// What `side` sends now.
    pub(crate) fn new(side: Side) -> Self {
        let (sender_id, receiver_id) = ids(side);
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { sender_id, receiver_id, sent_at_ms: since_epoch.as_millis() as u64 }
    }

    /// Checks that this came from the peer of `side`, and is meant for `side`.
    pub(crate) fn check(&self, side: Side) -> Result<(), Fault> {
        if (self.receiver_id, self.sender_id) == ids(side) {
            return Ok(());
        }
        Err(Fault::Wrong(format!("a message has the wrong ids: {self:?}")))
    }
}

/// The id of `side`, then its peer's.
fn ids(side: Side) -> (&'static str, &'static str) {
    match side {
        Side::Producer => (PRODUCER_ID, CONSUMER_ID),
        Side::Consumer => (CONSUMER_ID, PRODUCER_ID),
    }
}

/// Bytes in a message of this workload.
pub fn size() -> usize {
    serde_json::to_vec(&Record::new(Side::Producer)).map_or(0, |json| json.len())
}

pub(crate) fn run<T: Transport>(
    channel: &mut Typed<T, Json>,
    step: Step,
    side: Side,
    count: u64,
) -> Result<(), Fault> {
    for _ in 0..count {
        if step != Step::Send {
            channel.recv::<Record<'_>>()?.check(side)?;
        }
        if step != Step::Receive {
            channel.send(&Record::new(side))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_passes_only_on_the_other_side() {
        let ping = Record::new(Side::Producer);
        assert!(ping.check(Side::Consumer).is_ok());
        assert!(ping.check(Side::Producer).unwrap_err().to_string().contains("wrong ids"));
    }
}
