//! What runs in the publisher's process and in each subscriber's.

use std::time::{Duration, Instant};

use ipc_consumer::cpu::Meter;
use ipc_consumer::open::has_own_loops;
use ipc_consumer::series::Series;
use ipc_consumer::{Fault, stamps};
use ipc_core::{Error, Transport, Wait};
use ipc_transports::AnyTransport;
use ipc_transports::registry::Visitor;
use serde::{Deserialize, Serialize};

use super::connections::Connections;
use super::ends::{Method, Publish, Setup, Subscribe};
use super::reference::Reference;
use super::scoreboard::Scoreboard;
use super::shares::{self, Due};
use crate::measure::parts::{self, Pace, Report};
use crate::measure::relaunch::Role;
use crate::measure::schedule::{self, Schedule};
use crate::measure::workers::{Moment, Parent, Worker};
use crate::subject::Subject;

/// The pause before a single message. It lets subscribers that spin get back to polling.
const GAP: Duration = Duration::from_micros(1);
/// The pause before a single message for subscribers that block, which lets them fall asleep.
const GAP_TO_SLEEP: Duration = Duration::from_micros(20);

/// A part of a round.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Part {
    /// The sequence number of the first message.
    pub(super) sequence: u32,
    pub(super) count: u64,
    /// A message that is timed singly waits until all have checked the one before.
    pub(super) pace: Pace,
    pub(super) start: Moment,
}

/// A publisher or a subscriber, with its index among those.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Side {
    Publisher(u32),
    Subscriber(usize),
}

/// One process of a broadcast.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Participant {
    pub(super) worker: Worker,
    pub(super) setup: Setup,
    pub(super) side: Side,
}

impl Role for Participant {
    const NAME: &str = "broadcast";

    fn play(self) -> Result<(), String> {
        let Self { worker, setup, side } = self;
        worker.work(|parent| {
            let process = Process { parent, setup: &setup, side };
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

/// What playing a part gives: its [latencies](Report::latencies), and the time that it spun to keep a
/// schedule.
type Timed = Result<(Vec<u64>, Duration), Fault>;

struct Process<'a> {
    parent: &'a mut Parent,
    setup: &'a Setup,
    side: Side,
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
        let index = match self.side {
            Side::Publisher(index) => return self.publish::<M>(index, &board),
            Side::Subscriber(index) => index,
        };
        let reference = Reference::open(&setup.folder)
            .map_err(|cause| Error::io("map the reference payload", cause))?;
        let mut subscriber = M::subscriber(setup)?;
        self.follow_orders(&mut |Part { sequence, count, pace, .. }, series| {
            let mut checked =
                stamps::room_for(if let Pace::Scheduled(_) = pace { count } else { 0 });
            let senders = shares::senders(setup.publisher_count(), pace);
            if senders > 1 {
                let mut due = Due::new(sequence, senders);
                checked.resize(if let Pace::Scheduled(_) = pace { count as usize } else { 0 }, 0);
                for _ in 0..count {
                    let mut place = 0;
                    subscriber.check_next(|message| {
                        place = due.seek(series, message);
                        reference.check(series, message)
                    })?;
                    checked.get_mut(place).into_iter().for_each(|time| *time = stamps::now());
                }
                return Ok((checked, Duration::ZERO));
            }
            for _ in 0..count {
                subscriber.check_next(|message| reference.check(series, message))?;
                match pace {
                    Pace::BackToBack => {}
                    Pace::OneByOne => board.note(index),
                    Pace::Scheduled(_) => checked.push(stamps::now()),
                }
            }
            Ok((checked, Duration::ZERO))
        })
    }

    fn publish<M: Method>(self, index: u32, board: &Scoreboard) -> Result<(), Fault> {
        let setup = self.setup;
        let mut publisher = M::publisher(setup, || self.parent.answer(()))?;
        self.follow_orders(&mut |Part { sequence, count, pace, start }, series| {
            let senders = shares::senders(setup.publisher_count(), pace);
            if let (Pace::BackToBack, 1) = (pace, senders) {
                (0..count).try_for_each(|_| publisher.publish(series))?;
                return Ok(Default::default());
            }
            let mut share = shares::share(index, senders, count);
            let mut publish = |place: u64| {
                series.seek(sequence.wrapping_add(place as u32));
                publisher.publish(series)
            };
            match pace {
                Pace::BackToBack => share.try_for_each(publish).map(|()| Default::default()),
                Pace::OneByOne => publish_singly(share, &mut publish, setup, board),
                Pace::Scheduled(schedule) => {
                    let schedule = Schedule { spins: !setup.shares_cpu, ..schedule };
                    let all = schedule.moments(count, sequence);
                    let mut times = Vec::from_iter(share.clone().map(|place| all[place as usize]));
                    let next = || share.next().map_or(Ok(()), &mut publish);
                    let spun = schedule.send(start.instant(), &mut times, next)?;
                    Ok((times, spun))
                }
            }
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
    places: impl Iterator<Item = u64>,
    mut publish: impl FnMut(u64) -> Result<(), Fault>,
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
    let time_one = |place| {
        let due = Instant::now() + gap;
        while Instant::now() < due {
            setup.pause();
        }
        let sent_at = stamps::now();
        publish(place)?;
        Ok((0..setup.subscribers).map(checked_at).fold(sent_at, u64::max) - sent_at)
    };
    Ok((places.map(time_one).collect::<Result<_, Fault>>()?, Duration::ZERO))
}
