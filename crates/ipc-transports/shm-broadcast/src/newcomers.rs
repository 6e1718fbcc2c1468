//! Admitting or refusing those who have connected.
//!
//! A newcomer's `connect` has returned, so a shortage must not cost it a message. While it cannot
//! be admitted, the writer keeps its messages. While its answer cannot be sent, because this user
//! has too many descriptors in flight, it counts as a subscriber, and a thread keeps trying.

use std::io;
use std::iter;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Weak};

use ipc_core::{Deadline, Error, Options, Result};
use ipc_link::is_shortage;
use ipc_link::rendezvous::{Acceptor, Arrival};
use ipc_sys::{self as sys, Socket};

use crate::handshake::{self, INFO, Welcome};
use crate::memory::{SharedPage, WritableMemory};
use crate::peer::{self, Peer, SubscriberId};
use crate::settings::Limits;
use crate::writer::Writer;
use crate::{retry, unless_timed_out};

/// The most newcomers that one check takes. It is more than a listening socket queues, and keeps
/// a flood of them from holding the publisher for ever.
const MOST_ARRIVALS: usize = 8192;

#[derive(Debug)]
pub(crate) struct Newcomers {
    pub(crate) acceptor: Acceptor<Arrival>,
    limits: Limits,
    options: Options,
    admitted: u64,
    /// One that was accepted, and for which no page could be made.
    stalled: Option<Arrival>,
    /// Two descriptors to close in a shortage, which is as many as an admission needs.
    spares: Option<(Socket, Socket)>,
}

impl Newcomers {
    pub(crate) fn listen(path: &Path, options: &Options, limits: Limits) -> Result<Self> {
        Ok(Self {
            spares: Some(Socket::pair()?),
            acceptor: Acceptor::open(&INFO, path, options, Ok)?,
            limits,
            options: options.clone(),
            admitted: 0,
            stalled: None,
        })
    }

    /// Answers all who wait. After an error, the writer keeps the messages from `first` on for the rest.
    pub(crate) fn admit_all(
        &mut self,
        writer: &mut Writer<Peer>,
        memory: &WritableMemory,
        first: u64,
    ) -> Result<()> {
        let first = writer.keep_for_newcomers(first);
        for _ in 0..MOST_ARRIVALS {
            match self.admit_next(writer, memory, first) {
                Ok(true) => {}
                Ok(false) => break,
                Err(_) if self.spares.take().is_some() => {}
                Err(error) => return Err(error),
            }
        }
        writer.stop_keeping_for_newcomers();
        self.spares = self.spares.take().or_else(|| Socket::pair().ok());
        Ok(())
    }

    /// Says whether more may be waiting. An error loses nobody.
    fn admit_next(
        &mut self,
        writer: &mut Writer<Peer>,
        memory: &WritableMemory,
        first: u64,
    ) -> Result<bool> {
        let arrival = match self.stalled.take().filter(|arrival| !arrival.has_left()) {
            Some(arrival) => Some(arrival),
            // With no descriptor free, `accept` fails even if nobody waits.
            None if !sys::wait_for_any(self.acceptor.sockets(), Deadline::NOW)? => {
                return Ok(false);
            }
            None => unless_timed_out(self.acceptor.next_by(Deadline::NOW))?,
        };
        // One call passes over only so many clients that are silent or have left.
        let Some(arrival) = arrival else { return Ok(true) };
        if self.check_limits(writer).is_err() {
            // Somebody may have left just before this newcomer came. If that is unknown, nobody has.
            let _ = peer::watch(writer, iter::empty(), Deadline::NOW);
        }
        let arrival = Arc::new(arrival);
        match self.admit(&arrival, writer, memory, first) {
            // It may have given up while it waited, which is no refusal.
            Ok(()) | Err(Error::Disconnected { .. }) => {}
            Err(error) if is_shortage(&error) => {
                self.stalled = Arc::into_inner(arrival);
                return Err(error);
            }
            Err(error) => {
                self.acceptor.refuse(arrival.socket(), &error.to_string());
                self.options.report_refusal(&error);
            }
        }
        Ok(true)
    }

    fn check_limits(&self, writer: &Writer<Peer>) -> Result<()> {
        let most = self.limits.max_subscribers;
        let reason = if writer.members().len() >= most {
            format!("the limit of {most} subscribers is reached; stop one")
        } else if writer.links().count() >= most.saturating_mul(2) {
            "too many former subscribers still hold messages; end them".into()
        } else {
            return Ok(());
        };
        Err(refusal(&format!("{reason}, or raise the publisher's `Limits::max_subscribers`")))
    }

    fn admit(
        &mut self,
        arrival: &Arc<Arrival>,
        writer: &mut Writer<Peer>,
        memory: &WritableMemory,
        first: u64,
    ) -> Result<()> {
        let delivery = handshake::requested(arrival.detail()).ok_or_else(|| {
            refusal("it does not know this kind of delivery; update the publisher")
        })?;
        self.check_limits(writer)?;
        let file = Arc::clone(memory.for_subscriber(arrival.trusts_peer())?);
        let (page, page_file) = SharedPage::create()?;
        let detail = Welcome { first, slots: self.limits.slots() }.encode();
        let newcomer = Arc::clone(arrival);
        let answer = move || newcomer.answer(detail, &[file.as_fd(), page_file.as_fd()]);
        let unanswered = match answer() {
            Err(error) if is_shortage(&error) => {
                retry::in_background(move || !answer().is_err_and(|error| is_shortage(&error)))
                    .map_err(|_| error)?;
                Arc::downgrade(arrival)
            }
            outcome => outcome.map(|()| Weak::new())?,
        };
        self.admitted += 1;
        let session = arrival.session();
        let pid = session.controls.clone().build().credentials.and_then(|peer| peer.pid);
        let (socket, id) = (Arc::clone(&session.socket), SubscriberId(self.admitted));
        let peer = Peer { page, socket, id, pid, unanswered };
        writer.admit(peer, delivery, session.peer_sleeps, first);
        Ok(())
    }
}

fn refusal(reason: &str) -> Error {
    Error::io("admit a subscriber", io::Error::other(reason))
}
