//! The *reception*: how the publisher's own thread uses its [`Station`]. A send waits for the
//! station's lock only if it has to do work that the housekeeper has not done in time.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use ipc_core::{Deadline, Error, Interest, Options, Readiness, Result};
use ipc_sys::fork::{self, Owner};
use ipc_sys::{self as sys, Doorbell};

use crate::desk::Desk;
use crate::housekeeper::{Chore, Enlisted, Housekeeper};
use crate::memory::WritableMemory;
use crate::outlet::{LARGE, Outlet};
use crate::peer::{Peer, SubscriberInfo};
use crate::roster::Roster;
use crate::settings::Limits;
use crate::station::Station;
use crate::topic::Invitations;

#[derive(Debug)]
pub(crate) struct Reception {
    pub(crate) owner: Owner,
    pub(crate) station: Arc<Station>,
    roster: Arc<Roster<Arc<Peer>>>,
    enlisted: Enlisted,
}

fn enlist(housekeeper: Arc<Housekeeper>, station: &Arc<Station>) -> Enlisted {
    let chore: Arc<dyn Chore> = station.clone();
    Enlisted::new(housekeeper, Arc::downgrade(&chore))
}

impl Reception {
    /// Listens at `path` for the publisher with this `id`. For a topic's publisher, `invite` then
    /// admits the subscribers that are already there.
    pub(crate) fn open(
        id: u64,
        path: &Path,
        options: &Options,
        limits: Limits,
        invite: impl FnOnce(&mut Desk) -> Result<Option<Invitations>>,
    ) -> Result<(Outlet, Self)> {
        let housekeeper = Housekeeper::get()?;
        let memory = WritableMemory::create(id, limits.slots(0), 0)?;
        let mut desk = Desk::open(path, options, limits, memory.files())?;
        let invitations = invite(&mut desk)?;
        desk.refusals.take().iter().for_each(|refusal| options.report_refusal(refusal));
        let (outlet, roster) = (Outlet::new(memory, limits, &desk), Arc::clone(&desk.roster));
        let station = Arc::new(Station::new(desk, invitations, &housekeeper, *fork::hold_off()));
        let enlisted = enlist(housekeeper, &station);
        Ok((outlet, Self { owner: Owner::new(), station, roster, enlisted }))
    }

    /// Notes that this process uses the publisher. After a fork, that decides which process owns
    /// it.
    pub(crate) fn note_use(&mut self, outlet: &Outlet) -> Result<()> {
        if !self.owner.is_here() {
            self.take_over(outlet)?;
        }
        let forks = *fork::hold_off();
        if self.station.forks.load(Relaxed) != forks {
            self.station.forks.store(forks, Relaxed);
            // The housekeeper deals with a shortage.
            let _ = self.serve();
            self.enlisted.poke();
        }
        Ok(())
    }

    /// Makes a forked child the owner, and tells its parent's housekeeper through the memory.
    #[cold]
    fn take_over(&mut self, outlet: &Outlet) -> Result<()> {
        let housekeeper = Housekeeper::get()?;
        self.station.with(|office| {
            (office.housekeeper, office.desk.watched) = (Arc::downgrade(&housekeeper), 0);
            let facts = &outlet.memory.ring().header.facts.0;
            facts.inherited.store(office.desk.admitted, Relaxed);
            office.takeovers = facts.takeovers.fetch_add(1, Release) + 1;
        });
        self.owner.claim();
        self.station.forks.store(*fork::hold_off(), Relaxed);
        self.enlisted.wake_parent();
        self.enlisted = enlist(housekeeper, &self.station);
        // The housekeeper deals with a shortage.
        let _ = self.serve();
        Ok(())
    }

    /// Answers newcomers on this thread. Watching their sockets is left to the housekeeper.
    fn serve(&self) -> Result<bool> {
        self.station.with(|office| {
            let outcome = self.station.serve(office, &self.enlisted.housekeeper);
            if office.desk.has_accepted {
                self.enlisted.poke();
            }
            outcome
        })
    }

    /// The current subscribers. This clears `has_news`, which the next newcomer sets again.
    pub(crate) fn subscribers(&self) -> Vec<SubscriberInfo> {
        // A shortage is reported once it holds a send up.
        let _ = self.serve();
        self.station.with(|office| {
            office.desk.has_news = false;
            office.desk.subscribers()
        })
    }

