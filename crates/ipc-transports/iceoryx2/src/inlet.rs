//! The receiving half.

use iceoryx2::prelude::Service;
use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Error, Result};
use ipc_transport_support::bell::Bell;
use ipc_transport_support::fragment::{Piece, Progress, Reassembler};
use ipc_transport_support::{MESSAGE, Overtime};

use crate::ledger::{self, Ledger, STEP};
use crate::ports::{SAMPLE, Sample, Subscriber, refusal};

/// Samples after which a receive looks at the clock: more full ones than a window holds.
const UNTIMED_SAMPLES: u32 = 8;

/// Receives messages.
#[derive(Debug)]
pub(crate) struct Inlet<S: Service> {
    /// The sample that was received last, whose bytes may be lent out.
    held: Option<Sample<S>>,
    subscriber: Subscriber<S>,
    reassembler: Reassembler,
    ledger: Ledger,
    /// The cost of all that was received.
    received: u64,
    reported: u64,
    bell: Bell,
}

impl<S: Service> Inlet<S> {
    /// For a subscriber that has attached to its publisher, which is told so.
    pub(crate) fn new(subscriber: Subscriber<S>, ledger: Ledger, bell: Bell, limit: usize) -> Self {
        ledger.attach();
        bell.ring();
        let reassembler = Reassembler::new(limit);
        Self { held: None, subscriber, reassembler, ledger, received: 0, reported: 0, bell }
    }

    #[inline]
    fn release(&mut self) {
        self.held = None;
        if self.received - self.reported >= STEP {
            self.reported = self.received;
            self.ledger.report(self.received);
            self.bell.ring();
        }
    }
}

impl<S: Service> RecvHalf for Inlet<S> {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let mut overtime = Overtime::new(UNTIMED_SAMPLES, deadline);
        loop {
            self.release();
            overtime.check()?;
            let sample = self
                .bell
                .wait(deadline, MESSAGE, || self.subscriber.receive().transpose())?
                .map_err(|cause| refusal("receive a sample", cause))?;
            // Every piece but a message's last fills its sample.
            let piece = Piece::from_bytes(sample.user_header().to_ne_bytes());
            let len = SAMPLE.min(piece.total.saturating_sub(piece.offset) as usize);
            self.received += ledger::cost(len);
            self.bell.saw_size(len);
            match self.reassembler.accept(piece, first(&sample, len)?)? {
                Progress::Whole => return first(self.held.insert(sample), len),
                Progress::Complete => {
                    drop(sample);
                    self.release();
                    return Ok(self.reassembler.message());
                }
                Progress::Partial => {}
            }
        }
    }
}

#[inline]
fn first<S: Service>(sample: &Sample<S>, len: usize) -> Result<&[u8]> {
    let bytes = sample.payload().get(..len);
    bytes.ok_or_else(|| Error::protocol("the peer's sample is shorter than its header says"))
}
