//! The producer's side of one round.

use std::fs;
use std::time::{Duration, Instant};

use ipc_consumer::control::{Control, Order};
use ipc_consumer::cpu::{Meter, Usage};
use ipc_consumer::shape::Side;
use ipc_consumer::traffic::Traffic;
use ipc_consumer::{Fault, stamps};
use ipc_core::{Deadline, Error};

use super::barrier::StartBarrier;
use super::job::{Job, TRACE_MARK, Timing};
use super::link::Link;

/// What came of a round for one pair.
#[derive(Debug)]
pub struct Outcome {
    /// What the producer timed.
    pub timing: Timing,
    /// What the timed exchanges cost the producer's process.
    pub(super) producer: Usage,
    /// How long this producer spun to keep a schedule.
    pub(super) spun: Duration,
    /// What they cost the consumer's process.
    pub(super) consumer: Usage,
}

/// A connection, and what is kept from one of its rounds to the next.
pub(super) struct Producer {
    link: Link,
    traffic: Option<Traffic>,
    sequence: u32,
}

impl Producer {
    pub(super) fn new(link: Link) -> Self {
        Self { link, traffic: None, sequence: 0 }
    }

    /// Runs `job`, in step with the other pairs at `barrier`. After an error the connection is of no
    /// more use.
    pub(super) fn run(
        &mut self,
        job: Job,
        barrier: Option<&StartBarrier>,
    ) -> Result<Outcome, Fault> {
        self.try_run(job, barrier).map_err(|fault| {
            // A consumer that gave up said why before it left.
            let soon = Deadline::after(Duration::from_millis(100));
            match fault.is_disconnection().then(|| Control::receive(&mut *self.link.wire, soon)) {
                Some(Err(reported @ Fault::Reported(_))) => reported,
                _ => fault,
            }
        })
    }

    fn try_run(&mut self, job: Job, barrier: Option<&StartBarrier>) -> Result<Outcome, Fault> {
        let Job { shape, warm, timed, singles, schedule, marked, rest } = job;
        let (sequence, stamped) = (self.sequence, job.is_stamped());
        self.sequence = sequence.wrapping_add(warm.wrapping_add(timed + singles) as u32);
        shape.check_fits(self.link.wire.max_message())?;
        self.link.wake_consumer()?;
        let wire = &mut *self.link.wire;
        if !rest.is_zero() {
            match Control::receive(wire, Deadline::after(rest)) {
                Err(Fault::Transport(Error::TimedOut { .. })) => {}
                other => return Err(other?.unexpected()),
            }
        }
        Control::Order(Order { shape, sequence, warm, timed, singles, stamped }).send(wire)?;
        let traffic = Traffic::prepare(&mut self.traffic, Side::Producer, shape, sequence);
        // Not zeros, which would leave the pages to be faulted in while the clock runs.
        let mut latencies = schedule
            .map_or_else(|| vec![u64::MAX; singles as usize], |it| it.moments(timed, sequence));
        match Control::receive(wire, Deadline::NEVER)? {
            Control::Ready => {}
            other => return Err(other.unexpected()),
        }

        match barrier {
            None => traffic.exchange(wire, warm)?,
            Some(barrier) => traffic.exchange_with_pause(wire, warm, || barrier.pass())?,
        }
        traffic.timer_lateness = Duration::ZERO;
        let meter = Meter::start();
        mark_trace(marked);
        let start = Instant::now();
        let spun = match schedule {
            None => traffic.exchange(wire, timed).map(|()| Duration::ZERO)?,
            Some(schedule) => schedule.follow(wire, traffic, start, &mut latencies)?,
        };
        let elapsed = start.elapsed();
        mark_trace(marked);
        let producer = meter.read();
        let timer_lateness = traffic.has_timer().then_some(traffic.timer_lateness);
        if schedule.is_none() {
            traffic.time_each(wire, &mut latencies)?;
        }

        Control::Done.send(wire)?;
        let consumer = match Control::receive(wire, Deadline::NEVER)? {
            Control::Spent(consumer) => consumer,
            other => return Err(other.unexpected()),
        };
        if stamped {
            stamps::subtract_from(&stamps::fetch(wire, latencies.len())?, &mut latencies);
        }
        Ok(Outcome {
            timing: Timing { start, elapsed, latencies, timer_lateness },
            producer,
            spun,
            consumer,
        })
    }
}

/// Leaves a mark in the trace of system calls, if `marked`.
fn mark_trace(marked: bool) {
    if marked {
        // There is no such file: only the call matters.
        let _ = fs::metadata(TRACE_MARK);
    }
}
