//! A producer thread and its consumer process, watched from outside.
//!
//! The timed loop has no deadline, because one would cost it clock readings or system calls. So it
//! runs on a thread of its own, and the thread that waits for it deals with a hang.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use ipc_consumer::Fault;
use ipc_consumer::listen::Call;

use super::barrier::StartBarrier;
use super::failure::{self, Failure, GRACE, OPENING};
use super::job::Job;
use super::link::{Link, Peer, pin};
use super::producer::{Outcome, Producer};
use crate::cores::Pair;
use crate::plan::Case;

const CONSUMER: &str = "the consumer";

/// An open connection that runs rounds on request. Both sides sleep in between.
#[derive(Debug)]
pub struct RunningPair {
    jobs: Option<Sender<(Job, Option<Arc<StartBarrier>>)>>,
    outcomes: Receiver<Result<Outcome, Fault>>,
    peer: Peer,
}

impl RunningPair {
    /// Starts a consumer for `case`, or connects to that of `call`.
    pub fn open(case: Case, cores: Pair, call: Option<Call>) -> Result<Self, Failure> {
        let (jobs, pending) = mpsc::channel::<(Job, Option<Arc<StartBarrier>>)>();
        let (done, outcomes) = mpsc::channel();
        let (opened, opening) = mpsc::channel();
        let produce = move || {
            pin(case.form(), cores.producer);

            // A send below fails only if the pair has given up, and then nobody wants the news.
            let mut producer = match Link::open(case, cores, call) {
                Ok((link, peer)) => {
                    let _ = opened.send(Ok(peer));
                    Producer::new(link)
                }
                Err(fault) => return drop(opened.send(Err(fault))),
            };
            for (job, barrier) in pending {
                let _ = done.send(producer.run(job, barrier.as_deref()));
            }
        };
        let started = thread::Builder::new().name(case.subject.name().into()).spawn(produce);
        started.map_err(|cause| Failure::Failed(format!("cannot start a thread: {cause}")))?;
        let peer = failure::await_answer(CONSUMER, &opening, OPENING)??;
        Ok(Self { jobs: Some(jobs), outcomes, peer })
    }

    /// Runs a round, giving up after `patience`. After an error, drop the pair.
    pub fn run(&mut self, job: Job, patience: Duration) -> Result<Outcome, Failure> {
        self.start(job, None);
        self.finish(patience)
    }

    /// Starts a round, in step with the other pairs that get the same `barrier`.
    pub(super) fn start(&self, job: Job, barrier: Option<Arc<StartBarrier>>) {
        // A thread that has ended shows in `finish`.
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send((job, barrier));
        }
    }

    /// Waits for the round that was started.
    pub(super) fn finish(&mut self, patience: Duration) -> Result<Outcome, Failure> {
        let outcome = failure::await_answer(CONSUMER, &self.outcomes, patience);
        let outcome = outcome.inspect_err(|_| self.kill_consumer())?;
        outcome.map_err(|fault| match fault.is_disconnection() {
            true => Failure::died(CONSUMER, self.peer.child.as_deref_mut()),
            false => fault.into(),
        })
    }

    /// Whether a consumer that the user started is a debug build.
    pub(super) fn has_debug_consumer(&self) -> bool {
        self.peer.is_debug
    }

    /// The process id of the consumer, if we started it.
    pub(super) fn consumer_id(&self) -> Option<u32> {
        self.peer.child.as_ref().map(|child| child.id())
    }

    /// Closes the connection, and fails if the consumer had died or does not end within `patience`.
    pub(super) fn close(mut self, patience: Duration) -> Result<(), Failure> {
        self.jobs = None;
        let Some(child) = &mut self.peer.child else { return Ok(()) };
        failure::await_exit(CONSUMER, child, patience).inspect_err(|_| self.kill_consumer())
    }

    /// Kills the consumer, which unblocks the producer's thread.
    fn kill_consumer(&mut self) {
        // A kill fails only if the process has ended already.
        let _ = self.peer.child.as_mut().map(|child| child.kill());
    }
}

impl Drop for RunningPair {
    /// Has the thread close the connection, which ends the consumer. One that is stuck is killed.
    fn drop(&mut self) {
        self.jobs = None;
        while self.outcomes.recv_timeout(GRACE).is_ok() {}
        if let Some(child) = &mut self.peer.child {
            failure::end(child, GRACE);
        }
    }
}
