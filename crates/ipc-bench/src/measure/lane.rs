//! A producer thread and its consumer process, watched from outside.
//!
//! The timed loop has no deadline, because one would cost it clock readings or system calls. So it
//! runs on a thread of its own, and the thread that waits for it deals with a hang.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use ipc_consumer::listen::Call;
use ipc_consumer::{Fault, cpu};
use ipc_core::{Deadline, Error};

use super::gate::Gate;
use super::link::{Link, Peer};
use super::round::{Job, Outcome, Producer};
use super::stop;
use crate::cores::Pair;
use crate::plan::Case;

/// Patience is counted in these, so that time for which this process was stopped does not count.
const TICK: Duration = Duration::from_millis(100);
/// How long a thread has to finish once it should: after Ctrl-C, or when its lane is dropped.
const GRACE: Duration = Duration::from_secs(2);
/// Longer than any transport's own limit for connecting.
const OPENING: Duration = Duration::from_secs(30);

/// Why a result has no figures.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The transport cannot do this.
    #[error("{0}")]
    Unsupported(String),
    /// The measurement went wrong.
    #[error("{0}")]
    Failed(String),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Transport(Error::Unsupported { reason, .. }) => Self::Unsupported(reason),
            other => Self::Failed(other.to_string()),
        }
    }
}

/// An open connection that runs rounds on request. Both sides sleep in between.
#[derive(Debug)]
pub struct Lane {
    jobs: Option<Sender<(Job, Option<Arc<Gate>>)>>,
    outcomes: Receiver<Result<Outcome, Fault>>,
    peer: Peer,
}

impl Lane {
    /// Starts a consumer for `case`, or connects to that of `call`.
    pub fn open(case: Case, cores: Pair, call: Option<Call>) -> Result<Self, Failure> {
        let (jobs, pending) = mpsc::channel::<(Job, Option<Arc<Gate>>)>();
        let (done, outcomes) = mpsc::channel();
        let (opened, opening) = mpsc::channel();
        let produce = move || {
            cpu::pin(cores.producer);
            let mut producer = match Link::open(case, cores, call) {
                Ok((link, peer)) => {
                    let _ = opened.send(Ok(peer));
                    Producer::new(link)
                }
                Err(fault) => return drop(opened.send(Err(fault))),
            };
            for (job, gate) in pending {
                let _ = done.send(producer.run(job, gate.as_deref()));
            }
        };
        let started = thread::Builder::new().name(case.subject.name().into()).spawn(produce);
        started.map_err(|cause| Failure::Failed(format!("cannot start a thread: {cause}")))?;
        let peer = wait(&opening, OPENING)??;
        Ok(Self { jobs: Some(jobs), outcomes, peer })
    }

    /// Runs a round, giving up after `patience`. After an error, drop the lane.
    pub fn run(&mut self, job: Job, patience: Duration) -> Result<Outcome, Failure> {
        self.start(job, None);
        self.finish(patience)
    }

    /// Starts a round, in step with the other lanes that get the same `gate`.
    pub(super) fn start(&self, job: Job, gate: Option<Arc<Gate>>) {
        // A thread that has ended shows in `finish`.
        let _ = self.jobs.as_ref().map(|jobs| jobs.send((job, gate)));
    }

    /// Waits for the round that was started.
    pub(super) fn finish(&mut self, patience: Duration) -> Result<Outcome, Failure> {
        let outcome = wait(&self.outcomes, patience).inspect_err(|_| {
            // Its death frees the producer's thread.
            let _ = self.peer.child.as_mut().map(|child| child.kill());
        })?;
        outcome.map_err(|fault| match fault.is_disconnection() {
            true => Failure::Failed(self.obituary()),
            false => fault.into(),
        })
    }

    /// Whether a consumer that the user started is a debug build.
    pub(super) fn has_foreign_debug_consumer(&self) -> bool {
        self.peer.foreign_debug
    }

    fn obituary(&mut self) -> String {
        if let Some(child) = &mut self.peer.child {
            // A process closes its files a moment before it can be reaped.
            let deadline = Deadline::after(GRACE);
            while !deadline.has_passed() {
                if let Ok(Some(status)) = child.try_wait() {
                    return format!("the consumer died ({status})");
                }
                thread::sleep(Duration::from_millis(1));
            }
        }
        "the consumer died or closed the connection".to_owned()
    }
}

impl Drop for Lane {
    /// Has the thread close the connection, which ends the consumer; `peer` then reaps that.
    fn drop(&mut self) {
        self.jobs = None;
        while self.outcomes.recv_timeout(GRACE).is_ok() {}
    }
}

fn wait<T>(answers: &Receiver<T>, patience: Duration) -> Result<T, Failure> {
    let mut left = patience;
    while !left.is_zero() {
        match answers.recv_timeout(TICK) {
            Ok(answer) => return Ok(answer),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Failure::Failed("the producer's thread panicked".into()));
            }
            Err(RecvTimeoutError::Timeout) if stop::requested() => {
                left = left.min(GRACE).saturating_sub(TICK);
            }
            Err(RecvTimeoutError::Timeout) => left = left.saturating_sub(TICK),
        }
    }
    Err(Failure::Failed(format!(
        "the consumer hung: no answer in {:.1} s; if it is only slow, raise --timeout",
        patience.as_secs_f64()
    )))
}
