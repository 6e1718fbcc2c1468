//! A connection's stream as the two ends that carry frames.

use std::io::IoSlice;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Options, Result};
use ipc_link::stream::{ByteSink, ByteSource, Framed};
use ipc_link::{Controls, MESSAGE, ROOM};
use ipc_sys::unfinished::is_unfinished;
use ipc_wait::{Policy, Waiter};

use crate::keeper::KeptLink;
use crate::link::Link;

/// How long `close` waits for the peer to acknowledge the last messages.
const CLOSE_LINGER: Duration = Duration::from_secs(30);

pub(crate) type QuicStream = Framed<Sink, Source>;

/// Carries messages of at most `limit` bytes over a link whose handshake is done.
pub(crate) fn open(link: Link, limit: usize, options: &Options) -> Result<QuicStream> {
    let owner = Arc::new(KeptLink::new(link)?);
    let waiter = || Waiter::for_kernel(Policy::of(options));
    let sink = Sink { owner: Arc::clone(&owner), waiter: waiter() };
    Ok(Framed::new(sink, Source { owner, waiter: waiter() }, limit))
}

pub(crate) fn controls(stream: &QuicStream) -> Controls {
    stream.sender.sink.owner.link().map(|link| link.wire.controls().build()).unwrap_or_default()
}

/// Closes a stream, and fails if the peer has not taken all that was sent in good time.
pub(crate) fn close(stream: QuicStream) -> Result<()> {
    stream.sender.sink.owner.linger(CLOSE_LINGER)
}

/// The sending direction. Dropping it ends that direction.
#[derive(Debug)]
pub struct Sink {
    owner: Arc<KeptLink>,
    waiter: Waiter,
}

impl ByteSink for Sink {
    fn write(&mut self, parts: &[IoSlice<'_>], deadline: Deadline) -> Result<usize> {
        let link = self.owner.link()?;
        link.wait(&mut self.waiter, deadline, ROOM, |state| state.write(&link.wire, parts))
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.owner.finish(is_unfinished());
    }
}

/// The receiving direction.
#[derive(Debug)]
pub struct Source {
    owner: Arc<KeptLink>,
    waiter: Waiter,
}

impl ByteSource for Source {
    fn read(&mut self, buffer: &mut [u8], deadline: Deadline) -> Result<usize> {
        let link = self.owner.link()?;
        link.wait(&mut self.waiter, deadline, MESSAGE, |state| state.read(&link.wire, buffer))
    }
}
