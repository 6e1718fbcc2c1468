//! A subscriber's publishers: connecting to them, reading their sockets, and removing those that
//! end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Error, Interest, Options, Readiness, Result};
use ipc_link::rendezvous::make_room;
use ipc_link::{StickyEnd, is_shortage};
use ipc_sys::{self as sys, Socket};

use crate::feed::{Feed, Origin};
use crate::joining::Joining;
use crate::settings::Delivery;
use crate::topic::Door;

/// The most publishers that one check accepts from a topic's [`Door`].
const ARRIVALS: usize = 64;

/// Where a subscriber's publishers come from.
#[derive(Debug)]
pub(crate) enum Source {
    /// A single publisher, whose end also ends the subscriber. The socket stays open for an event
    /// loop.
    Path(Arc<Socket>),
    Topic(Box<Door>),
}

#[derive(Debug)]
pub(crate) struct Feeds {
    pub(crate) all: Vec<Feed>,
    joining: VecDeque<Joining>,
    source: Source,
    pub(crate) end: StickyEnd,
    pub(crate) delivery: Delivery,
    options: Options,
    /// How many messages were missed from the feeds that have ended, and whether one of their
    /// publishers dropped this subscriber.
    missed: u64,
    was_dropped: bool,
}

impl Feeds {
    /// `joining` holds the publishers to which the subscriber has sent its hello.
    pub(crate) fn new(
        source: Source,
        joining: Vec<Joining>,
        delivery: Delivery,
        options: &Options,
    ) -> Self {
        Self {
            all: Vec::new(),
            joining: joining.into(),
            source,
            end: StickyEnd::default(),
            delivery,
            options: options.clone(),
            missed: 0,
            was_dropped: false,
        }
    }

    pub(crate) fn is_topic(&self) -> bool {
        matches!(self.source, Source::Topic(_))
    }

    pub(crate) fn missed(&self) -> u64 {
        self.all.iter().map(Feed::missed).fold(self.missed, u64::saturating_add)
    }

    pub(crate) fn was_dropped(&self) -> bool {
        self.was_dropped || self.all.iter().any(Feed::was_dropped)
    }

    pub(crate) fn origins(&self) -> Vec<Origin> {
        self.all.iter().filter(|feed| !feed.is_gone).map(|feed| feed.origin).collect()
    }

    /// The socket of a publisher that has yet to answer.
    pub(crate) fn unanswered(&self) -> Option<&Socket> {
        self.joining.front().map(|joining| &**joining.socket())
    }

    /// Whether a publisher may be waiting to become a feed. On a topic that takes a system call.
    pub(crate) fn has_callers(&self) -> bool {
        let is_called = |door: &Door| door.retry_in().is_some() || sys::has_input(door.socket());
        !self.joining.is_empty() || matches!(&self.source, Source::Topic(door) if is_called(door))
    }

    /// Makes a forked child the owner.
    pub(crate) fn take_over(&self) {
        self.all.iter().for_each(Feed::take_over);
        self.sockets().for_each(|socket| _ = sys::borrow(socket));
    }

    /// The door comes first, so that a poll which shows a new publisher also shows the end of the
    /// publisher that it replaces.
    fn sockets(&self) -> impl Iterator<Item = &Socket> {
        let door = match &self.source {
            Source::Topic(door) => Some(door.socket()),
            Source::Path(_) => None,
        };
        let feeds = self.all.iter().map(|feed| &*feed.socket);
        door.into_iter().chain(feeds).chain(self.joining.iter().map(|it| &**it.socket()))
    }

    /// Deals with a feed's `error`. A topic goes on without that publisher, and reports the error
    /// unless the publisher has simply ended.
    pub(crate) fn lose(&mut self, index: usize, error: Error) -> Result<()> {
        if is_shortage(&error) || !self.is_topic() {
            return Err(self.end.note(error, false));
        }
        let feed = self.all.remove(index);
        self.missed = self.missed.saturating_add(feed.missed());
        self.was_dropped |= feed.was_dropped();
        let has_ended = matches!(error, Error::Disconnected { .. }) && !feed.was_dropped();
        if has_ended { Ok(()) } else { Err(error) }
    }

    /// Makes feeds of the publishers that have answered. See [`Feed::join`] for `is_prompt`.
    pub(crate) fn hear_answers(&mut self, is_prompt: bool) -> Result<()> {
        let mut index = 0;
        while let Some(joining) = self.joining.get_mut(index) {
            match joining.advance(self.delivery, &self.options, is_prompt) {
                Ok(None) => index += 1,
                Ok(Some(mut feed)) => {
                    self.joining.remove(index);
                    // This shows whether it has ended already. After an error it is ready to try
                    // again.
                    let _ = feed.drain();
                    self.all.push(feed);
                }
                Err(error) if is_shortage(&error) => return Err(error),
                Err(error) => {
                    let has_asked = self.joining.remove(index).is_some_and(|it| it.has_asked);
                    self.fail_to_join(error, has_asked)?;
                }
            }
        }
        Ok(())
    }

