//! One side's messages: those that it sends, and those that it expects.

use std::time::Duration;

use ipc_core::typed::{Codec, Json};

use crate::batch::Batch;
use crate::fault::Fault;
use crate::record::Record;
use crate::series::Series;
use crate::shape::{Receive, Shape, Side, Workload};
use crate::think::Think;

/// One side's messages, and how far it has got.
#[derive(Debug)]
pub struct Traffic {
    pub(crate) side: Side,
    /// What the messages are.
    pub shape: Shape,
    pub(crate) outgoing: Series,
    pub(crate) incoming: Series,
    /// The messages of the JSON workload, which the two series only number.
    outgoing_record: Record<'static>,
    incoming_record: Record<'static>,
    /// Where a message is copied to, or serialised.
    pub(crate) buffer: Vec<u8>,
    /// For a producer that sends in batches.
    pub(crate) batch: Option<Batch>,
    /// For a consumer that works on each message.
    think: Option<Think>,
    /// For a consumer that records when it has checked each message.
    pub(crate) stamps: Option<Vec<u64>>,
    /// The most by which a tick of the timer beside this side has been late.
    pub timer_lateness: Duration,
}

impl Traffic {
    /// Builds the messages of `side`.
    pub fn new(side: Side, shape: Shape) -> Self {
        let pattern = shape.pattern;
        let mut requests = Series::requests(shape.size);
        let mut responses = Series::responses(shape.reply_size());
        if pattern.vary {
            requests.vary(1);
            responses.vary(2);
        }
        let (outgoing, incoming, peer) = match side {
            Side::Producer => (requests, responses, Side::Consumer),
            Side::Consumer => (responses, requests, Side::Producer),
        };
        let record = |sender, series: &Series| match shape.workload {
            Workload::Json => Record::new(sender, series.size()),
            _ => Record::default(),
        };
        let (outgoing_record, incoming_record) = (record(side, &outgoing), record(peer, &incoming));
        // Written, so that its pages are not faulted in while the clock runs.
        let buffer = vec![1; if pattern.receive == Receive::Copy { incoming.size() } else { 0 }];
        let batch = (side == Side::Producer && pattern.batch > 1)
            .then(|| Batch::new(&outgoing, pattern.batch as usize));
        let think =
            (side == Side::Consumer && pattern.think_ns > 0).then(|| Think::new(pattern.think_ns));
        Self {
            side,
            shape,
            outgoing,
            incoming,
            outgoing_record,
            incoming_record,
            buffer,
            batch,
            think,
            stamps: None,
            timer_lateness: Duration::ZERO,
        }
    }

    /// The traffic for a round that starts at `sequence`. It reuses `last` if the shape is the same.
    pub fn prepare(last: &mut Option<Self>, side: Side, shape: Shape, sequence: u32) -> &mut Self {
        last.take_if(|last| last.shape != shape);
        let traffic = last.get_or_insert_with(|| Self::new(side, shape));
        traffic.seek(sequence);
        traffic
    }

    /// The outgoing messages, and the incoming ones.
    #[inline]
    pub fn series(&mut self) -> (&mut Series, &mut Series) {
        (&mut self.outgoing, &mut self.incoming)
    }

    /// Whether a timer ticks beside this side.
    pub fn has_timer(&self) -> bool {
        self.shape.pattern.timer && self.side == Side::Producer
    }

    /// Makes the next exchange the one with this sequence number.
    #[inline]
    pub(crate) fn seek(&mut self, sequence: u32) {
        self.outgoing.seek(sequence);
        self.incoming.seek(sequence);
        if let Some(think) = &mut self.think {
            think.sequence = sequence;
        }
    }

    /// Whether this side has anything to do [after a check](Self::after_check).
    #[inline]
    pub(crate) fn does_more(&self) -> bool {
        self.think.is_some() || self.stamps.is_some()
    }

    /// Notes the time and works on the message that was received, if this side does.
    #[inline(always)]
    pub(crate) fn after_check(&mut self) {
        if let Some(stamps) = &mut self.stamps {
            stamps.push(crate::stamps::now());
        }
        if let Some(think) = &mut self.think {
            think.work();
        }
    }

    /// The next message of the JSON workload.
    pub(crate) fn next_record(&mut self) -> &Record<'static> {
        self.outgoing_record.at(self.outgoing.skip())
    }

    /// Checks `record` against the next message that is due in the JSON workload.
    pub(crate) fn check_record(&mut self, record: &Record<'_>) -> Result<(), Fault> {
        self.incoming_record.check(self.incoming.skip(), record)
    }

    /// Serialises [`next_record`](Self::next_record), for a connection without a typed channel.
    pub(crate) fn next_json(&mut self) -> &[u8] {
        self.buffer.clear();
        let record = self.outgoing_record.at(self.outgoing.skip());
        Json.encode(record, &mut self.buffer).expect("a record has only strings and numbers");
        &self.buffer
    }

    /// Parses the buffer, and checks it as [`check_record`](Self::check_record) does.
    pub(crate) fn check_json_in_buffer(&mut self) -> Result<(), Fault> {
        let record = Json.decode(&self.buffer);
        let record =
            record.map_err(|cause| Fault::Wrong(format!("a message is no record: {cause}")))?;
        self.incoming_record.check(self.incoming.skip(), &record)
    }
}
