//! The publisher's sockets: admitting newcomers, waking sleepers and noticing deaths.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::{Deadline, Interest, Options, Readiness, Result};
use ipc_sys::fork::Owner;
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{self as sys, InputSelector};
use rustix::net::{Shutdown, shutdown};

use crate::handshake::CHECK_EVERY;
use crate::memory::{WritableMemory, pool_start};
use crate::newcomers::Newcomers;
use crate::peer::{self, Peer, SubscriberId};
use crate::settings::Limits;
use crate::writer::{Link, Writer};
use crate::{cpu, retry};

/// The listening socket, and the subscribers that came through it.
#[derive(Debug)]
pub(crate) struct Subscribers {
    newcomers: Newcomers,
    pub(crate) writer: Writer<Peer>,
    owner: Owner,
    /// When the next [`check`](Self::check) is due, by the coarse clock.
    next_check: Duration,
    /// For an event loop that waits for room, and the subscribers whose sockets it watches.
    selector: Option<InputSelector>,
    selected: HashSet<SubscriberId>,
}

impl Subscribers {
    pub(crate) fn open(path: &Path, options: &Options, limits: Limits) -> Result<Self> {
        Ok(Self {
            newcomers: Newcomers::listen(path, options, limits)?,
            writer: Writer::new(limits, pool_start(limits.slots())),
            owner: Owner::new(),
            next_check: Duration::ZERO,
            selector: None,
            selected: HashSet::new(),
        })
    }

    #[inline(always)]
    pub(crate) fn check_is_due(&self) -> bool {
        sys::coarse_now() >= self.next_check || !self.owner.is_here()
    }

    /// Makes a forked child the owner. It lacks the threads that answer newcomers, so it drops those.
    fn take_over(&mut self) {
        if self.owner.is_here() {
            return;
        }
        self.owner.claim();
        let unanswered = self.writer.links().filter(|peer| peer.unanswered.strong_count() > 0);
        for id in Vec::from_iter(unanswered.map(|peer| peer.id)) {
            self.drop_subscriber(id);
        }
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
        self.take_over();
        let (now, is_short) = (sys::coarse_now(), self.writer.keeps_for_newcomers());
        let deadline = if is_short { deadline.within(retry::PAUSE) } else { deadline };
        let listening = self.newcomers.acceptor.sockets().filter(|_| !is_short);
        let knocked = peer::watch(&mut self.writer, listening, deadline);
        if is_short || !matches!(knocked, Ok(false)) {
            // A shortage is reported once it holds a send up.
            let _ = self.newcomers.admit_all(&mut self.writer, memory, first);
        }
        knocked?;
        if now >= self.next_check {
            self.next_check = now + CHECK_EVERY;
            cpu::announce(memory.ring(), self.writer.members().iter().map(|it| it.link.page()));
        }
        Ok(())
    }

    /// Says whether there is room. Fails if the backlog is full for newcomers that still cannot be
    /// admitted, since no wait would end that.
    pub(crate) fn find_room(&mut self, memory: &WritableMemory) -> Result<bool> {
        if !self.writer.reclaim(memory.ring()) && self.writer.slowest().is_none() {
            let next = self.writer.next();
            self.newcomers.admit_all(&mut self.writer, memory, next)?;
            self.writer.reclaim(memory.ring());
        }
        Ok(self.writer.has_room())
    }

    /// Drops a subscriber, and says whether it was still there.
    pub(crate) fn disconnect(&mut self, id: SubscriberId) -> bool {
        self.take_over();
        self.drop_subscriber(id)
    }

    fn drop_subscriber(&mut self, id: SubscriberId) -> bool {
        let members = self.writer.members();
        let Some(index) = members.iter().position(|it| it.link.id == id) else { return false };
        let socket = Arc::clone(&members[index].link.socket);
        self.writer.disconnect(index);
        // Unlike a wake-up, this fails only if the subscriber is gone already.
        let _ = shutdown(&*socket, Shutdown::Write);
        true
    }

    /// Ends every subscription, also those of newcomers. Each that ends frees a descriptor for one.
    pub(crate) fn close(&mut self, memory: &WritableMemory) {
        if !self.owner.is_here() {
            return;
        }
        let next = self.writer.next();
        // This also takes over the sockets that a forked child has not used yet.
        let _ = self.check(memory, next, Deadline::NOW);
        loop {
            // A publisher that panics has not finished, and subscribers take that for a death.
            if !is_unfinished() {
                self.writer.end();
            }
            retry::delay_exit(self.writer.links().map(|peer| &peer.unanswered));
            let has_freed_some = self.writer.links().next().is_some();
            self.writer.forget(|_| true);
            if !(has_freed_some && self.writer.keeps_for_newcomers()) {
                return;
            }
            // Those that are left out find an abrupt end.
            let _ = self.newcomers.admit_all(&mut self.writer, memory, next);
        }
    }

    /// What an event loop sleeps on until a newcomer waits for an answer.
    pub(crate) fn arm_for_newcomers(&mut self) -> Result<Readiness<'_>> {
        self.take_over();
        if self.writer.keeps_for_newcomers() {
            return Ok(Readiness::wait_until(Deadline::after(retry::PAUSE)));
        }
        self.newcomers.acceptor.arm_next()
    }

    /// What an event loop sleeps on until there is room. The slowest subscriber changes and the
    /// descriptor must not, so it is a selector, to which each one is added when it first matters.
    pub(crate) fn arm_for_room(
        &mut self,
        memory: &WritableMemory,
        spins: bool,
    ) -> Result<Readiness<'_>> {
        self.take_over();
        self.writer.retry_wake_ups()?;
        self.selector.as_mut().map_or(Ok(()), InputSelector::clear)?;
        self.check(memory, self.writer.next(), Deadline::NOW)?;
        let has_room = self.find_room(memory)? || !spins && self.writer.arm(memory.ring());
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
}