    fn fail_to_join(&mut self, error: Error, has_asked: bool) -> Result<()> {
        let has_ended = matches!(error, Error::Disconnected { .. });
        if let Source::Path(socket) = &self.source {
            // The publisher must not wait for a subscriber that has failed.
            socket.shut_down();
            // A publisher that closes in order answers first, so an end with no answer is abrupt.
            let end = self.end.note(Error::cut_off(), false);
            return Err(if has_ended { end } else { error });
        }
        if has_asked && !has_ended {
            return Err(error);
        }
        if !has_ended {
            self.options.report_refusal(&error);
        }
        Ok(())
    }

    /// Sleeps until a socket has input or `deadline` passes, and deals with what has come. Nothing
    /// may be lent. It says whether any had input.
    pub(crate) fn check(&mut self, deadline: Deadline) -> Result<bool> {
        if let (Source::Path(_), [feed]) = (&self.source, &mut self.all[..]) {
            return feed.listen(deadline);
        }
        let mut deadline = deadline;
        if let Source::Topic(door) = &mut self.source {
            door.ask(self.delivery, &self.options, &mut self.joining)?;
            deadline = door.retry_in().map_or(deadline, |pause| deadline.within(pause));
        }
        let is_stalled = self.joining.iter().any(Joining::is_stalled);
        let has_input = sys::which_have_input(
            self.sockets(),
            if is_stalled { Deadline::NOW } else { deadline },
        )?;
        let (door, others) = has_input.split_at(usize::from(self.is_topic()));
        for (feed, _) in self.all.iter_mut().zip(others).filter(|(_, has_input)| **has_input) {
            // After an error the feed is ready, and the next receive reports that.
            let _ = if door == [true] { feed.drain() } else { feed.listen(Deadline::NOW) };
        }
        self.hear_answers(false)?;
        if door == [true] {
            self.answer_door()?;
        }
        Ok(has_input.contains(&true))
    }

    /// [`check`](Self::check) with no wait. A shortage is reported once there is nothing else to
    /// receive.
    pub(crate) fn check_in_passing(&mut self) -> Result<()> {
        match self.check(Deadline::NOW) {
            Err(error) if !is_shortage(&error) => Err(error),
            _ => Ok(()),
        }
    }

    /// Accepts new publishers, but only once the last messages of the ended ones have been
    /// received. So a restarted publisher's messages come in order, and any number that have come
    /// and gone need the descriptors of only one at a time.
    fn answer_door(&mut self) -> Result<()> {
        for _ in 0..ARRIVALS {
            let Source::Topic(door) = &self.source else { break };
            if self.all.iter().any(|feed| feed.is_gone) || !sys::has_input(door.socket()) {
                break;
            }
            let Some(socket) = door.accept()? else { break };
            self.joining.push_back(Joining::expect(socket, &self.options)?);
            self.hear_answers(false)?;
            let is_in_use =
                |it: &Joining| it.has_asked || it.is_stalled() || sys::has_input(it.socket());
            make_room(&mut self.joining, &self.options, |it| it.since, is_in_use);
        }
        Ok(())
    }

    /// For an event loop: empties the sockets, and says whether a receive has nothing to do there.
    pub(crate) fn drain(&mut self) -> Result<bool> {
        let Source::Topic(door) = &mut self.source else {
            return match self.all.first_mut() {
                Some(feed) => feed.drain(),
                None => Ok(!self
                    .joining
                    .iter()
                    .any(|it| it.is_stalled() || sys::has_input(it.socket()))),
            };
        };
        let feeds = self.all.iter().map(|feed| &*feed.socket);
        door.select(feeds.chain(self.joining.iter().map(|it| &**it.socket())))?;
        if door.retry_in() == Some(Duration::ZERO) || self.joining.iter().any(Joining::is_stalled) {
            return Ok(false);
        }
        let has_input = sys::which_have_input(self.sockets(), Deadline::NOW)?;
        let (of_feeds, of_joining) = has_input[1..].split_at(self.all.len());
        let mut is_quiet = !has_input[0] && !of_joining.contains(&true);
        for (feed, _) in self.all.iter_mut().zip(of_feeds).filter(|(_, has_input)| **has_input) {
            // After an error the feed is ready, and the next receive reports that.
            is_quiet &= feed.drain().unwrap_or(false);
        }
        Ok(is_quiet)
    }

    /// What an event loop sleeps on after [`drain`](Self::drain).
    pub(crate) fn readiness(&self, until: Deadline, recheck_in: Option<Duration>) -> Readiness<'_> {
        let wait = Readiness::wait_until(until).recheck_in(recheck_in);
        match &self.source {
            Source::Path(socket) => wait.or(sys::borrow(&**socket), Interest::Recv),
            Source::Topic(door) => door.add_to(wait),
        }
    }
}
