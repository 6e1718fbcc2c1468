//! The producer's side of one round.

use std::time::{Duration, Instant};
use std::{hint, thread};

use ipc_consumer::Fault;
use ipc_consumer::control::{Control, Order};
use ipc_consumer::cpu::{Meter, Usage};
use ipc_consumer::traffic::{Shape, Side, Traffic};
use ipc_consumer::wire::Wire;
use ipc_core::Deadline;
use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::link::Link;
use super::{stop, syscalls};

/// A sleep overshoots, so a paced producer wakes this much early and spins for the rest.
const WAKE_EARLY: Duration = Duration::from_micros(300);
/// How often a long sleep looks for Ctrl-C.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// A round to run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The messages.
    pub(super) shape: Shape,
    /// Untimed exchanges, which come first.
    pub(super) warm: u64,
    /// Exchanges that are timed as a whole.
    pub(super) timed: u64,
    /// Round trips that are then timed one by one.
    pub(super) singles: u64,
    /// Send the `timed` ones on a schedule of this many a second, and time each from its moment.
    pub(super) rate: Option<f64>,
    /// Mark the start and the end of the `timed` ones for strace.
    pub(super) marked: bool,
}

impl Job {
    /// `warm` untimed exchanges, then `timed` ones back to back.
    pub fn new(shape: Shape, warm: u64, timed: u64) -> Self {
        Self { shape, warm, timed, singles: 0, rate: None, marked: false }
    }
}

/// What came of a round.
#[derive(Debug)]
pub struct Outcome {
    /// When the timed exchanges started.
    pub(super) start: Instant,
    /// How long they took.
    pub elapsed: Duration,
    /// What they cost the producer's process.
    pub(super) producer: Usage,
    /// How long this producer spun to keep a schedule.
    pub(super) pacing: Duration,
    /// What they cost the consumer's.
    pub(super) consumer: Usage,
    /// The nanoseconds of each round trip that was timed by itself.
    pub(super) latencies: Vec<u64>,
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

    /// Runs `job`, in step with the other pairs at `gate`. After an error the connection is of no
    /// more use.
    pub(super) fn run(&mut self, job: Job, gate: Option<&Gate>) -> Result<Outcome, Fault> {
        self.try_run(job, gate).map_err(|fault| {
            // A consumer that gave up said why before it left.
            let soon = Deadline::after(Duration::from_millis(100));
            match fault.is_disconnection().then(|| Control::receive(&mut *self.link.wire, soon)) {
                Some(Err(reported @ Fault::Reported(_))) => reported,
                _ => fault,
            }
        })
    }

    fn try_run(&mut self, job: Job, gate: Option<&Gate>) -> Result<Outcome, Fault> {
        let Job { shape, warm, timed, singles, rate, marked } = job;
        let sequence = self.sequence;
        self.sequence = sequence.wrapping_add(warm.wrapping_add(timed + singles) as u32);
        self.link.ring()?;
        let wire = &mut *self.link.wire;
        Control::Order(Order { shape, sequence, warm, timed, singles }).send(wire)?;
        let traffic = Traffic::prepare(&mut self.traffic, Side::Producer, shape, sequence);
        // Not zeros, which would leave the pages to be faulted in while the clock runs.
        let mut latencies = vec![u64::MAX; if rate.is_some() { timed } else { singles } as usize];
        match Control::receive(wire, Deadline::NEVER)? {
            Control::Ready => {}
            other => return Err(other.unexpected()),
        }

        match gate {
            None => traffic.exchange(wire, warm)?,
            Some(gate) => traffic.exchange_with_pause(wire, warm, || gate.pass())?,
        }
        let meter = Meter::start();
        syscalls::mark(marked);
        let start = Instant::now();
        let pacing = match rate {
            None => traffic.exchange(wire, timed).map(|()| Duration::ZERO)?,
            Some(rate) => on_schedule(wire, traffic, start, rate, &mut latencies)?,
        };
        let elapsed = start.elapsed();
        syscalls::mark(marked);
        let producer = meter.read();
        if rate.is_none() {
            one_by_one(wire, traffic, &mut latencies)?;
        }

        Control::Done.send(wire)?;
        match Control::receive(wire, Deadline::NEVER)? {
            Control::Spent(consumer) => {
                Ok(Outcome { start, elapsed, producer, pacing, consumer, latencies })
            }
            other => Err(other.unexpected()),
        }
    }
}

/// Times each round trip, with one reading of the clock for each.
fn one_by_one(wire: &mut dyn Wire, traffic: &mut Traffic, out: &mut [u64]) -> Result<(), Fault> {
    let mut last = Instant::now();
    for latency in out {
        traffic.exchange(wire, 1)?;
        let now = Instant::now();
        *latency = (now - last).as_nanos() as u64;
        last = now;
    }
    Ok(())
}

/// Starts a round trip every `1 / rate` seconds, and times it from then even if it starts late.
/// Returns the time that went on spinning until those moments.
fn on_schedule(
    wire: &mut dyn Wire,
    traffic: &mut Traffic,
    start: Instant,
    rate: f64,
    out: &mut [u64],
) -> Result<Duration, Fault> {
    let mut spun = Duration::ZERO;
    for (tick, latency) in (1u32..).zip(out) {
        let due = start + Duration::from_secs_f64(f64::from(tick) / rate);
        let mut now = Instant::now();
        while now + WAKE_EARLY < due {
            if stop::requested() {
                return Err(Fault::Wrong("interrupted".into()));
            }
            thread::sleep((due - now - WAKE_EARLY).min(LONGEST_SLEEP));
            now = Instant::now();
        }
        spun += due.saturating_duration_since(now);
        while now < due {
            hint::spin_loop();
            now = Instant::now();
        }
        traffic.exchange(wire, 1)?;
        *latency = due.elapsed().as_nanos() as u64;
    }
    Ok(spun)
}
