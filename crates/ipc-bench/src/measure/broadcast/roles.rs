//! What runs in the publisher's process and in each subscriber's.

use std::time::{Duration, Instant};

use ipc_consumer::Fault;
use ipc_consumer::cpu::Meter;
use ipc_consumer::open::has_own_loops;
use ipc_consumer::series::Series;
use ipc_core::{Error, Transport, Wait};
use ipc_transports::AnyTransport;
use ipc_transports::registry::Visitor;
use serde::{Deserialize, Serialize};

use super::connections::Connections;
use super::ends::{Method, Publish, Setup, Subscribe};
use super::reference::Reference;
use super::scoreboard::{self, Scoreboard};
use crate::measure::parts::{self, Pace, Report};
use crate::measure::relaunch::Role;
use crate::measure::schedule;
use crate::measure::workers::{Moment, Parent, Worker};
use crate::subject::Subject;

/// The pause before a single message. It lets subscribers that spin get back to polling.
const GAP: Duration = Duration::from_micros(1);
/// The same for subscribers that block, which lets them fall asleep.
const GAP_TO_SLEEP: Duration = Duration::from_micros(20);

/// A part of a round.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Part {
    /// The sequence number of the first message.
    pub(super) sequence: u32,
    pub(super) count: u64,
    /// A message that is timed waits until all have checked the one before.
    pub(super) pace: Pace,
    pub(super) start: Moment,
}

/// The publisher, or the subscriber with this index.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Participant {
    pub(super) worker: Worker,
    pub(super) setup: Setup,
    pub(super) subscriber: Option<usize>,
}

impl Role for Participant {
    const NAME: &str = "broadcast";

    fn play(self) -> Result<(), String> {
        let Self { worker, setup, subscriber } = self;
        worker.work(|parent| {
            let process = Process { parent, setup: &setup, subscriber };
            match setup.subject {
                #[cfg(unix)]
                Subject::Broadcast => process.run::<super::shared::ShmBroadcast>(),
                #[cfg(all(unix, feature = "all"))]
                subject if subject.name() == "iceoryx2" => {
                    process.run::<super::iceoryx::Iceoryx2>()
                }
                Subject::Transport(entry) => entry.visit(process)?,
                other => {
                    Err(Error::unsupported(format_args!("{} cannot broadcast", other.name()))
                        .into())
                }
            }
        })
    }
}

/// What playing a part gives: the nanoseconds of each message that was timed singly, and the CPU
/// time that went into timing them.
type Timed = Result<(Vec<u64>, Duration), Fault>;

struct Process<'a> {
    parent: &'a mut Parent,
    setup: &'a Setup,
    subscriber: Option<usize>,
}

impl Visitor for Process<'_> {
    type Output = Result<(), Fault>;

    fn visit<T: Transport + 'static>(self) -> Self::Output {
        // As with pairs, only a transport on which a dynamic call would show gets loops of its own.
        // iceoryx2 is measured without its transport.
        if const { has_own_loops(&T::INFO) && !matches!(T::INFO.name.as_bytes(), b"iceoryx2") } {
            self.run::<Connections<T>>()
        } else {
            self.run::<Connections<AnyTransport>>()
        }
    }
}

impl Process<'_> {
    fn run<M: Method>(self) -> Result<(), Fault> {
        let setup = self.setup;
        let board = Scoreboard::open(&setup.folder)
            .map_err(|cause| Error::io("map the scoreboard", cause))?;
        let Some(index) = self.subscriber else {
            let mut publisher = M::publisher(setup, || self.parent.answer(()))?;
            return self.follow_orders(&mut |part, series| match part.pace {
                Pace::BackToBack => {
                    (0..part.count).try_for_each(|_| publisher.publish(series))?;
                    Ok(Default::default())
                }
                _ => publish_singly(&mut publisher, series, part, setup, &board),
            });
        };
        let reference = Reference::open(&setup.folder)
            .map_err(|cause| Error::io("map the reference payload", cause))?;
        let mut subscriber = M::subscriber(setup)?;
        self.follow_orders(&mut |Part { count, pace, .. }, series| {
            let singly = !matches!(pace, Pace::BackToBack);
            for _ in 0..count {
                subscriber.check_next(|message| reference.check(series, message))?;
                if singly {
                    board.note(index);
                }
            }
            Ok(Default::default())
        })
    }

    /// Says that this process is connected, and has `run` play each part and return its latencies.
    fn follow_orders(self, run: &mut dyn FnMut(Part, &mut Series) -> Timed) -> Result<(), Fault> {
        let mut series = Series::requests(self.setup.size);
        parts::follow_orders(self.parent, |part: Part| {
            let start = part.start.instant();
            series.seek(part.sequence);
            schedule::wait_until(start, !self.setup.shares_cpu)?;
            let (meter, began) = (Meter::start(), start.elapsed());
            let (latencies, overhead) = run(part, &mut series)?;
            Ok(Report {
                ended: start.elapsed(),
                usage: meter.read().less(overhead),
                began,
                latencies,
            })
        })
    }
}

/// The nanoseconds from each send until the last subscriber has checked that message.
fn publish_singly(
    publisher: &mut impl Publish,
    series: &mut Series,
    Part { count, pace, start, .. }: Part,
    setup: &Setup,
    board: &Scoreboard,
) -> Timed {
    let gap = if setup.mode.wait() == Wait::Block { GAP_TO_SLEEP } else { GAP };
    let checked_at = |subscriber| loop {
        match board.take(subscriber) {
            Some(time) => break time,
            None => setup.pause(),
        }
    };
    let (start, mut overhead_ns) = (start.instant(), 0);
    let time_one = |index| {
        if let Pace::Scheduled(schedule) = pace {
            schedule::wait_until(start + Duration::from_nanos(schedule.moment_ns(index)), false)?;
        } else {
            let due = Instant::now() + gap;
            while Instant::now() < due {
                setup.pause();
            }
        }
        let sent_at = scoreboard::now();
        publisher.publish(series)?;
        // On a schedule the CPU time counts, and watching the scoreboard is no part of it.
        let meter = matches!(pace, Pace::Scheduled(_)).then(Meter::start);
        let last = (0..setup.subscribers).map(checked_at).fold(sent_at, u64::max);
        overhead_ns += meter.map_or(0, |meter| meter.read().cpu_ns);
        Ok(last - sent_at)
    };
    let latencies = (0..count as usize).map(time_one).collect::<Result<_, Fault>>()?;
    Ok((latencies, Duration::from_nanos(overhead_ns)))
}