    /// What an event loop sleeps on until a newcomer has been admitted or refused.
    pub(crate) fn arm_for_news(&self) -> Result<Readiness<'_>> {
        let doorbell = match self.station.doorbell.get() {
            Some(doorbell) => doorbell,
            None => Doorbell::new().map(|new| self.station.doorbell.get_or_init(|| new))?,
        };
        doorbell.clear();
        if self.station.with(|office| office.desk.has_news) {
            return Ok(Readiness::Ready);
        }
        Ok(Readiness::wait_for(sys::borrow(doorbell), Interest::Recv))
    }

    /// Frees what nobody needs, and says whether there is room.
    #[inline]
    pub(crate) fn reclaim(&self, outlet: &mut Outlet) -> bool {
        outlet.writer.follow_roster();
        if outlet.should_grow() && self.owner.is_here() {
            self.station.with(|office| outlet.grow(&mut office.desk));
            self.enlisted.poke();
        }
        if !self.station.may_be_late() {
            outlet.writer.release_newcomers();
        }
        outlet.writer.reclaim(outlet.memory.ring())
    }

    /// [`reclaim`](Self::reclaim), which also answers newcomers if only they hold the writer up. It
    /// fails if they cannot be admitted, since waiting would not make room.
    pub(crate) fn find_room(&self, outlet: &mut Outlet) -> Result<bool> {
        if self.reclaim(outlet) || outlet.writer.slowest().is_some() {
            return Ok(outlet.writer.has_room());
        }
        self.serve()?;
        Ok(self.reclaim(outlet))
    }

    /// Sleeps until `peer` writes or ends, or `deadline` passes. Says whether it has done either.
    pub(crate) fn listen_to(&self, peer: &Peer, deadline: Deadline) -> Result<bool> {
        match peer.socket.recv_by(&mut [0; 64], deadline) {
            Ok(Some(0)) | Err(Error::Disconnected { .. }) => {
                self.roster.forget(|it| it.id == peer.id);
                Ok(true)
            }
            outcome => outcome.map(|read| read.is_some()),
        }
    }

    /// Leaves an outlet with much memory where the housekeeper can trim it.
    #[inline]
    pub(crate) fn shelve(&self, outlet: Box<Outlet>) {
        let is_settled = self.station.is_settled.load(Relaxed);
        let was_large = self.station.shelved_size.load(Relaxed) > LARGE;
        self.station.shelved_size.store(outlet.memory.size(), Relaxed);
        self.station.shelf.put(outlet);
        if (!was_large || is_settled) && self.owner.is_here() {
            self.station.is_settled.store(false, Relaxed);
            self.enlisted.poke();
        }
    }

    #[inline(never)]
    pub(crate) fn take_from_shelf(&self) -> Box<Outlet> {
        let after_trim = || self.station.with(|_| self.station.shelf.take());
        self.station.shelf.take().or_else(after_trim).expect("the outlet is on the shelf")
    }

    /// After a send, does what the housekeeper has not: it answers newcomers whose time is up,
    /// since the process may end next, and trims an outlet that is seldom on the shelf.
    pub(crate) fn catch_up(&self, outlet: &mut Outlet) {
        // A shortage is reported once it holds a send up.
        let _ = (self.owner.is_here() && self.station.may_be_late()).then(|| self.serve());
        if self.station.trim_is_due.load(Relaxed) && self.owner.is_here() {
            self.station.trim_is_due.store(false, Relaxed);
            self.station.with(|office| outlet.trim(&mut office.desk));
            self.station.shelved_size.store(outlet.memory.size(), Relaxed);
            self.enlisted.poke();
        }
    }

    /// Ends every subscription, unless this is a forked child's unused copy.
    pub(crate) fn close(&mut self, outlet: Option<Box<Outlet>>) {
        if !self.owner.is_here() {
            return;
        }
        let office = self.station.lock().take();
        drop((outlet, self.station.shelf.take()));
        if let Some(office) = office {
            office.desk.close(&self.enlisted.housekeeper);
        }
    }
}
