//! The publisher's sockets: admitting newcomers, waking sleepers and noticing deaths.

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Interest, Options, Readiness, Result};
use ipc_transport_support::rendezvous::{Acceptor, Arrival};
use ipc_transport_support::sys::{self, InputSelector, Socket};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{Shutdown, shutdown};

use crate::cpu;
use crate::handshake::{self, CHECK_EVERY, INFO, Welcome};
use crate::layout::Page;
use crate::memory::{SharedPage, WritableMemory};
use crate::settings::{Delivery, Limits};
use crate::wake_up::write_wake_up;
use crate::writer::{Link, Writer};

/// The most newcomers that one check takes. It is more than a listening socket queues, and keeps
/// a flood of them from holding the publisher for ever.
const MOST_ARRIVALS: usize = 8192;
/// How soon a waiting publisher tries again to accept a newcomer after the system has refused.
const ACCEPT_RETRY: Duration = Duration::from_millis(20);
/// The longest single sleep, which every system's timeout type can hold.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Names a subscriber for [`Publisher::disconnect`](crate::Publisher::disconnect). A publisher
/// counts its subscribers from 1, and uses no number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriberId(pub u64);

/// A subscriber, as [`Publisher::subscribers`](crate::Publisher::subscribers) lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubscriberInfo {
    /// Its name for [`Publisher::disconnect`](crate::Publisher::disconnect).
    pub id: SubscriberId,
    /// What it asked for.
    pub delivery: Delivery,
    /// How many messages were sent after the last one that it received, or since it joined.
    pub lag: u64,
    /// The process that connected, where the system tells.
    pub pid: Option<u32>,
}

/// The publisher's end of one subscription.
#[derive(Debug)]
pub(crate) struct Peer {
    page: SharedPage,
    socket: Arc<Socket>,
    pub(crate) id: SubscriberId,
}

impl Peer {
    #[cfg(target_os = "linux")]
    pub(crate) fn pid(&self) -> Option<u32> {
        let credentials = rustix::net::sockopt::socket_peercred(&*self.socket).ok()?;
        credentials.pid.as_raw_nonzero().get().try_into().ok()
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn pid(&self) -> Option<u32> {
        None
    }

    /// Takes the wake-ups that have come, and says whether the socket has ended.
    fn has_ended(&self) -> bool {
        let read = self.socket.recv(&mut [0; 64], false);
        matches!(read, Ok(Some(0)) | Err(Error::Disconnected { .. }))
    }
}

impl Link for Peer {
    #[inline(always)]
    fn page(&self) -> &Page {
        &self.page
    }

    fn wake(&self) -> Result<()> {
        write_wake_up(&self.socket)
    }
}

/// The listening socket, and the subscribers that came through it.
#[derive(Debug)]
pub(crate) struct Audience {
    acceptor: Acceptor<Arrival>,
    pub(crate) writer: Writer<Peer>,
    limits: Limits,
    options: Options,
    admitted: u64,
    /// When the next [`check`](Self::check) is due, by the coarse clock.
    next_check: Duration,
    /// Why newcomers could not be accepted. Those that are queued have missed messages by now, so
    /// they are refused.
    accept_failure: Option<String>,
    /// For an event loop that waits for room, and the subscribers whose sockets it watches.
    selector: Option<InputSelector>,
    selected: HashSet<SubscriberId>,
}

impl Audience {
    pub(crate) fn open(path: &Path, options: &Options, limits: Limits) -> Result<Self> {
        Ok(Self {
            acceptor: Acceptor::open(&INFO, path, options, Ok)?,
            writer: Writer::new(limits, crate::memory::pool_start(limits.slots())),
            limits,
            options: options.clone(),
            admitted: 0,
            next_check: Duration::ZERO,
            accept_failure: None,
            selector: None,
            selected: HashSet::new(),
        })
    }

    #[inline(always)]
    pub(crate) fn check_is_due(&self) -> bool {
        sys::coarse_now() >= self.next_check
    }

    /// Sleeps until a socket has input or `deadline` passes. Then it forgets the subscribers that
    /// are gone, and admits newcomers, whose `first` message is the next one or the newest.
    #[inline(never)]
    pub(crate) fn check(
        &mut self,
        memory: &WritableMemory,
        first: u64,
        deadline: Deadline,
    ) -> Result<()> {
        let now = sys::coarse_now();
        if self.poll(deadline)? || self.accept_failure.is_some() {
            self.admit_all(memory, first)?;
        }
        if now >= self.next_check {
            self.next_check = now + CHECK_EVERY;
            cpu::announce(memory.ring(), self.writer.members().iter().map(|it| it.link.page()));
        }
        Ok(())
    }

    /// Drops a subscriber, and says whether it was still there.
    pub(crate) fn disconnect(&mut self, id: SubscriberId) -> bool {
        let members = self.writer.members();
        let Some(index) = members.iter().position(|it| it.link.id == id) else { return false };
        let socket = Arc::clone(&members[index].link.socket);
        self.writer.disconnect(index);
        // Unlike a wake-up, this fails only if the subscriber is gone already.
        let _ = shutdown(&*socket, Shutdown::Write);
        true
    }

    /// What an event loop sleeps on until a newcomer waits for an answer.
    pub(crate) fn arm_for_newcomers(&mut self) -> Result<Readiness<'_>> {
        match self.accept_failure {
            Some(_) => Ok(Readiness::wait_until(Deadline::after(ACCEPT_RETRY))),
            None => self.acceptor.arm_next(),
        }
    }

