//! A subscriber's receiving half: taking turns among its publishers, waiting, and handing messages out.

use std::time::Duration;

use ipc_core::half::RecvHalf;
use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Message, Options, Readiness, Result};
use ipc_link::bell::settle;
use ipc_link::trim::{SendBuffers, Trim};
use ipc_link::{MESSAGE, PrivateCopy, is_shortage};
use ipc_sys::coarse_now;
use ipc_sys::fork::Owner;
use ipc_wait::{Attempt, CHECK_EVERY, Policy, Waiter};

use crate::feed::{Feed, Origin};
use crate::feeds::Feeds;
use crate::reader::Found;
use crate::{cpu, rest};

/// How many messages a topic's subscriber takes before it goes on to the next publisher.
const TURN: u32 = 16;
/// A publisher that keeps a feed ready with nothing in it cannot hold a call past its deadline for
/// more than this many looks.
const MOST_EMPTY_LOOKS: u32 = 64;

#[derive(Debug)]
pub(crate) struct Subscribing {
    pub(crate) feeds: Feeds,
    /// The feed that was last looked at, and how many more messages may come with no slow path.
    turn: usize,
    left: u32,
    owner: Owner,
    /// Set for good once a publisher is not trusted. Nothing is then lent from shared memory.
    copies: bool,
    private_copy: PrivateCopy,
    waiter: Waiter,
    /// When the sockets were last checked between two turns, by the coarse clock.
    checked: Duration,
    /// Whose the last message was.
    pub(crate) origin: Option<Origin>,
    /// Whether that is the feed whose turn it is, so that the fast path may go on with it.
    is_in_turn: bool,
}

/// The first of `feeds` that is ready, going round from `turn`.
#[inline(always)]
fn first_ready(feeds: &[Feed], turn: usize) -> Option<usize> {
    if let [feed] = feeds {
        return feed.poll().then_some(0);
    }
    (turn..feeds.len()).chain(0..turn.min(feeds.len())).find(|&index| feeds[index].poll())
}

impl Subscribing {
    pub(crate) fn new(feeds: Feeds, options: &Options) -> Self {
        Self {
            feeds,
            turn: 0,
            left: 0,
            owner: Owner::new(),
            copies: false,
            private_copy: PrivateCopy::new(SendBuffers::default()),
            waiter: Waiter::for_memory(Policy::of(options)),
            checked: coarse_now(),
            origin: None,
            is_in_turn: false,
        }
    }

    /// Lets go of the message that the last call lent. Every use begins with this.
    #[inline(always)]
    pub(crate) fn end_loan(&mut self) {
        if !self.owner.is_here() {
            self.take_over();
        }
        if let Some(feed) = self.feeds.all.get_mut(self.turn) {
            feed.end_loan();
        }
    }

    /// Makes a forked child the owner, so that its drop ends the subscription.
    #[cold]
    fn take_over(&mut self) {
        self.owner.claim();
        self.feeds.take_over();
    }

    /// Ends the last loan, and waits for a message of the feed whose turn it then is.
    #[inline(always)]
    fn find(&mut self, to_keep: bool, deadline: Deadline) -> Result<(&mut Feed, Found)> {
        self.end_loan();
        let in_turn =
            self.feeds.all.get_mut(self.turn).filter(|_| self.is_in_turn && self.left > 0);
        // An error comes again on the slow path.
        let found = match in_turn.map(|feed| feed.look(to_keep)) {
            Some(Ok(Some(found))) => found,
            _ => self.find_slowly(to_keep, deadline)?,
        };
        self.left -= 1;
        if let Err(error) = self.feeds.all[self.turn].reach(&found) {
            return Err(self.cannot_reach(error));
        }
        Ok((&mut self.feeds.all[self.turn], found))
    }

    #[cold]
    fn cannot_reach(&mut self, error: Error) -> Error {
        if !matches!(error, Error::Protocol { .. }) {
            return error;
        }
        self.is_in_turn = false;
        self.feeds.lose(self.turn, error).err().unwrap_or_else(Error::cut_off)
    }

    #[inline(never)]
    fn find_slowly(&mut self, to_keep: bool, deadline: Deadline) -> Result<Found> {
        self.feeds.end.check()?;
        let mut start = self.turn;
        if self.left == 0 {
            start += 1;
            self.next_turn()?;
        }
        let mut empty_looks = 0;
        loop {
            let ready = match first_ready(&self.feeds.all, start) {
                Some(ready) => ready,
                None => self.wait(deadline)?,
            };
            (self.turn, self.is_in_turn) = (ready, false);
            let feed = &mut self.feeds.all[ready];
            let outcome = match feed.look(to_keep) {
                Ok(None) => feed.catch_up().map(|()| None),
                outcome => outcome,
            };
            match outcome {
                Ok(Some(found)) => {
                    self.copies |= !feed.is_trusted;
                    (self.origin, self.is_in_turn) = (Some(feed.origin), true);
                    return Ok(found);
                }
                Ok(None) => (start, empty_looks) = (ready + 1, empty_looks + 1),
                Err(error) => {
                    self.feeds.lose(ready, error)?;
                    // New publishers may have been waiting for that one's last message.
                    self.feeds.check(Deadline::NOW).map(drop).or_else(unless_shortage)?;
                }
            }
            if empty_looks > MOST_EMPTY_LOOKS && deadline.has_passed() {
                return Err(Error::timed_out(MESSAGE));
            }
        }
    }

