//! Publisher processes, and subscriber processes that each check every byte of every message.
//!
//! The timed part of a round sends back to back, and ends when the last subscriber has checked the
//! last message. The percentiles come from single messages, each timed from just before its send
//! until the last subscriber has checked it. On a schedule, every message is timed in that way.
//!
//! Subscribers check against one shared copy of the payload, so that their checks do not crowd the
//! caches. They are pinned as clients are, so with few cores they must block.
//!
//! `shm_broadcast` and `iceoryx2`, here its own publish-subscribe, write in place and get the same
//! backlog: 4 MB, within 2 to 1,024 messages. Unless they spin, iceoryx2's subscribers sleep on its
//! event service, and its publisher yields while it waits for room. Any other transport has a
//! connection for each subscriber.
//!
//! With `--publishers`, all send at once, each an equal share, and subscribers check each one's
//! order. Single messages come from the first while the others idle. Publishers get the CPUs that
//! the subscribers leave, and then share them.

mod connections;
mod ends;
#[cfg(all(unix, feature = "all"))]
mod iceoryx;
mod reference;
mod roles;
mod scoreboard;
#[cfg(unix)]
mod shared;
mod shares;

use std::time::Duration;

use ipc_consumer::{Fault, stamps};
use ipc_core::Error;

use self::ends::Setup;
use self::reference::Reference;
pub(crate) use self::roles::Participant;
use self::roles::{Part, Side};
use self::scoreboard::Scoreboard;
use super::failure::{Failure, OPENING};
use super::job::{Job, Measurement, Participants, Timing};
use super::parts::{self, Pace};
use super::workers::Workers;
use crate::plan::{Case, Plan};
use crate::scratch::Scratch;

/// The most messages of a round that are timed one by one.
const MOST_SINGLES: u64 = 1000;

/// The publishers are the first of the workers.
#[derive(Debug)]
pub(super) struct Broadcast {
    workers: Workers,
    publishers: usize,
    sequence: u32,
    /// Untimed messages that are still owed, so that all of the publisher's memory has been used.
    cold: u64,
    _folder: Scratch,
}

impl Broadcast {
    pub(super) fn open(case: Case, plan: &Plan) -> Result<Self, Failure> {
        let folder = folder(case.clients as usize, case.shape.size).map_err(Fault::from)?;
        let publishers = case.publishers.unwrap_or(1) as usize;
        let of_subscribers = plan.cores_of_clients(case.clients);
        // Further publishers get the CPUs that are left, and then share those and the first one's.
        let spare = plan.client_cores.iter().copied().skip(case.clients as usize);
        let of_publishers =
            [plan.pairs[0].consumer].into_iter().chain(spare).cycle().take(publishers);
        let cores = Vec::from_iter(of_publishers.chain(of_subscribers));
        let setup = |core: usize| Setup {
            subject: case.subject,
            mode: case.mode,
            size: case.shape.size,
            subscribers: case.clients as usize,
            publishers: case.publishers,
            folder: folder.path().into(),
            shares_cpu: cores.iter().filter(|&&other| other == core).count() > 1,
        };
        let mut workers = Workers::new();
        for (index, &core) in cores.iter().enumerate() {
            let (name, side) = match index.checked_sub(publishers) {
                Some(index) => (format!("subscriber {}", index + 1), Side::Subscriber(index)),
                None if publishers == 1 => ("the publisher".into(), Side::Publisher(0)),
                None => (format!("publisher {}", index + 1), Side::Publisher(index as u32)),
            };
            let setup = setup(core);
            workers.start(name, core, |worker| Participant { worker, setup, side })?;
            if index < publishers {
                // A publisher answers once subscribers can connect.
                workers.answers::<()>(index..index + 1, OPENING)?;
            }
        }
        workers.answers::<()>(0..cores.len(), OPENING)?;
        let cold = 2 * (publishers * (setup(0).backlog() + 2)) as u64;
        Ok(Self { workers, publishers, sequence: 0, cold, _folder: folder })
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
        let reports = parts::run(&mut self.workers, part, patience)?;
        let (publishers, subscribers) = reports.split_at(self.publishers);
        let began = publishers.iter().map(|report| report.began).min().unwrap_or_default();
        let senders = shares::senders(self.publishers as u32, pace) as usize;
        let sent =
            |place: usize| publishers[place % senders].latencies.get(place / senders).copied();
        let mut latencies = Vec::from_iter((0..).map_while(sent));
        if let Pace::Scheduled(_) = pace {
            let last = |index| subscribers.iter().map(|it| it.latencies[index]).max().unwrap_or(0);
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
