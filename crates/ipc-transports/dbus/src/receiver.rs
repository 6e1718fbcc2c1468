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
use ipc_link::fragment::{Progress, Reassembler};
use ipc_link::stream::SocketSource;
use ipc_link::trim::{self, SendBuffers, Trim};
use ipc_link::{ReadBudget, StickyEnd};
use ipc_sys::SharedBytes;
use zbus::message::Body;
use zbus::{Message, MessageStream};

use crate::executor::Executor;
use crate::reader::SocketReader;
use crate::signal;

/// After this many reads, a receive checks its deadline even though bytes keep coming.
const UNTIMED_READS: u32 = 16;

#[derive(Debug)]
pub struct SignalReceiver {
    signals: MessageStream,
    executor: Executor,
    reader: SocketReader,
    source: SocketSource,
    /// The signals that zbus parsed from the last read.
    arrived: VecDeque<Message>,
    /// Why zbus has stopped reading.
    failure: Option<String>,
    reassembler: Reassembler,
    send_buffers: SendBuffers,
    /// The body of the last message's signal, and the message's range in it. `None` if the
    /// reassembler has the message.
    whole: Option<(Body, Range<usize>)>,
    /// An aligned copy of that message to lend, since D-Bus aligns an array's bytes only to 4.
    aligned: Vec<u8>,
    /// Whether that message has yet to be taken.
    has_message: bool,
    end: StickyEnd,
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
        Self {
            signals,
            executor,
            reader,
            source,
            arrived,
            failure: None,
            reassembler,
            send_buffers,
            whole: None,
            aligned: Vec::new(),
            has_message: false,
            end: StickyEnd::default(),
        }
    }

    /// Waits for bytes, and runs zbus until it has used them up.
    fn read(&mut self, deadline: Deadline) -> Result<()> {
        let Self { signals, executor, reader, source, arrived, failure, reassembler, end, .. } =
            self;
        if let Some(failure) = failure {
            return Err(signal::malformed(failure));
        }
        end.check()?;
        reader.refill(source, deadline).map_err(|error| {
            end.note(error, reader.is_within_signal() || reassembler.is_within_message())
        })?;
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

    /// Waits for a message. Returns its signal's body and the message's range in it, or `None` if
    /// it came in pieces, which the reassembler has.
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
            // With no memory for the piece, the next call tries it again.
            let accepted = self.reassembler.accept(piece, bytes);
            match accepted.inspect_err(|_| self.arrived.push_front(signal))? {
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

    /// Waits for a message, unless the last one has yet to be taken.
    fn wait(&mut self, deadline: Deadline) -> Result<()> {
        if !self.has_message {
            self.whole = None;
            self.whole = trim::wait(self, deadline, Self::next_message)?;
            self.has_message = true;
        }
        Ok(())
    }

    fn message(&self) -> &[u8] {
        match &self.whole {
            Some((body, place)) => &body.data()[place.clone()],
            None => self.reassembler.message(),
        }
    }
}

impl RecvHalf for SignalReceiver {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.wait(deadline)?;
        if let Some((body, place)) = &self.whole {
            SharedBytes::from(&body.data()[place.clone()]).copy_into(&mut self.aligned)?;
        }
        self.has_message = false;
        Ok(if self.whole.is_some() { &self.aligned } else { self.reassembler.message() })
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.wait(deadline)?;
        SharedBytes::from(self.message()).copy_into(buffer)?;
        self.has_message = false;
        Ok(())
    }
}

impl Trim for SignalReceiver {
    fn trim(&mut self) -> Option<Duration> {
        (&mut self.reassembler, &mut self.send_buffers).trim()
    }
}