    /// A subscriber that never has to wait still hears of new publishers.
    fn next_turn(&mut self) -> Result<()> {
        if !self.feeds.is_topic() {
            self.left = u32::MAX;
            return Ok(());
        }
        self.left = TURN;
        let now = coarse_now();
        if now < self.checked + CHECK_EVERY {
            return Ok(());
        }
        self.checked = now;
        // A shortage is reported once there is nothing else to receive.
        self.feeds.check(Deadline::NOW).map(drop).or_else(unless_shortage)
    }

    /// Waits until a feed is ready, and returns which.
    #[inline(always)]
    fn wait(&mut self, deadline: Deadline) -> Result<usize> {
        let Self { feeds, waiter, turn, .. } = self;
        if let Some(feed) = feeds.all.get_mut(*turn).filter(|_| waiter.opening(deadline) > 0) {
            feed.hold_off();
        }
        match waiter.spin(deadline, || first_ready(&feeds.all, *turn)) {
            Some(ready) => Ok(ready),
            None => self.wait_long(deadline),
        }
    }

    #[inline(never)]
    fn wait_long(&mut self, deadline: Deadline) -> Result<usize> {
        let Self { feeds, waiter, turn, .. } = self;
        feeds.all.iter_mut().try_for_each(Feed::retry_wake_up)?;
        let poll = |feeds: &Feeds| first_ready(&feeds.all, *turn);
        let check = |feeds: &mut Feeds, until| {
            match feeds.check(until) {
                Err(error) if !is_shortage(&error) => Err(error),
                // A shortage comes again, and so can wait until there is nothing to receive.
                outcome => settle(outcome.map(drop), poll(feeds)),
            }
        };
        // A call that cannot wait still finds what a new publisher has sent before it.
        if deadline.has_passed() && feeds.has_callers() {
            return check(feeds, Deadline::NOW)?.ok_or(Error::timed_out(MESSAGE));
        }
        let shares_cpu = shares_cpu(&feeds.all);
        let mut rest = feeds.all.iter().filter_map(|feed| rest::asked(feed.ring())).max();
        waiter.wait_on(
            deadline,
            MESSAGE,
            || shares_cpu,
            |attempt, until| match (attempt, rest.take_if(|_| attempt == Attempt::Sleep)) {
                (Attempt::Poll, _) => Ok(poll(feeds)),
                (Attempt::Check, _) => check(feeds, Deadline::NOW),
                (Attempt::Sleep, Some(rest)) => check(feeds, until.within(rest)),
                (Attempt::Sleep, None) => {
                    feeds.all.iter().for_each(|feed| feed.page().subscriber_flag.0.raise());
                    let found = poll(feeds).map_or_else(|| check(feeds, until), |it| Ok(Some(it)));
                    feeds.all.iter().for_each(|feed| feed.page().subscriber_flag.0.lower());
                    found
                }
            },
        )
    }

    /// Lends a private copy of the next message.
    #[inline(never)]
    fn recv_privately(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let mut copy = self.private_copy.take();
        let outcome = copy.receive(deadline, |buffer, until| self.recv_into_by(buffer, until));
        self.private_copy = copy;
        outcome.map(|()| self.private_copy.bytes())
    }
}

fn unless_shortage(error: Error) -> Result<()> {
    if is_shortage(&error) { Ok(()) } else { Err(error) }
}

/// Whether spinning would hold a publisher or another subscriber up.
#[inline]
fn shares_cpu(feeds: &[Feed]) -> Option<bool> {
    feeds.iter().filter_map(Feed::shares_cpu).max()
}

impl RecvHalf for Subscribing {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if self.copies {
            return self.recv_privately(deadline);
        }
        let (feed, found) = self.find(false, deadline)?;
        if !feed.is_trusted {
            // It is found again.
            return self.recv_privately(deadline);
        }
        feed.take(&found, true);
        Ok(self.feeds.all[self.turn].bytes(&found).lend())
    }

    #[inline]
    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        let (feed, found) = self.find(false, deadline)?;
        feed.take_into(&found, buffer)
    }

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        let (feed, found) = self.find(true, deadline)?;
        feed.take_owned(&found)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        self.feeds.all.iter_mut().try_for_each(Feed::retry_wake_up)?;
        self.end_loan();
        let is_ready = |feeds: &Feeds| feeds.all.iter().any(Feed::is_ready);
        // Old wake-ups are taken first, so that this cannot take the one that it asks for.
        if self.feeds.end.check().is_err() || is_ready(&self.feeds) || !self.feeds.drain()? {
            return Ok(Readiness::Ready);
        }
        let spins = self.waiter.never_sleeps();
        let flags = || self.feeds.all.iter().map(|feed| &feed.page().subscriber_flag.0);
        flags().filter(|_| !spins).for_each(|flag| flag.raise());
        if is_ready(&self.feeds) {
            flags().filter(|_| !spins).for_each(|flag| flag.lower());
            return Ok(Readiness::Ready);
        }
        let looks_again = spins && !self.feeds.all.is_empty();
        let until = if looks_again { Deadline::NOW } else { Deadline::NEVER };
        Ok(self.feeds.readiness(until, self.private_copy.trim()))
    }

    #[inline]
    fn ready_hint(&mut self) -> Hint {
        match &self.feeds.all[..] {
            [] => Hint::Unknown,
            feeds if feeds.iter().any(Feed::is_ready) => Hint::Ready,
            feeds => cpu::hint(shares_cpu(feeds)),
        }
    }
}
