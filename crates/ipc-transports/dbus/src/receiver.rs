//! Turning signals back into messages.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use futures_core::Stream;
use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Result};
use ipc_transport_support::Overtime;
use ipc_transport_support::fragment::{Progress, Reassembler};
use ipc_transport_support::stream::{ByteSource, SocketSource};
use zbus::message::Body;
use zbus::{Message, MessageStream};

use crate::executor::Executor;
use crate::inlet::Inlet;
use crate::signal;

/// Reads after which a receive looks at the clock even though bytes keep coming.
const UNTIMED_READS: u32 = 16;

#[derive(Debug)]
pub(crate) struct SignalReceiver {
    signals: MessageStream,
    executor: Executor,
    inlet: Inlet,
    source: SocketSource,
    /// What zbus made of the last read.
    arrived: VecDeque<Message>,
    /// Why zbus has stopped reading.
    failure: Option<String>,
    reassembler: Reassembler,
    /// The signal that the last message was lent from.
    lent: Option<Body>,
}

impl SignalReceiver {
    pub(crate) fn new(
        signals: MessageStream,
        executor: Executor,
        inlet: Inlet,
        source: SocketSource,
        limit: usize,
    ) -> Self {
        let (arrived, reassembler) = (VecDeque::new(), Reassembler::new(limit));
        Self { signals, executor, inlet, source, arrived, failure: None, reassembler, lent: None }
    }

    /// Waits for bytes, and runs zbus until it has used them up.
    fn read(&mut self, deadline: Deadline) -> Result<()> {
        let Self { signals, executor, inlet, source, arrived, failure, .. } = self;
        if let Some(failure) = failure {
            return Err(signal::malformed(failure));
        }
        inlet.refill(source, deadline)?;
        *failure = executor.run(async {
            inlet.resume();
            poll_fn(|context| {
                while let Poll::Ready(next) = Pin::new(&mut *signals).poll_next(context) {
                    match next {
                        Some(Ok(signal)) => arrived.push_back(signal),
                        Some(Err(cause)) => return Poll::Ready(Some(cause.to_string())),
                        None => return Poll::Ready(Some("zbus stopped reading".into())),
                    }
                }
                inlet.poll_starved(context).map(|()| None)
            })
            .await
        })?;
        Ok(())
    }
}

impl RecvHalf for SignalReceiver {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.lent = None;
        let mut overtime = Overtime::new(UNTIMED_READS, deadline);
        loop {
            let Some(signal) = self.arrived.pop_front() else {
                overtime.check()?;
                self.read(deadline)?;
                continue;
            };
            let body = signal.body();
            let Some((piece, bytes)) = signal::decode(&body)? else { continue };
            self.source.saw_size(piece.total as usize);
            match self.reassembler.accept(piece, bytes)? {
                Progress::Partial => {}
                Progress::Complete => return Ok(self.reassembler.message()),
                Progress::Whole => {
                    let (start, len) =
                        (bytes.as_ptr().addr() - body.data().as_ptr().addr(), bytes.len());
                    return Ok(&self.lent.insert(body).data()[start..start + len]);
                }
            }
        }
    }
}
