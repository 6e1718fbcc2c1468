//! One publisher process, and subscriber processes that each check every byte of every message.
//!
//! The timed part of a round sends back to back, and ends when the last subscriber has checked the
//! last message. The percentiles come from single messages, each timed from just before its send
//! until the last subscriber has checked it. On a schedule, every message is timed in that way.

mod connections;
mod ends;
#[cfg(all(unix, feature = "all"))]
mod iceoryx;
mod reference;
mod roles;
mod scoreboard;
#[cfg(unix)]
mod shared;

use std::time::Duration;

use ipc_consumer::{Fault, stamps};
use ipc_core::Error;

use self::ends::Setup;
use self::reference::Reference;
use self::roles::Part;
pub(crate) use self::roles::Participant;
use self::scoreboard::Scoreboard;
use super::failure::{Failure, OPENING};
use super::job::{Job, Measurement, Participants, Timing};
use super::parts::{self, Pace};
use super::workers::Workers;
use crate::plan::{Case, Plan};
use crate::scratch::Scratch;

/// The most messages of a round that are timed one by one.
const MOST_SINGLES: u64 = 1000;

/// The publisher is the first of the workers.
#[derive(Debug)]
pub(super) struct Broadcast {
    workers: Workers,
    sequence: u32,
    /// Untimed messages that are still owed, so that all of the publisher's memory has been used.
    cold: u64,
    _folder: Scratch,
}

impl Broadcast {
    pub(super) fn open(case: Case, plan: &Plan) -> Result<Self, Failure> {
        let folder = folder(case.clients as usize, case.shape.size).map_err(Fault::from)?;
        let mut cores = plan.cores_of_clients(case.clients);
        cores.insert(0, plan.pairs[0].consumer);
        let setup = |core: usize| Setup {
            subject: case.subject,
            mode: case.mode,
            size: case.shape.size,
            subscribers: case.clients as usize,
            folder: folder.path().into(),
            shares_cpu: cores.iter().filter(|&&other| other == core).count() > 1,
        };
        let mut workers = Workers::new();
        for (index, &core) in cores.iter().enumerate() {
            let subscriber = index.checked_sub(1);
            let name = subscriber.map_or("the publisher".into(), |_| format!("subscriber {index}"));
            let setup = setup(core);
            workers.start(name, core, |worker| Participant { worker, setup, subscriber })?;
            if index == 0 {
                // It says when subscribers can come.
                workers.answers::<()>(0..1, OPENING)?;
            }
        }
        workers.answers::<()>(0..cores.len(), OPENING)?;
        let cold = 2 * (setup(0).backlog() as u64 + 2);
        Ok(Self { workers, sequence: 0, cold, _folder: folder })
    }

    fn run_part(
        &mut self,
        count: u64,
        pace: Pace,
        patience: Duration,
    ) -> Result<Measurement, Failure> {
        let (sequence, start) = (self.sequence, self.workers.common_start());
        self.sequence = sequence.wrapping_add(count as u32);
        let origin = start.instant();
        let part = Part { sequence, count, pace, start };
        let mut reports = parts::run(&mut self.workers, part, patience)?;
        let (began, mut latencies) = (reports[0].began, std::mem::take(&mut reports[0].latencies));
        if let Pace::Scheduled(_) = pace {
            let last = |index| reports[1..].iter().map(|it| it.latencies[index]).max().unwrap_or(0);
            stamps::subtract_from(&Vec::from_iter((0..latencies.len()).map(last)), &mut latencies);
        }
        let ended = reports.iter().map(|report| report.ended).max().unwrap_or(began);
        Ok(Measurement {
            timings: vec![Timing {
                start: origin + began,
                elapsed: ended - began,
                latencies,
                timer_lateness: None,
            }],
            usages: reports.iter().map(|report| report.usage).collect(),
        })
    }
}

impl Participants for Broadcast {
    fn run(&mut self, job: Job, patience: Duration) -> Result<Measurement, Failure> {
        let warm = job.warm.max(std::mem::take(&mut self.cold));
        self.run_part(warm, Pace::BackToBack, patience)?;
        let pace = job.schedule.map_or(Pace::BackToBack, Pace::Scheduled);
        let mut timed = self.run_part(job.timed, pace, patience)?;
        if job.singles > 0 {
            let mut singles =
                self.run_part(job.singles.min(MOST_SINGLES), Pace::OneByOne, patience)?;
            timed.timings[0].latencies = singles.timings.remove(0).latencies;
        }
        Ok(timed)
    }

    fn close(self: Box<Self>, patience: Duration) -> Result<(), Failure> {
        self.workers.close(patience)
    }
}

/// A folder for the address, the scoreboard, the reference payload, and iceoryx2's files.
fn folder(subscribers: usize, size: usize) -> Result<Scratch, Error> {
    let failed = |cause| Error::io("make a folder for the publisher", cause);
    let folder = Scratch::new().map_err(failed)?;
    Scoreboard::create(folder.path(), subscribers).map_err(failed)?;
    Reference::create(folder.path(), size).map_err(failed)?;
    Ok(folder)
}
