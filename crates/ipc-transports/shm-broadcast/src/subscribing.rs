//! A subscriber's receiving half: taking turns among its publishers, waiting, and handing messages
//! out.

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

use crate::feed::{Feed, Origin, Quick};
use crate::feeds::Feeds;
use crate::reader::Found;
use crate::{cpu, rest};

/// How many messages a topic's subscriber takes before it goes on to the next publisher.
const TURN: u32 = 16;
/// A publisher that keeps a feed ready with nothing in it cannot hold a call past its deadline for
/// more than this many polls.
const MOST_EMPTY_LOOKS: u32 = 64;

#[derive(Debug)]
pub(crate) struct Subscribing {
    pub(crate) feeds: Feeds,
    /// The index of the feed whose turn it is, and how many more messages may be taken before the
    /// turn ends.
    turn: usize,
    left: u32,
    owner: Owner,
    /// Set for good once a publisher is not trusted. Nothing is then lent from shared memory.
    copies: bool,
    private_copy: PrivateCopy,
    waiter: Waiter,
    /// When the sockets were last checked between two turns, by the coarse clock.
    checked: Duration,
    /// The publisher of the last message.
    pub(crate) origin: Option<Origin>,
    /// Whether the last message was lent by the feed whose turn it is, so that the next receive may
    /// use the fast path.
    is_quick: bool,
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
            is_quick: false,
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
        self.is_quick = false;
        let mut looks = 0;
        let found = loop {
            let in_turn = self.feeds.all.get_mut(self.turn).filter(|_| self.left > 0);
            match in_turn.map_or(Ok(None), |feed| feed.look(to_keep)) {
                Ok(Some(found)) => break found,
                Ok(None) => self.find_ready(deadline, looks)?,
                Err(error) => self.lose(error)?,
            }
            looks = looks.saturating_add(1);
        };
        self.left -= 1;
        if let Err(error) = self.feeds.all[self.turn].reach(&found) {
            return Err(self.cannot_reach(error));
        }
        let feed = &mut self.feeds.all[self.turn];
        self.origin = Some(feed.origin);
        Ok((feed, found))
    }

    #[cold]
    fn cannot_reach(&mut self, error: Error) -> Error {
        if !matches!(error, Error::Protocol { .. }) {
            return error;
        }

        self.lose(error).err().unwrap_or_else(Error::cut_off)
    }

    /// Deals with an error of the feed whose turn it is. A topic goes on with the others.
    #[cold]
    fn lose(&mut self, error: Error) -> Result<()> {
        self.feeds.lose(self.turn, error).inspect_err(|_| self.left = 0)?;
        // New publishers may have been waiting for that one's last message.
        self.feeds.check_in_passing()
    }

    /// Waits until a feed is ready, and gives it the turn. `looks` counts this call's polls that
    /// found nothing.
    #[inline(never)]
    fn find_ready(&mut self, deadline: Deadline, looks: u32) -> Result<()> {
        self.feeds.end.check()?;
        if looks > MOST_EMPTY_LOOKS && deadline.has_passed() {
            return Err(Error::timed_out(MESSAGE));
        }
        let Self { feeds, turn, left, .. } = self;
        let has_looked = *left > 0 && *turn < feeds.all.len();
        if has_looked && feeds.all[*turn].has_news() {
            let outcome = feeds.all[*turn].catch_up();
            // It goes last, so that a publisher which always has news starves no other.
            let start = outcome.map(|()| 1).or_else(|error| self.lose(error).map(|()| 0))?;
            self.turn = first_ready(&self.feeds.all, self.turn + start).unwrap_or(self.turn);
            return Ok(());
        }
        if *left == 0 {
            self.next_turn()?;
        }
        // Polling again at once would take the cache line from a publisher that is writing it.
        let has_others = !has_looked || self.feeds.all.len() > 1;
        self.turn = match has_others.then(|| first_ready(&self.feeds.all, self.turn + 1)).flatten()
        {
            Some(ready) => ready,
            None => self.wait(deadline)?,
        };
        Ok(())
    }

    /// Starts a turn. In a topic it also checks the sockets now and then, so that a subscriber
    /// which never has to wait still finds new publishers.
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
        self.feeds.check_in_passing()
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
                // A shortage will recur, so it is reported only once there is nothing to receive.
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

    #[inline(never)]
    fn recv_after_spin(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.is_quick = false;
        self.turn = self.wait_long(deadline)?;
        self.recv_slowly(deadline)
    }

    /// The slow path of a receive: waits for a message of any feed, and lends it.
    #[inline(never)]
    fn recv_slowly(&mut self, deadline: Deadline) -> Result<&[u8]> {
        if self.copies {
            return self.recv_privately(deadline);
        }
        let (feed, found) = self.find(false, deadline)?;
        if !feed.is_trusted {
            self.copies = true;
            // The message was not taken, so this finds it again.
            return self.recv_privately(deadline);
        }
        feed.take(&found, true);
        self.is_quick = true;
        Ok(self.feeds.all[self.turn].bytes(&found).lend())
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

/// Whether spinning would hold a publisher or another subscriber up.
#[inline]
fn shares_cpu(feeds: &[Feed]) -> Option<bool> {
    feeds.iter().filter_map(Feed::shares_cpu).max()
}

impl RecvHalf for Subscribing {
    #[inline(always)]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let (turn, is_alone) = (self.turn, self.feeds.all.len() == 1);
        let is_usual = self.is_quick && self.left > 0 && self.owner.is_here();
        if let Some(feed) = self.feeds.all.get_mut(turn).filter(|_| is_usual) {
            match feed.take_quickly(is_alone.then_some(&mut self.waiter), deadline) {
                Quick::Taken(found) => {
                    self.left -= 1;
                    return Ok(self.feeds.all[turn].bytes(&found).lend());
                }
                Quick::Nothing => {}
                Quick::SpunInVain => return self.recv_after_spin(deadline),
            }
        }
        self.recv_slowly(deadline)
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
        // Old wake-ups are read first, so that this read cannot consume the one that is about to be
        // requested.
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
