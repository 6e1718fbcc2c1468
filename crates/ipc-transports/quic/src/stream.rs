//! A connection's stream as the two ends that carry frames, and the end of its life.

use std::io::IoSlice;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ipc_core::{Deadline, Error, Options, Result, Wait};
use ipc_transport_support::stream::{ByteSink, ByteSource, Framed};
use ipc_transport_support::wait::Waiter;
use ipc_transport_support::{Controls, MESSAGE, ROOM};

use crate::link::Link;

/// How long `close` waits for the peer to acknowledge the last messages.
const CLOSE_LINGER: Duration = Duration::from_secs(30);

pub(crate) type QuicStream = Framed<Sink, Source>;

/// Carries messages of at most `limit` bytes over a link whose handshake is done.
pub(crate) fn open(link: Link, limit: usize, options: &Options) -> Result<QuicStream> {
    let link = Arc::new(link);
    let kept = Arc::clone(&link);
    let keeper = thread::Builder::new()
        .name("ipc-quic".into())
        .spawn(move || kept.keep())
        .map_err(|cause| Error::io("start a thread for QUIC", cause))?;
    let owner = Arc::new(Owner { link, keeper: Some(keeper) });
    let waiter = || Waiter::for_kernel(options.get_wait());
    let sink = Sink { owner: Arc::clone(&owner), waiter: waiter() };
    Ok(Framed::new(sink, Source { owner, waiter: waiter() }, limit))
}

pub(crate) fn controls(stream: &QuicStream) -> Controls {
    stream.sender.sink.owner.link.wire.controls().build()
}

/// Closes a stream, and fails if the peer has not taken all that was sent in good time.
pub(crate) fn close(stream: QuicStream) -> Result<()> {
    stream.sender.sink.owner.linger(CLOSE_LINGER)
}

/// The link of both halves, which closes when the second is dropped.
#[derive(Debug)]
struct Owner {
    link: Arc<Link>,
    keeper: Option<JoinHandle<()>>,
}

impl Owner {
    fn finish(&self) {
        self.link.lock().machine.finish(|datagram| self.link.wire.send(datagram));
    }

    /// Waits until the peer has acknowledged the end of the stream, or has left.
    fn linger(&self, most: Duration) -> Result<()> {
        self.finish();
        let (waiter, deadline) = (&mut Waiter::for_kernel(Wait::Block), Deadline::after(most));
        self.link.wait(waiter, deadline, "the peer to take the last messages", |state| {
            Ok((state.machine.is_delivered() || state.check().is_err()).then_some(()))
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let reach = self.link.lock().machine.reach;
        // Only `close` has a caller to tell that time ran out.
        let _ = self.linger(reach.linger());
        self.link.lock().machine.close(None, |datagram| self.link.wire.send(datagram));
        if let Some(keeper) = self.keeper.take() {
            self.link.stop(keeper.thread());
            // A panic there has been printed, and a drop must not raise another.
            let _ = keeper.join();
        }
    }
}

/// The sending direction. Dropping it ends that direction.
#[derive(Debug)]
pub(crate) struct Sink {
    owner: Arc<Owner>,
    waiter: Waiter,
}

impl ByteSink for Sink {
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize> {
        let link = &*self.owner.link;
        link.wait(&mut self.waiter, deadline, ROOM, |state| state.write(&link.wire, parts))
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.owner.finish();
    }
}

/// The receiving direction.
#[derive(Debug)]
pub(crate) struct Source {
    owner: Arc<Owner>,
    waiter: Waiter,
}

impl ByteSource for Source {
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        let link = &*self.owner.link;
        link.wait(&mut self.waiter, deadline, MESSAGE, |state| state.read(&link.wire, buffer))
    }

    fn saw_size(&mut self, size: usize) {
        self.waiter.saw_size(size);
    }
}
