//! The receiving direction.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use ipc_core::half::RecvHalf;
use ipc_core::{Deadline, Error, Result, Wait};
use ipc_transport_support::MESSAGE;
use ipc_transport_support::fragment::{Piece, Reassembler};
use ipc_transport_support::wait::{Attempt, Waiter};

use crate::flow::Tally;
use crate::handshake::Terms;
use crate::link::Link;
use crate::packet::{Header, Kind};

#[derive(Debug)]
pub(crate) struct Inbound {
    source: Source,
    reassembler: Reassembler,
    capacity: usize,
    waiter: Waiter,
}

#[derive(Debug)]
struct Source {
    link: Arc<Link>,
    tally: Tally,
    probed: Instant,
    /// The peer's address, while the queue may hold what came before the socket was connected.
    screen: Option<SocketAddr>,
    ended: bool,
}

impl Inbound {
    pub(crate) fn new(link: Arc<Link>, terms: &Terms, wait: Wait) -> Self {
        let tally = Tally::new(terms.our_window, 0);
        let screen = terms.screen.filter(|&peer| link.skip_strangers(peer).unwrap_or(true));
        Self {
            // One byte more than is allowed shows a datagram that was cut off.
            capacity: terms.max_message.min(tally.largest() - Header::SIZE) + 1,
            source: Source { link, tally, probed: Instant::now(), screen, ended: false },
            reassembler: Reassembler::new(terms.max_message),
            waiter: Waiter::for_kernel(wait),
        }
    }
}

impl RecvHalf for Inbound {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let Self { source, reassembler, capacity, waiter } = self;
        let message = reassembler.gather::<{ Header::SIZE }>(*capacity, deadline, |room| {
            waiter.wait(deadline, MESSAGE, |attempt| source.attempt(attempt, room, deadline))
        })?;
        waiter.saw_size(message.len());
        Ok(message)
    }
}

impl Source {
    #[inline]
    fn attempt(
        &mut self,
        attempt: Attempt,
        room: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(Piece, usize)>> {
        if self.ended {
            return Err(Error::disconnected());
        }
        if let Some(peer) = self.screen {
            self.screen = self.link.skip_strangers(peer)?.then_some(peer);
        }
        let link = &*self.link;
        let mut read = link.recv(&link.receiving, room, attempt, deadline)?;
        if read.is_none() && attempt != Attempt::Poll {
            link.probe(&mut self.probed)?;
            if link.is_gone() {
                read = link.recv(&link.receiving, room, Attempt::Poll, deadline)?;
            }
        }
        let Some((header, len)) = read else { return Ok(None) };
        link.earned.store(self.tally.admit(&header, len)?, Ordering::Relaxed);
        link.granted.store(header.credit, Ordering::Relaxed);
        if header.credit != 0 {
            // It answers something that this side sent, and so came after the socket was connected.
            self.screen = None;
        }
        if header.kind == Kind::End {
            self.ended = true;
            return Err(Error::disconnected());
        }
        if header.kind == Kind::Asking {
            // Failing here would lose the piece. The next probe tries again, and reports.
            let _ = link.report(Kind::Credit);
        }
        Ok(Some((header.piece, len - Header::SIZE)))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let _ = self.link.report(Kind::End);
    }
}
