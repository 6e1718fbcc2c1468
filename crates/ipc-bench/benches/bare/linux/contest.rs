//! Gives a transport and its bare loops short rounds in turn.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ipc_bench::cores::Pair;
use ipc_bench::measure::floor::Floor;
use ipc_bench::measure::job::Job;
use ipc_bench::measure::pair::RunningPair;
use ipc_bench::measure::stop;
use ipc_bench::plan::Case;

use super::design::{Design, Style};
use super::pair::{BarePair, PATIENCE};

const ROUND_NS: f64 = 3e6;
/// Where a connection's memory happens to lie changes its speed, so each cell takes several.
const CONNECTIONS: u32 = 4;
/// Floors within this factor of each other count as the same.
const SAME_FLOOR: f64 = 1.3;
const FEWEST_ROUNDS: usize = 5;

#[derive(Debug)]
pub struct Contest {
    pub cores: Pair,
    /// The time for one cell.
    pub duration: Duration,
    pub floor: Floor,
}

/// Medians over the turns in which the transport and one bare loop had the same floor.
#[derive(Debug)]
pub struct Verdict {
    style: Style,
    /// The transport's time over the bare loop's.
    pub ratio: f64,
    wrapped_ns: f64,
    bare_ns: f64,
    floor_ns: f64,
    rounds: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Round {
    trip_ns: f64,
    /// Before and after.
    floors: [f64; 2],
}

/// Runs some untimed round trips, then times some more.
type Runner = Box<dyn FnMut(u64, u64) -> Result<Duration>>;

impl Contest {
    /// Returns a verdict for each of `designs` that had enough rounds to compare.
    pub fn run(&mut self, case: Case, designs: &[Design]) -> Result<Vec<Verdict>> {
        let mut turns = Vec::new();
        for _ in 0..CONNECTIONS {
            let start = Instant::now();
            let mut runners = self.connect(case, designs)?;
            let count = trips_in_a_round(&mut runners)?;
            for taken in 1.. {
                ensure!(!stop::requested(), "interrupted");
                turns.push(self.turn(&mut runners, turns.len(), count)?);
                if taken >= FEWEST_ROUNDS && start.elapsed() >= self.duration / CONNECTIONS {
                    break;
                }
            }
        }
        let verdicts = designs.iter().zip(1..).filter_map(|(design, index)| {
            Verdict::of(design.style, turns.iter().map(|turn| (turn[0], turn[index])))
        });
        Ok(verdicts.collect())
    }

    /// The transport, then the bare loops.
    fn connect(&self, case: Case, designs: &[Design]) -> Result<Vec<Runner>> {
        let mut pair = RunningPair::open(case, self.cores, None)?;
        let mut runners: Vec<Runner> = vec![Box::new(move |warm, timed| {
            Ok(pair.run(Job::new(case.shape, warm, timed), PATIENCE)?.timing.elapsed)
        })];
        for &design in designs {
            let mut pair = BarePair::start(design, self.cores)?;
            runners.push(Box::new(move |warm, timed| pair.run(warm, timed)));
        }
        Ok(runners)
    }

    /// Gives each runner a round. Who goes first changes with `number`.
    fn turn(&mut self, runners: &mut [Runner], number: usize, count: u64) -> Result<Vec<Round>> {
        let mut floor = || self.floor.measure().context("the floor's thread has ended");
        let mut rounds = vec![Round::default(); runners.len()];
        let mut before = floor()?;
        for place in 0..runners.len() {
            let index = (number + place) % runners.len();
            let trip_ns = trip_ns(&mut runners[index], count)?;
            let after = floor()?;
            rounds[index] = Round { trip_ns, floors: [before, after] };
            before = after;
        }
        Ok(rounds)
    }
}

fn trip_ns(runner: &mut Runner, count: u64) -> Result<f64> {
    Ok(runner(count.div_ceil(4), count)?.as_nanos() as f64 / count as f64)
}

/// Also takes the runners through their first messages, which fault pages in and grow buffers.
fn trips_in_a_round(runners: &mut [Runner]) -> Result<u64> {
    let mut fastest = f64::INFINITY;
    for runner in runners {
        runner(1, 1)?;
        fastest = fastest.min(trip_ns(runner, 4)?);
    }
    Ok(((ROUND_NS / fastest) as u64).max(4))
}

impl Verdict {
    /// From the transport's and the bare loop's round of each turn.
    fn of(style: Style, turns: impl Iterator<Item = (Round, Round)>) -> Option<Self> {
        let same_floor = |(wrapped, bare): &(Round, Round)| {
            let floors = [wrapped.floors, bare.floors].concat();
            floors.iter().all(|high| floors.iter().all(|low| high / low <= SAME_FLOOR))
        };
        let turns: Vec<_> = turns.filter(same_floor).collect();
        let median = |figure: fn(&(Round, Round)) -> f64| {
            let mut figures: Vec<_> = turns.iter().map(figure).collect();
            *figures.select_nth_unstable_by(turns.len() / 2, f64::total_cmp).1
        };
        (turns.len() >= FEWEST_ROUNDS).then(|| Self {
            style,
            ratio: median(|(wrapped, bare)| wrapped.trip_ns / bare.trip_ns),
            wrapped_ns: median(|(wrapped, _)| wrapped.trip_ns),
            bare_ns: median(|(_, bare)| bare.trip_ns),
            floor_ns: median(|(wrapped, _)| wrapped.floors[0]),
            rounds: turns.len(),
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { style, ratio, wrapped_ns, bare_ns, floor_ns, rounds } = self;
        write!(
            f,
            "{ratio:.2}  {wrapped_ns:>8.0} ns, bare {bare_ns:>8.0} ns  floor {floor_ns:>3.0} ns  \
             {rounds:>3} rounds  {style:?}"
        )
    }
}
