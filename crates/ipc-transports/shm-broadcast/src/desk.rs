//! A publisher's *desk*, which owns its sockets. It admits or refuses *newcomers*, which are
//! subscribers that have connected and are not yet admitted, and notices who has gone. Nothing here
//! waits.
//!
//! A newcomer's `connect` may have returned already, so a shortage of descriptors or memory must
//! not cost it a message. While it cannot be admitted, the writer keeps its messages. While its
//! answer cannot be sent, it counts as a subscriber.

use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ipc_core::{Deadline, Error, Options, Result};
use ipc_link::is_shortage;
use ipc_link::rendezvous::{Acceptor, Arrival, Hello};
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{self as sys, Socket};

use crate::handshake::{self, INFO, Request};
use crate::housekeeper::{Housekeeper, Watch};
use crate::layout::{ENDED, Ring, Stamp};
use crate::memory::{Files, ReadOnlyMemory, SharedPage};
use crate::peer::{Owed, Peer, SubscriberId, SubscriberInfo};
use crate::refusals::Refusals;
use crate::report::{Follower, Report};
use crate::roster::{Link, Member, Roster};
use crate::settings::{Delivery, Limits};
use crate::{retry, unless_timed_out};

/// The most newcomers that one call of `serve` answers, so that a flood of them delays no other
/// work.
const ARRIVALS: usize = 128;
/// How often `close` calls `serve` at most. That covers more newcomers than a listening socket
/// queues.
const LAST_ROUNDS: usize = 64;

/// A subscriber that is to be admitted.
#[derive(Debug)]
pub(crate) struct Applicant {
    pub(crate) socket: Arc<Socket>,
    pub(crate) delivery: Delivery,
    pub(crate) sleeps: bool,
    /// Its id in a topic, or 0.
    pub(crate) member: u64,
    /// The time by which its `connect` had returned, or `None` if it was in the topic before the
    /// publisher.
    pub(crate) joined_by: Option<Stamp>,
}

#[derive(Debug)]
pub(crate) struct Desk {
    acceptor: Acceptor<Arrival>,
    pub(crate) roster: Arc<Roster<Arc<Peer>>>,
    /// The writer's memory.
    files: Files,
    memory: ReadOnlyMemory,
    pub(crate) options: Options,
    pub(crate) refusals: Refusals,
    limits: Limits,
    hello: Hello,
    /// How many subscribers it has admitted, and how many of them the housekeeper watches.
    pub(crate) admitted: u64,
    pub(crate) watched: u64,
    /// Whether a newcomer has been admitted or refused since this was cleared.
    pub(crate) has_news: bool,
    /// Whether it has tried to accept a connection since this was cleared, so that the housekeeper
    /// must [follow up](Self::follow_up).
    pub(crate) has_accepted: bool,
    /// A newcomer that was accepted, but could not be admitted because of a shortage.
    stalled: Option<Arrival>,
    /// Newcomers to wake once. While all its subscribers spin, the writer makes no fence, and so
    /// can send one more message before it sees a newcomer that sleeps.
    to_wake: Vec<Arc<Socket>>,
}

impl Desk {
    pub(crate) fn open(
        path: &Path,
        options: &Options,
        limits: Limits,
        files: &Files,
    ) -> Result<Self> {
        let refusals = Refusals::default();
        Ok(Self {
            memory: files.map()?,
            files: files.clone(),
            acceptor: Acceptor::open(&INFO, path, &refusals.collecting(options), Ok)?,
            refusals,
            roster: Arc::new(Roster::new()),
            options: options.clone(),
            limits,
            hello: Hello::new(&INFO, options)?,
            admitted: 0,
            watched: 0,
            has_news: false,
            has_accepted: false,
            stalled: None,
            to_wake: Vec::new(),
        })
    }

