//! The receiving direction.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use ipc_core::{Deadline, Error, Readiness, Result};
use ipc_link::fragment::Piece;
use ipc_link::packets::{PacketReceiver, PacketSource};
use ipc_wait::{Attempt, Policy};

use crate::flow::Tally;
use crate::link::Link;
use crate::packet::{Header, Kind};
use crate::terms::Terms;

pub(crate) type DatagramReceiver = PacketReceiver<DatagramSource, { Header::SIZE }>;

#[derive(Debug)]
pub struct DatagramSource {
    link: Arc<Link>,
    tally: Tally,
    probed: Instant,
    /// The peer's address, while the queue may hold what came before the socket was connected.
    screen: Option<SocketAddr>,
}

impl DatagramSource {
    pub(crate) fn open(link: Arc<Link>, terms: &Terms, policy: Policy) -> DatagramReceiver {
        let tally = Tally::new(terms.our_window, 0);
        // After a failure `screen` stays set, so the first receive tries again and reports.
        let screen = terms.screen.filter(|&peer| link.skip_strangers(peer).unwrap_or(true));
        let largest = tally.largest() - Header::SIZE;
        let source = Self { link, tally, probed: Instant::now(), screen };
        DatagramReceiver::new(source, largest, terms.max_message, policy)
    }
}

impl PacketSource<{ Header::SIZE }> for DatagramSource {
    #[inline]
    fn attempt(
        &mut self,
        attempt: Attempt,
        room: &mut [u8],
        deadline: Deadline,
    ) -> Result<Option<(Piece, usize)>> {
        if let Some(peer) = self.screen {
            self.screen = self.link.skip_strangers(peer)?.then_some(peer);
        }
        let link = &*self.link;
        let mut recv = |attempt| match link.recv(&link.receiving, room, attempt, deadline) {
            // A close sends an end before its port goes.
            Err(Error::Disconnected { .. }) => Err(Error::cut_off()),
            outcome => outcome,
        };
        let mut read = recv(attempt)?;
        if read.is_none() && attempt != Attempt::Poll {
            link.probe(&mut self.probed)?;
            if link.is_gone() {
                read = recv(Attempt::Poll)?;
            }
        }
        let Some((header, len)) = read else { return Ok(None) };
        link.earned.store(self.tally.admit(&header, len)?, Ordering::Relaxed);
        link.granted.store(header.credit, Ordering::Relaxed);
        if header.credit != 0 {
            // It answers something that this side sent, and so came after the socket was connected.
            self.screen = None;
        }
        match header.kind {
            Kind::End => return Err(Error::disconnected()),
            Kind::Abort => return Err(Error::cut_off()),
            // Failing here would lose the piece. The next probe tries again, and reports.
            Kind::Asking => _ = link.report(Kind::Credit),
            Kind::Data | Kind::Credit => {}
        }
        Ok(Some((header.piece, len - Header::SIZE)))
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.link.arm(&self.link.receiving, &mut self.probed)
    }
}

impl Drop for DatagramSource {
    fn drop(&mut self) {
        if self.link.is_owned() {
            // A peer that does not get it learns from the closed port, once both halves are
            // dropped.
            let _ = self.link.report(Kind::End);
        }
    }
}