    /// What an event loop sleeps on until there is room. The slowest subscriber changes and the
    /// descriptor must not, so it is a selector, to which each one is added when it first matters.
    pub(crate) fn arm_for_room(
        &mut self,
        memory: &WritableMemory,
        spins: bool,
    ) -> Result<Readiness<'_>> {
        self.writer.retry_wake_ups()?;
        self.selector.as_mut().map_or(Ok(()), InputSelector::clear)?;
        self.check(memory, self.writer.next(), Deadline::NOW)?;
        let ring = memory.ring();
        let has_room = if spins { self.writer.reclaim(ring) } else { self.writer.arm(ring) };
        let slowest = self.writer.slowest().map(|member| &member.link);
        let Some(slowest) = slowest.filter(|peer| !has_room && !sys::has_input(&peer.socket))
        else {
            return Ok(Readiness::Ready);
        };
        if let Some(selector) =
            self.selector.as_ref().filter(|_| !self.selected.contains(&slowest.id))
        {
            selector.add(&slowest.socket)?;
        }
        let selector =
            self.selector.take().map_or_else(|| InputSelector::watching(&slowest.socket), Ok)?;
        let selector = self.selector.insert(selector);
        if self.selected.insert(slowest.id) {
            self.selected.retain(|&id| self.writer.links().any(|peer| peer.id == id));
        }
        let until = Readiness::wait_until(if spins { Deadline::NOW } else { Deadline::NEVER });
        Ok(until.or(sys::borrow(selector), Interest::Recv))
    }

    /// Forgets the subscribers that are gone, and says whether a newcomer may be waiting.
    fn poll(&mut self, deadline: Deadline) -> Result<bool> {
        let accepting = self.accept_failure.is_none();
        let deadline = if accepting { deadline } else { deadline.within(ACCEPT_RETRY) };
        let peers = self.writer.links().map(|peer| &*peer.socket);
        let sockets = peers.chain(self.acceptor.sockets().filter(|_| accepting));
        let mut set = Vec::from_iter(sockets.map(|socket| PollFd::new(socket, PollFlags::IN)));
        let timeout = deadline.remaining().unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
        let outcome = poll(&mut set, Timespec::try_from(timeout).ok().as_ref());
        // After a signal nothing is known, so every socket is asked.
        let interrupted = sys::retry("wait for subscribers", outcome)?.is_none();
        let mut has_input = set.iter().map(|entry| interrupted || !entry.revents().is_empty());
        let asked = self.writer.links().zip(&mut has_input);
        let ended = asked.filter(|(peer, has_input)| *has_input && peer.has_ended());
        let dead = Vec::from_iter(ended.map(|(peer, _)| peer.id));
        let knocked = has_input.any(|has_input| has_input);
        drop(set);
        self.writer.forget(|peer| dead.contains(&peer.id));
        Ok(knocked)
    }

    fn admit_all(&mut self, memory: &WritableMemory, first: u64) -> Result<()> {
        for _ in 0..MOST_ARRIVALS {
            match self.acceptor.next_by(Deadline::NOW) {
                Ok(arrival) => {
                    if self.refusal().is_some() {
                        // Somebody may have left just before this newcomer came.
                        self.poll(Deadline::NOW)?;
                    }
                    let socket = Arc::clone(arrival.socket());
                    if let Err(reason) = self.admit(arrival, memory, first) {
                        self.acceptor.refuse(&socket, &reason);
                        let refusal = Error::io("admit a subscriber", io::Error::other(reason));
                        self.options.report_refusal(&refusal);
                    }
                }
                // One call passes over only so many clients that are silent or have left.
                Err(Error::TimedOut { .. }) if self.acceptor.sockets().any(sys::has_input) => {}
                Err(Error::TimedOut { .. }) => {
                    self.accept_failure = None;
                    break;
                }
                Err(error) => {
                    self.accept_failure = Some(error.to_string());
                    break;
                }
            }
        }
        Ok(())
    }

    /// Why a newcomer cannot join now.
    fn refusal(&self) -> Option<String> {
        let most = self.limits.max_subscribers;
        let remedy = "or raise the publisher's `Limits::max_subscribers`";
        if self.writer.members().len() >= most {
            Some(format!("the limit of {most} subscribers is reached; stop one, {remedy}"))
        } else if self.writer.links().count() >= most.saturating_mul(2) {
            Some(format!("too many former subscribers still hold messages; end them, {remedy}"))
        } else {
            self.accept_failure.clone()
        }
    }

    fn admit(
        &mut self,
        arrival: Arrival,
        memory: &WritableMemory,
        first: u64,
    ) -> Result<(), String> {
        let delivery = handshake::requested(arrival.detail())
            .ok_or("it does not know this kind of delivery; update the publisher")?;
        self.refusal().map_or(Ok(()), Err)?;
        let (page, page_file) = SharedPage::create().map_err(|error| error.to_string())?;
        let detail = Welcome { first, slots: self.limits.slots() }.encode();
        let session = match arrival.welcome(detail, &[memory.read_only(), sys::borrow(&page_file)])
        {
            // It gave up while it waited, which is no refusal.
            Err(Error::Disconnected { .. }) => return Ok(()),
            outcome => outcome.map_err(|error| error.to_string())?,
        };
        self.admitted += 1;
        let peer = Peer { page, socket: session.socket, id: SubscriberId(self.admitted) };
        self.writer.admit(peer, delivery, session.peer_sleeps, first);
        Ok(())
    }
}