    pub(crate) fn ring(&self) -> Ring<'_> {
        self.memory.ring()
    }

    /// Whether somebody may be waiting to be admitted.
    pub(crate) fn has_callers(&self) -> bool {
        self.stalled.is_some()
            || !matches!(sys::wait_for_any(self.acceptor.sockets(), Deadline::NOW), Ok(false))
    }

    /// Forgets the subscribers that are gone, and answers newcomers. Says whether it has answered
    /// all. An error means a shortage, and the newcomer is kept for the next call.
    pub(crate) fn serve(&mut self, housekeeper: &Housekeeper) -> Result<bool> {
        self.forget_the_gone();
        for _ in 0..ARRIVALS {
            match self.answer_next() {
                Ok(true) => {}
                Ok(false) => {
                    housekeeper.renew_spares();
                    return Ok(true);
                }
                Err(_) if housekeeper.free_spares() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(false)
    }

    fn forget_the_gone(&self) {
        let members = self.roster.members();
        let hung_up = Socket::which_have_hung_up(members.iter().map(|it| &*it.link.socket));
        let dead = members.iter().zip(hung_up).filter(|(_, has_hung_up)| *has_hung_up);
        let dead = Vec::from_iter(dead.map(|(member, _)| member.link.id));
        self.roster.forget(|peer| dead.binary_search(&peer.id).is_ok());
    }

    /// Answers one newcomer, and returns whether more may be waiting.
    fn answer_next(&mut self) -> Result<bool> {
        let arrival = match self.stalled.take().filter(|arrival| !arrival.has_left()) {
            Some(arrival) => Some(arrival),
            // With no descriptor free, `accept` fails even if nobody waits.
            None if !self.has_callers() => return Ok(false),
            None => unless_timed_out(self.acceptor.next_by(Deadline::NOW))?,
        };
        self.has_accepted = true;
        // The acceptor gives up after a number of clients that are silent or have left.
        let Some(arrival) = arrival else { return Ok(true) };
        match self.answer(&arrival) {
            Ok(()) => {}
            Err(error) if is_shortage(&error) => {
                self.stalled = Some(arrival);
                return Err(error);
            }
            Err(error) => {
                self.has_news = true;
                self.acceptor.refuse(arrival.socket(), &error.to_string());
                self.refusals.push(error);
            }
        }
        Ok(true)
    }

    fn answer(&mut self, arrival: &Arrival) -> Result<()> {
        let (socket, sleeps) = (Arc::clone(arrival.socket()), arrival.session().peer_sleeps);
        let Request::Subscribe { delivery, joined_by, member } = Request::decode(arrival.detail())?
        else {
            self.send_report(&socket);
            return Ok(());
        };
        self.admit(Applicant { socket, delivery, sleeps, member, joined_by: Some(joined_by) })
    }

    fn send_report(&self, socket: &Socket) {
        let followers = self.roster.members().into_iter().filter(Member::is_subscribed).map(|it| {
            let SubscriberInfo { lag, holds_up, .. } = self.describe(&it);
            Follower { member: it.link.member, lag, holds_up }
        });
        let (sent, memory_size) = (self.ring().newest(), self.files.size());
        let report = Report { sent, memory_size, followers: followers.collect() }.encode();
        let mut hello = self.hello;
        hello.detail = handshake::welcome(0);
        socket.request_buffers(Report::LONGEST);
        // Whoever asked sees a failure as no answer.
        let _ = socket.send(&[&hello.encode(), &*report].map(IoSlice::new), false);
    }

    /// The current subscribers, in the order in which they joined.
    pub(crate) fn subscribers(&self) -> Vec<SubscriberInfo> {
        let members = self.roster.members();
        members.iter().filter(|it| it.is_subscribed()).map(|it| self.describe(it)).collect()
    }

    fn describe(&self, member: &Member<Arc<Peer>>) -> SubscriberInfo {
        let next = self.ring().newest() + 1;
        SubscriberInfo {
            id: member.link.id,
            delivery: member.delivery,
            lag: next - member.read_cursor(next),
            holds_up: self.roster.is_held_up_by(member),
            pid: member.link.pid,
        }
    }

    fn check_limits(&self, members: &[Member<Arc<Peer>>]) -> Result<()> {
        let most = self.limits.max_subscribers;
        let reason = if members.iter().filter(|it| it.is_subscribed()).count() >= most {
            format!("the limit of {most} subscribers is reached; stop one")
        } else if members.len() >= most.saturating_mul(2) {
            "too many former subscribers still hold messages; end them".into()
        } else {
            return Ok(());
        };
        let reason = format!("{reason}, or raise the publisher's `Limits::max_subscribers`");
        Err(Error::io("admit a subscriber", io::Error::other(reason)))
    }

    /// Makes a subscriber of `applicant`, unless it is one already: the two may each have connected
    /// to the other.
    pub(crate) fn admit(&mut self, applicant: Applicant) -> Result<()> {
        let Applicant { socket, delivery, sleeps, member, joined_by } = applicant;
        let members = self.roster.members();
        if member != 0 && members.iter().any(|it| it.link.member == member) {
            return Ok(());
        }
        self.check_limits(&members).or_else(|_| {
            // Somebody may have left just before this newcomer came.
            self.forget_the_gone();
            self.check_limits(&self.roster.members())
        })?;
        let credentials = socket.peer_credentials();
        let is_trusted = self.options.get_trust_peer() || sys::trusts_user(credentials);
        self.files.for_subscriber(is_trusted)?;
        let (page, page_file) = SharedPage::create()?;
        if sleeps && !members.is_empty() && members.iter().all(|it| !it.sleeps) {
            self.to_wake.push(Arc::clone(&socket));
        }
        (self.admitted, self.has_news) = (self.admitted + 1, true);
        let (id, pid) = (SubscriberId(self.admitted), credentials.and_then(|peer| peer.pid));
        let owed = Mutex::default();
        let peer = Arc::new(Peer { page, socket, id, member, pid, is_trusted, owed });
        let is_later = |number| {
            let (stamp, now) = (self.ring().stamp(number), Stamp::of(sys::coarse_now()));
            joined_by.is_none_or(|joined| stamp.unwrap_or(now).is_between(joined, now))
        };
        let (newcomer, mut hello) = (Member::new(Arc::clone(&peer), delivery, sleeps), self.hello);
        let first = self.roster.admit(self.ring(), newcomer, self.limits.retain as u64, is_later);
        if joined_by.is_none() {
            // It was there first, so the messages that are already gone count as missed.
            peer.page.cursor.0.store(1, Relaxed);
        }
        hello.detail = handshake::welcome(first);
        *peer.owed() = Some(Owed::Answer(hello, page_file));
        peer.settle(&self.files);
        Ok(())
    }

    /// For the housekeeper, after [`serve`](Self::serve): watches the sockets, and retries the
    /// writes that the system has refused. Returns how soon to do so again, if at all.
    pub(crate) fn follow_up(&mut self, watch: &Watch<'_>, is_on_timer: bool) -> Option<Duration> {
        let mut is_done = self.acceptor.sockets().try_for_each(|it| watch.input(it)).is_ok();
        let members = self.roster.members();
        let mut unwatched = members.iter().filter(|it| it.link.id.0 > self.watched);
        match unwatched.try_for_each(|it| watch.end(&it.link.socket)) {
            Ok(()) => self.watched = self.admitted,
            Err(_) => is_done = false,
        }
        members.iter().for_each(|it| is_done &= it.link.settle(&self.files));
        if is_on_timer {
            self.to_wake.retain(|socket| crate::wake_up::write_wake_up(socket).is_err());
        }
        (!is_done || !self.to_wake.is_empty()).then_some(retry::PAUSE)
    }

    /// Whether a subscriber's answer could not be sent yet.
    pub(crate) fn owes_answers(&self) -> bool {
        self.roster.members().iter().any(|it| it.link.owed().is_some())
    }

    /// Drops a subscriber, and says whether it was still there.
    pub(crate) fn disconnect(&self, id: SubscriberId) -> bool {
        // Unlike a wake-up, this fails only if the subscriber is gone already.
        let end =
            |peer: Arc<Peer>| rustix::net::shutdown(&*peer.socket, rustix::net::Shutdown::Write);
        self.roster.disconnect(|peer| peer.id == id).map(end).is_some()
    }

    /// Whether every subscriber has taken all that was sent.
    pub(crate) fn is_caught_up(&self) -> bool {
        self.subscribers().iter().all(|it| it.lag == 0)
    }

    /// Whether moving would let the old memory go. A subscriber that does not read would collect it
    /// in its socket, and one that is not trusted could keep it on purpose.
    pub(crate) fn would_free_memory(&self) -> bool {
        self.roster.members().iter().all(|it| it.link.is_trusted() && !it.link.has_yet_to_move())
    }

    /// Has the subscribers follow the writer to other memory.
    pub(crate) fn move_to(&mut self, files: Files, memory: ReadOnlyMemory) {
        (self.files, self.memory) = (files, memory);
        for member in self.roster.members().iter().filter(|it| it.is_subscribed()) {
            member.link.owed().get_or_insert(Owed::Memory);
            member.link.settle(&self.files);
        }
    }

    /// Ends every subscription, also those of newcomers. In a shortage, closing the ended
    /// subscriptions frees the descriptors to admit the next newcomers.
    pub(crate) fn close(mut self, housekeeper: &Housekeeper) {
        // A publisher that panics has not finished, and subscribers take that for a death.
        let (status, files) = (if is_unfinished() { 0 } else { ENDED }, self.files.clone());
        let end = move |member: &Member<Arc<Peer>>| {
            // A subscriber that has yet to get its answer reads its page only afterwards.
            let is_behind = || matches!(*member.link.owed(), Some(Owed::Memory));
            if is_behind() && !member.link.settle(&files) {
                return false;
            }
            member.link.page.status.0.fetch_or(status, Release);
            member.link.settle(&files)
        };
        for _ in 0..LAST_ROUNDS {
            // Newcomers that are never answered see an abrupt end.
            let has_answered_all = matches!(self.serve(housekeeper), Ok(true));
            let mut members = self.roster.forget(|_| true);
            members.retain(|member| !end(member));
            retry::before_exit(members, end.clone());
            self.to_wake.clear();
            if has_answered_all {
                return;
            }
        }
    }
}
