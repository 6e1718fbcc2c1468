//! Turning signals back into messages.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures_core::Stream;
use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Result};
use ipc_transport_support::ReadBudget;
use ipc_transport_support::burst::{self, SendBuffers, Trim};
use ipc_transport_support::fragment::{Progress, Reassembler};
use ipc_transport_support::stream::{ByteSource, SocketSource};
use zbus::message::Body;
use zbus::{Message, MessageStream};

use crate::executor::Executor;
use crate::reader::SocketReader;
use crate::signal;

/// Reads after which a receive looks at the clock even though bytes keep coming.
const UNTIMED_READS: u32 = 16;

#[derive(Debug)]
pub(crate) struct SignalReceiver {
    signals: MessageStream,
    executor: Executor,
    reader: SocketReader,
    source: SocketSource,
    /// What zbus made of the last read.
    arrived: VecDeque<Message>,
    /// Why zbus has stopped reading.
    failure: Option<String>,
    reassembler: Reassembler,
    send_buffers: SendBuffers,
    /// The signal that the last message was lent from.
    lent: Option<Body>,
}

impl SignalReceiver {
    pub(crate) fn new(
        signals: MessageStream,
        executor: Executor,
        reader: SocketReader,
        source: SocketSource,
        send_buffers: SendBuffers,
        limit: usize,
    ) -> Self {
        let (arrived, reassembler) = (VecDeque::new(), Reassembler::new(limit));
        let (failure, lent) = (None, None);
        Self {
            signals,
            executor,
            reader,
            source,
            arrived,
            failure,
            reassembler,
            send_buffers,
            lent,
        }
    }

    /// Waits for bytes, and runs zbus until it has used them up.
    fn read(&mut self, deadline: Deadline) -> Result<()> {
        let Self { signals, executor, reader, source, arrived, failure, .. } = self;
        if let Some(failure) = failure {
            return Err(signal::malformed(failure));
        }
        reader.refill(source, deadline)?;
        *failure = executor.run(async {
            reader.resume();
            poll_fn(|context| {
                while let Poll::Ready(next) = Pin::new(&mut *signals).poll_next(context) {
                    match next {
                        Some(Ok(signal)) => arrived.push_back(signal),
                        Some(Err(cause)) => return Poll::Ready(Some(cause.to_string())),
                        None => return Poll::Ready(Some("zbus stopped reading".into())),
                    }
                }
                reader.poll_starved(context).map(|()| None)
            })
            .await
        })?;
        Ok(())
    }

    /// Waits for a message. Returns its signal's body and its place in there, or `None` if it came
    /// in pieces, which the reassembler has.
    fn next_message(&mut self, deadline: Deadline) -> Result<Option<(Body, Range<usize>)>> {
        let mut budget = ReadBudget::new(UNTIMED_READS, deadline);
        loop {
            let Some(signal) = self.arrived.pop_front() else {
                budget.check()?;
                self.read(deadline)?;
                continue;
            };
            let body = signal.body();
            let Some((piece, bytes)) = signal::decode(&body)? else { continue };
            self.source.saw_size(piece.total as usize);
            match self.reassembler.accept(piece, bytes)? {
                Progress::Partial => {}
                Progress::Complete => return Ok(None),
                Progress::Whole => {
                    let (start, len) =
                        (bytes.as_ptr().addr() - body.data().as_ptr().addr(), bytes.len());
                    return Ok(Some((body, start..start + len)));
                }
            }
        }
    }
}

impl RecvHalf for SignalReceiver {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.lent = None;
        Ok(match burst::wait(self, deadline, Self::next_message)? {
            Some((body, place)) => &self.lent.insert(body).data()[place],
            None => self.reassembler.message(),
        })
    }
}

impl Trim for SignalReceiver {
    fn trim(&mut self) -> Option<Duration> {
        (&mut self.reassembler, &mut self.send_buffers).trim()
    }
}
