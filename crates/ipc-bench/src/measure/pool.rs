//! The open connections of a batch of results.
//!
//! Where a connection's memory happens to lie can decide its speed. So each round gets a new
//! connection and new processes, up to `--connections` for one result. With more rounds than that,
//! each connection serves an equal share of them.

use std::time::Duration;

use ipc_consumer::listen::Call;

use super::broadcast::Broadcast;
use super::clients::ClientsAndServer;
use super::failure::Failure;
use super::job::{Job, Measurement, Participants};
use super::pair_group::PairGroup;
use crate::plan::{Case, Plan};

/// The connections of one batch, each opened when it is first needed.
pub(super) struct Pool<'a> {
    plan: &'a Plan,
    call: Option<Call>,
    open: Vec<Open>,
    /// How many have been opened so far.
    opened: u64,
}

struct Open {
    /// One of the cases that take turns on it.
    case: Case,
    number: u64,
    /// The case of each round that it has had.
    rounds: Vec<Case>,
    participants: Result<Box<dyn Participants>, Failure>,
}

/// The connection on which a round will run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reservation {
    /// It differs for each connection of a batch.
    pub(super) connection: u64,
    /// The case has had no round on it yet.
    pub(super) is_first: bool,
    /// It was opened for this round.
    pub(super) is_new: bool,
}

impl<'a> Pool<'a> {
    pub(super) fn new(plan: &'a Plan, call: Option<Call>) -> Self {
        Self { plan, call, open: Vec::new(), opened: 0 }
    }

    /// Finds the next round of `case` a connection on which it has had fewer than `share` rounds.
    pub(super) fn reserve(&mut self, case: Case, share: u64) -> Result<Reservation, Failure> {
        let opened = self.opened;
        let rounds =
            |open: &Open| open.rounds.iter().filter(|&&other| other == case).count() as u64;
        let mut index = self.find_or_open(case);
        if rounds(&self.open[index]) >= share {
            self.open.swap_remove(index).participants?.close(self.plan.timeout)?;
            index = self.find_or_open(case);
        }
        let open = &mut self.open[index];
        let is_first = rounds(open) == 0;
        open.rounds.push(case);
        Ok(Reservation { connection: open.number, is_first, is_new: self.opened > opened })
    }

    fn find_or_open(&mut self, case: Case) -> usize {
        let found = self.open.iter().position(|open| open.case.shares_connections_with(&case));
        found.unwrap_or_else(|| {
            let participants = self.connect(case);
            self.open.push(Open { case, number: self.opened, rounds: Vec::new(), participants });
            self.opened += 1;
            self.open.len() - 1
        })
    }

    fn connect(&self, case: Case) -> Result<Box<dyn Participants>, Failure> {
        Ok(if case.is_broadcast() {
            Box::new(Broadcast::open(case, self.plan)?)
        } else if case.has_server() {
            Box::new(ClientsAndServer::open(case, self.plan)?)
        } else {
            Box::new(PairGroup::open(case, &self.plan.pairs, self.call.as_ref())?)
        })
    }

    /// Runs `job` on the connection of `case`. After a failure, the next job gets a new one.
    pub(super) fn run(
        &mut self,
        case: Case,
        job: Job,
        patience: Duration,
    ) -> Result<Measurement, Failure> {
        let index = self.find_or_open(case);
        let open = &mut self.open[index];
        let participants = open.participants.as_mut().map_err(|failure| failure.clone())?;
        participants.run(job, patience).inspect_err(|failure| match self.call {
            // Nobody will start another consumer.
            Some(_) => self.open[index].participants = Err(failure.clone()),
            None => drop(self.open.swap_remove(index)),
        })
    }

    /// Whether a consumer that the user started is a debug build.
    pub(super) fn has_debug_consumer(&self) -> bool {
        let mut all = self.open.iter().flat_map(|open| &open.participants);
        all.any(|participants| participants.has_debug_consumer())
    }
}
